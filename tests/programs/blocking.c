/* blocking.c - makes blocking calls with known results, and knows nothing of weft. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ready[2];

static void *hold(void *unused)
{
	pthread_mutex_lock(&lock);
	if (write(ready[1], "!", 1) == 1)
		usleep(300000);
	pthread_mutex_unlock(&lock);
	return unused;
}

int main(void)
{
	char bytes[100];
	struct stat info;
	pthread_t holder;

	umask(0);

	int fd = open("written", O_RDWR | O_CREAT, 0640);
	if (write(fd, "secret data", 11) != 11 || fsync(fd) || fstat(fd, &info) || pipe(ready))
		return 1;
	printf("%o %zd", info.st_mode & 0777, pread(fd, bytes, sizeof(bytes), 0));
	printf(" %zd", read(99, bytes, 1));
	printf(" %d\n", errno);

	for (int i = 0; i < 1000; i++) {
		pthread_mutex_lock(&lock);
		pthread_mutex_unlock(&lock);
	}
	pthread_create(&holder, NULL, hold, NULL);
	poll(&(struct pollfd){ .fd = ready[0], .events = POLLIN }, 1, -1);
	pthread_mutex_lock(&lock);
	pthread_join(holder, NULL);
	return 0;
}

#include "base/closer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/errand.h"

struct closing {
	pthread_t thread;
	int fd;
	uid_t uid;
};

static ARRAY(struct closing *) closings;
static int stand_in = -1;

/* The number stays taken, and shows from the first moment that the file has left it. */
static void *run(void *context)
{
	dup3(stand_in, ((struct closing *)context)->fd, O_CLOEXEC);
	return NULL;
}

void closer_reap(void)
{
	for (size_t i = closings.len; i--;) {
		struct closing *closing = closings.items[i];

		if (pthread_tryjoin_np(closing->thread, NULL) == 0) {
			close(closing->fd);
			free(closing);
			closings.items[i] = closings.items[--closings.len];
		}
	}
}

void closer_close(int fd, uid_t uid)
{
	struct closing *closing = MEM_NEW(struct closing);

	*closing = (struct closing){ .fd = fd, .uid = uid };
	if (stand_in < 0)
		stand_in = memfd_create("weft-closed", MFD_CLOEXEC);
	if (stand_in >= 0 && errand_start_thread(&closing->thread, run, closing)) {
		ARRAY_PUSH(closings, closing);
		return;
	}
	close(fd);
	free(closing);
}

bool closer_has_room(uid_t uid)
{
	size_t count = 0;

	closer_reap();
	for (size_t i = 0; i < closings.len; i++)
		count += closings.items[i]->uid == uid;
	return count < CLOSER_USER_MAX;
}

void closer_settle(void)
{
	for (size_t i = 0; i < closings.len;) {
		if (fcntl(closings.items[i]->fd, F_GET_SEALS) >= 0) {
			i++;
		} else {
			usleep(100);
			closer_reap();
			i = 0;
		}
	}
}

/* bilingual.c - inside a span of libweft's, opens a span on each of two connections to the text
 * socket, and ends the first. Then it prints "ok" and waits for its input to end. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <weft.h>

static int dial(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/clients/text.sock",
		 getenv("WEFT_DIR"));
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		exit(1);
	return fd;
}

static void say(int fd, const char *line)
{
	char answer[3];

	if (dprintf(fd, "%s\n@sync\n", line) < 0 || read(fd, answer, sizeof(answer)) <= 0)
		exit(1);
}

int main(void)
{
	int one = dial(), two = dial();

	say(one, "B|1|one");
	WEFT_SCOPE("app", "linked");
	say(two, "B|1|two");
	say(one, "E");
	puts("ok");
	fflush(stdout);
	return getchar() == EOF ? 0 : 1;
}

#include "server/handout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

struct handout {
	struct list link;
	struct charge charge;
	int fd;
};

/* The lock lasts while anybody has that descriptor. Unlocking it early only empties the file. */
int handout_make(struct list *handouts, struct quota_account *account, int fd)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	int theirs = open(path, O_RDONLY | O_CLOEXEC);
	if (theirs < 0 || fchmod(fd, 0400) < 0 || flock(theirs, LOCK_SH | LOCK_NB) < 0) {
		int r = -errno;

		file_close(&theirs);
		close(fd);
		return r;
	}

	struct handout *handout = MEM_NEW(struct handout);
	handout->fd = fd;
	quota_force(&handout->charge, account, QUOTA_SNAPSHOTS, 1);
	list_append(handouts, &handout->link);
	return theirs;
}

static void handout_free(struct handout *handout)
{
	list_remove(&handout->link);
	quota_release(&handout->charge);
	close(handout->fd);
	free(handout);
}

void handouts_reap(struct list *handouts)
{
	list_for_each (struct handout, handout, handouts, link)
		if (flock(handout->fd, LOCK_EX | LOCK_NB) == 0 && ftruncate(handout->fd, 0) == 0)
			handout_free(handout);
}

void handouts_free(struct list *handouts)
{
	list_for_each (struct handout, handout, handouts, link)
		handout_free(handout);
}

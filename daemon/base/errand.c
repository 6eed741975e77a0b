#include "base/errand.h"

#include <errno.h>
#include <signal.h>

#include "base/file.h"
#include "base/units.h"

struct errand {
	pthread_t thread;
	char *path;
	size_t limit;
	struct buf text;
	int result;
};

static struct errand *blocked[ERRANDS_MAX];
static size_t blocked_len;

static void *run(void *context)
{
	struct errand *errand = context;

	errand->result = file_load(errand->path, errand->limit, &errand->text);
	return NULL;
}

static void errand_free(struct errand *errand)
{
	buf_free(&errand->text);
	free(errand->path);
	free(errand);
}

static void reap(void)
{
	for (size_t i = blocked_len; i--;) {
		if (pthread_tryjoin_np(blocked[i]->thread, NULL) == 0) {
			errand_free(blocked[i]);
			blocked[i] = blocked[--blocked_len];
		}
	}
}

bool errand_start_thread(pthread_t *thread, void *(*job)(void *context), void *context)
{
	sigset_t all, saved;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);

	bool started = pthread_create(thread, NULL, job, context) == 0;
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return started;
}

int errand_load(const char *path, size_t limit, struct buf *out, int64_t patience_ns)
{
	int64_t due_ns = units_now_ns(CLOCK_MONOTONIC) + patience_ns;
	struct timespec due = { due_ns / NS_PER_S, due_ns % NS_PER_S };
	struct errand *errand = MEM_NEW(struct errand);

	reap();
	*errand = (struct errand){ .path = mem_printf("%s", path),
				   .limit = limit,
				   .result = -EAGAIN };
	if (blocked_len < ERRANDS_MAX && errand_start_thread(&errand->thread, run, errand) &&
	    pthread_clockjoin_np(errand->thread, NULL, CLOCK_MONOTONIC, &due) != 0) {
		blocked[blocked_len++] = errand;
		return -ETIMEDOUT;
	}

	int r = errand->result;
	buf_add(out, errand->text.data, errand->text.len);
	errand_free(errand);
	return r;
}

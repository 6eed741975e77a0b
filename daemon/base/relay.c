#include "base/relay.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

struct relay {
	pthread_t thread;
	sem_t given, consumed; /* whoever has just waited for one owns the fields below */
	int (*consume)(void *context, struct str bytes);
	void *context;
	struct buf buf;
	bool finished;
	int error;
};

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore) < 0 && errno == EINTR)
		;
}

static void *run(void *context)
{
	struct relay *relay = context;

	for (wait_for(&relay->given); !relay->finished; wait_for(&relay->given)) {
		if (!relay->error)
			relay->error = relay->consume(relay->context, buf_str(&relay->buf));
		relay->buf.len = 0;
		sem_post(&relay->consumed);
	}
	return NULL;
}

struct relay *relay_new(int (*consume)(void *context, struct str bytes), void *context)
{
	struct relay *relay = MEM_NEW(struct relay);

	relay->consume = consume;
	relay->context = context;
	sem_init(&relay->given, 0, 0);
	sem_init(&relay->consumed, 0, 1);
	if (pthread_create(&relay->thread, NULL, run, relay) == 0)
		return relay;
	free(relay);
	return NULL;
}

int relay_give(struct relay *relay, struct buf *buf)
{
	wait_for(&relay->consumed);

	struct buf empty = relay->buf;
	int error = relay->error;

	relay->buf = *buf;
	*buf = empty;
	sem_post(&relay->given);
	return error;
}

int relay_finish(struct relay *relay)
{
	wait_for(&relay->consumed);
	relay->finished = true;
	sem_post(&relay->given);
	pthread_join(relay->thread, NULL);

	int error = relay->error;
	buf_free(&relay->buf);
	free(relay);
	return error;
}

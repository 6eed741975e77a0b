#include "base/relay.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

/* Enough that the giver need not stop each time that the other thread is slow to be scheduled. */
#define BUFFERS 16

struct relay {
	pthread_t thread;
	sem_t given, consumed; /* whoever has just waited for one owns its next buffer */
	int (*consume)(void *context, struct str bytes);
	void *context;
	struct buf bufs[BUFFERS]; /* an empty one ends the thread */
	size_t next;
	_Atomic int error;
};

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore) < 0 && errno == EINTR)
		;
}

static void *run(void *context)
{
	struct relay *relay = context;

	for (size_t i = 0;; i = (i + 1) % BUFFERS) {
		wait_for(&relay->given);
		if (!relay->bufs[i].len)
			return NULL;
		if (!relay->error)
			relay->error = relay->consume(relay->context, buf_str(&relay->bufs[i]));
		relay->bufs[i].len = 0;
		sem_post(&relay->consumed);
	}
}

struct relay *relay_new(int (*consume)(void *context, struct str bytes), void *context)
{
	struct relay *relay = MEM_NEW(struct relay);

	relay->consume = consume;
	relay->context = context;
	sem_init(&relay->given, 0, 0);
	sem_init(&relay->consumed, 0, BUFFERS);
	if (pthread_create(&relay->thread, NULL, run, relay) == 0)
		return relay;
	free(relay);
	return NULL;
}

int relay_give(struct relay *relay, struct buf *buf)
{
	if (!buf->len)
		return relay->error;
	wait_for(&relay->consumed);

	struct buf empty = relay->bufs[relay->next];

	relay->bufs[relay->next] = *buf;
	relay->next = (relay->next + 1) % BUFFERS;
	*buf = empty;
	sem_post(&relay->given);
	return relay->error;
}

int relay_finish(struct relay *relay)
{
	wait_for(&relay->consumed);

	sem_post(&relay->given);
	pthread_join(relay->thread, NULL);

	int error = relay->error;
	for (size_t i = 0; i < BUFFERS; i++)
		buf_free(&relay->bufs[i]);
	free(relay);
	return error;
}

/* waits.c - serves five spans called "request" in the shape that the argument names. One of them
 * is slow, because of a span called "culprit". Spans called "bystander" hold up no request. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft.h>

#define REQUESTS 5
#define SLOW_ONE 3
#define FAULT_US 200000
#define CHORE (-1) /* a job that is no request */

struct message {
	int number;
	uint64_t arrow;
	unsigned char chain[WEFT_CHAIN_BYTES];
};

typedef void handler(int fd, struct message message);

struct worker {
	handler *handle;
	int fd;
	pthread_t thread;
};

static int first, second; /* sockets to the shape's workers */
static bool has_replies;

static void check(bool ok)
{
	if (!ok) {
		perror("waits");
		exit(1);
	}
}

static void tell(int fd, struct message message)
{
	check(write(fd, &message, sizeof(message)) > 0);
}

static struct message hear(int fd)
{
	struct message message;

	check(read(fd, &message, sizeof(message)) > 0);
	return message;
}

static void send_arrow(int fd, int number)
{
	static _Atomic uint32_t arrows;
	struct message message = { number, (uint64_t)getpid() << 32 | ++arrows };

	WEFT_FLOW_OUT("rpc", message.arrow);
	tell(fd, message);
}

static void work(int number)
{
	WEFT_SCOPE("app", "culprit");
	usleep(number == SLOW_ONE ? FAULT_US : 500);
}

/* Callers. */

static void call_on(int fd, int number)
{
	WEFT_SCOPE("app", "call");
	send_arrow(fd, number);

	struct message reply = hear(fd);
	if (has_replies)
		WEFT_FLOW_IN("rpc", reply.arrow);
}

static void call(int number)
{
	WEFT_SCOPE("app", "request");
	call_on(first, number);
}

static void post(int fd, int number)
{
	WEFT_SCOPE("app", "post");
	send_arrow(fd, number);
}

static void collect(int fd)
{
	struct message reply = hear(fd);

	WEFT_SCOPE("app", "collect");
	if (has_replies)
		WEFT_FLOW_IN("rpc", reply.arrow);
}

static void call_in_steps(int number)
{
	WEFT_SCOPE("app", "request");
	post(first, number);
	collect(first);
}

static void call_both(int number)
{
	WEFT_SCOPE("app", "request");
	post(first, number);
	post(second, number);
	collect(second);
	collect(first);
}

static void call_behind_chore(int number)
{
	if (number == SLOW_ONE)
		tell(first, (struct message){ CHORE });

	WEFT_SCOPE("app", "request");
	post(first, number);
	WEFT_SCOPE("app", "wait");
	collect(first);
}

static void call_in_chain(int number)
{
	weft_chain chain = weft_chain_begin();
	weft_span span = WEFT_BEGIN("app", "request");
	struct message message = { number };

	weft_chain_to_bytes(weft_chain_child(), message.chain);
	tell(first, message);
	hear(first);
	weft_end(span);
	weft_chain_end(chain);
}

static void hand_over(int number)
{
	WEFT_ASYNC_BEGIN("app", "request", number);
	tell(first, (struct message){ number });
	hear(first);
}

static void hand_down(int number)
{
	WEFT_ASYNC_BEGIN("app", "request", number);
	post(first, number);
	hear(first);
}

static void await(int number)
{
	WEFT_ASYNC_BEGIN("app", "request", number);
	post(first, number);
	collect(first);
	WEFT_ASYNC_END("app", "request", number);
}

static void await_inside(int number)
{
	WEFT_SCOPE("app", "request");
	WEFT_ASYNC_BEGIN("app", "job", number);
	tell(first, (struct message){ number });
	hear(first);
}

static void block_the_loop(int number)
{
	WEFT_ASYNC_BEGIN("app", "request", number);
	work(number);
	WEFT_ASYNC_END("app", "request", number);
}

static void spin(int number)
{
	WEFT_SCOPE("app", "request");
	WEFT_SCOPE("app", "culprit");
	for (int64_t end_ns = weft_now() + (number == SLOW_ONE ? FAULT_US : 500) * 1000L;
	     weft_now() < end_ns;)
		;
}

static void post_and_work(int number)
{
	weft_span span = WEFT_BEGIN("app", "request");

	post(first, number);
	work(number);
	weft_end(span);
	hear(first);
}

/* Workers. */

static void reply(int fd, struct message message)
{
	if (has_replies)
		send_arrow(fd, message.number);
	else
		tell(fd, message);
}

static void serve(int fd, struct message message)
{
	if (message.number == CHORE)
		return work(SLOW_ONE);

	WEFT_SCOPE("app", "serve");
	WEFT_FLOW_IN("rpc", message.arrow);
	work(message.number);
	reply(fd, message);
}

static void serve_quickly(int fd, struct message message)
{
	if (message.number == CHORE)
		return work(SLOW_ONE);

	WEFT_SCOPE("app", "serve");
	WEFT_FLOW_IN("rpc", message.arrow);
	reply(fd, message);
}

/* The arrows lie outside any span. */
static void serve_bare(int fd, struct message message)
{
	WEFT_FLOW_IN("rpc", message.arrow);
	work(message.number);
	reply(fd, message);
}

static void serve_in_steps(int fd, struct message message)
{
	weft_span span = WEFT_BEGIN("app", "read");

	WEFT_FLOW_IN("rpc", message.arrow);
	weft_end(span);
	work(message.number);
	WEFT_SCOPE("app", "write");
	reply(fd, message);
}

static void stand_by(int fd, struct message message)
{
	WEFT_SCOPE("app", "bystander");
	WEFT_FLOW_IN("rpc", message.arrow);
	usleep(message.number == SLOW_ONE ? FAULT_US * 2 / 3 : 100);
	reply(fd, message);
}

static void relay(int fd, struct message message)
{
	WEFT_SCOPE("app", "relay");
	WEFT_FLOW_IN("rpc", message.arrow);
	call_on(second, message.number);
	reply(fd, message);
}

static void serve_in_chain(int fd, struct message message)
{
	weft_chain saved = weft_chain_enter(weft_chain_from_bytes(message.chain));

	work(message.number);
	weft_chain_restore(saved);
	tell(fd, message);
}

static void finish_request(int fd, struct message message)
{
	work(message.number);
	WEFT_ASYNC_END("app", "request", message.number);
	tell(fd, message);
}

static void finish_job(int fd, struct message message)
{
	work(message.number);
	WEFT_ASYNC_END("app", "job", message.number);
	tell(fd, message);
}

static void first_stage(int fd, struct message message)
{
	weft_span span = WEFT_BEGIN("app", "first stage");

	WEFT_FLOW_IN("rpc", message.arrow);
	work(message.number);
	send_arrow(second, message.number);
	weft_end(span);
	tell(fd, hear(second));
}

static void last_stage(int fd, struct message message)
{
	WEFT_SCOPE("app", "last stage");
	WEFT_FLOW_IN("rpc", message.arrow);
	WEFT_ASYNC_END("app", "request", message.number);
	tell(fd, message);
}

static const struct shape {
	const char *name;
	void (*request)(int number);
	handler *first, *second;
	bool forks;
} shapes[] = {
	{ "call", call, serve, NULL, true },
	{ "steps", call_in_steps, serve, NULL, true },
	{ "bare", call, serve_bare, NULL, true },
	{ "served_in_steps", call, serve_in_steps, NULL, true },
	{ "two_hops", call, relay, serve, true },
	{ "fan_out", call_both, serve, stand_by, true },
	{ "chain", call_in_chain, serve_in_chain, NULL, true },
	{ "queue", call_behind_chore, serve_quickly },
	{ "async", hand_over, finish_request },
	{ "pipeline", hand_down, first_stage, last_stage },
	{ "await", await, serve, NULL, true },
	{ "async_inside", await_inside, finish_job },
	{ "event_loop", block_the_loop },
	{ "hot_loop", spin },
	{ "no_wait", post_and_work, stand_by },
};

static void *run_worker(void *context)
{
	struct worker *worker = context;

	weft_thread_name("worker");
	for (struct message message; read(worker->fd, &message, sizeof(message)) > 0;)
		worker->handle(worker->fd, message);
	return NULL;
}

/* Returns a socket to the worker, which serves it until it is shut down. */
static int start(struct worker *worker, const char *process)
{
	int pair[2];

	if (!worker->handle)
		return -1;
	check(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	worker->fd = pair[1];
	if (!process) {
		check(!pthread_create(&worker->thread, NULL, run_worker, worker));
	} else if (!fork()) {
		weft_process_name(process);
		run_worker(worker);
		exit(0);
	}
	return pair[0];
}

static void run(const struct shape *shape)
{
	struct worker workers[] = { { shape->first }, { shape->second } };

	second = start(&workers[1], shape->forks ? "second" : NULL);
	first = start(&workers[0], shape->forks ? "first" : NULL);
	for (int i = 0; i < REQUESTS; i++)
		shape->request(i);
	shutdown(first, SHUT_WR);
	shutdown(second, SHUT_WR);
	for (int i = 0; i < 2; i++) {
		if (shape->forks)
			wait(NULL);
		else if (workers[i].handle)
			pthread_join(workers[i].thread, NULL);
	}
}

/* waits SHAPE [replies]: with "replies", arrows also lead back to the caller. */
int main(int argc, char **argv)
{
	has_replies = argc > 2;
	for (size_t i = 0; argc > 1 && i < sizeof(shapes) / sizeof(*shapes); i++) {
		if (!strcmp(argv[1], shapes[i].name)) {
			run(&shapes[i]);
			return 0;
		}
	}
	return 2;
}

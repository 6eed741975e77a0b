/* shop.c - a small service in three processes, traced with weft.
 *
 *     gateway  ->  catalog  ->  storage
 *
 * The gateway's clients search for words. The catalog answers from its cache, or has storage scan a
 * file. Now and then storage compacts that file, and a search has to wait for it.
 *
 *     cc shop.c -o shop $(pkg-config --cflags --libs weft) -pthread
 *     weft record -o shop.pftrace -- ./shop [SEARCHES] */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft.h>

enum {
	CLIENTS = 2,
	WORDS = 16,
	FILE_SIZE = 1 << 20,
	SCANS_BETWEEN_COMPACTIONS = 5,
};

struct message {
	unsigned char chain[WEFT_CHAIN_BYTES]; /* tells the callee which request this is part of */
	int word, matches;
};

struct worker {
	pthread_t thread;
	int number;
	int caller, callee; /* sockets */
};

static int searches = 8;

static void check(int ok, const char *doing)
{
	if (!ok) {
		perror(doing);
		exit(1);
	}
}

static unsigned hash(const char *bytes, size_t size)
{
	unsigned sum = 0;

	while (size--)
		sum = sum * 31 + (unsigned char)*bytes++;
	return sum;
}

/* An arrow leads from this span to the callee's. */
static int call(int callee, const char *what, int word)
{
	WEFT_SCOPE_DYNAMIC("rpc", what);
	weft_chain child = weft_chain_child();
	struct message message = { .word = word };

	weft_chain_to_bytes(child, message.chain);
	check(write(callee, &message, sizeof(message)) > 0, "write");
	check(read(callee, &message, sizeof(message)) > 0, "read");
	return message.matches;
}

static void serve(struct worker *worker, const char *what, int (*answer)(struct worker *, int))
{
	struct message message;

	while (read(worker->caller, &message, sizeof(message)) > 0) {
		weft_chain saved = weft_chain_enter(weft_chain_from_bytes(message.chain));
		weft_span span =
			WEFT_BEGIN("rpc", "", WEFT_NAME(what), WEFT_ARG("word", message.word));

		message.matches = answer(worker, message.word);
		WEFT_END(span, WEFT_ARG("matches", message.matches));
		weft_chain_restore(saved);
		check(write(worker->caller, &message, sizeof(message)) > 0, "write");
	}
}

/* Storage. */

static pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;
static char contents[FILE_SIZE];
static FILE *file;

static void compact(void)
{
	WEFT_FUNCTION("storage");

	for (size_t i = 0; i < sizeof(contents); i++)
		contents[i] = (char)(hash(contents + i / 2, 4) + i);
	WEFT_SCOPE("storage", "fsync", WEFT_ARG("bytes", sizeof(contents)));
	check(pwrite(fileno(file), contents, sizeof(contents), 0) > 0 && !fsync(fileno(file)),
	      "fsync");
}

static int scan(struct worker *worker, int word)
{
	static int scans;
	weft_span waiting =
		WEFT_BEGIN("storage", "wait for file", WEFT_ARG("worker", worker->number));
	int matches = 0;

	pthread_mutex_lock(&file_lock);
	weft_end(waiting);
	if (++scans % SCANS_BETWEEN_COMPACTIONS == 0)
		compact();

	WEFT_FUNCTION("storage");
	for (size_t i = 0; i + 2 < sizeof(contents); i++)
		matches += hash(contents + i, 2) % WORDS == (unsigned)word;
	pthread_mutex_unlock(&file_lock);
	return matches;
}

static void *storage(void *worker)
{
	weft_thread_name("disk");
	serve(worker, "read rows", scan);
	return NULL;
}

/* The catalog. */

static int look_up(struct worker *worker, int word)
{
	static _Atomic int cache[WORDS], cached;

	if (cache[word]) {
		WEFT_HIT("cache hit");
	} else {
		WEFT_HIT("cache miss");
		cache[word] = 1 + call(worker->callee, "call storage", word);
		WEFT_COUNTER("catalog", "cached words", ++cached);
	}

	WEFT_SCOPE("catalog", "rank");
	return cache[word] - 1 + (int)(hash(contents, FILE_SIZE / 2) & 1);
}

static void *catalog(void *worker)
{
	weft_thread_name("lookup");
	serve(worker, "look up", look_up);
	return NULL;
}

/* The gateway. */

static void *gateway(void *context)
{
	struct worker *worker = context;

	weft_thread_name("client");
	for (int i = worker->number; i < searches; i += CLIENTS) {
		weft_chain chain = weft_chain_begin();
		int word = i * 7 % WORDS;
		weft_span search = WEFT_BEGIN("http", "GET /search", WEFT_ARG("word", word));
		int matches = call(worker->callee, "call catalog", word);

		{
			WEFT_SCOPE("http", "render");
			matches += (int)(hash(contents, FILE_SIZE / 2) & 1);
		}
		WEFT_END(search, WEFT_ARG("matches", matches));
		weft_chain_end(chain);
	}
	return NULL;
}

/* Runs one process's workers, until their callers hang up. */
static void run(const char *name, void *(*work)(void *), struct worker workers[CLIENTS])
{
	weft_process_name(name);
	for (int i = 0; i < CLIENTS; i++)
		check(!pthread_create(&workers[i].thread, NULL, work, &workers[i]), "thread");
	for (int i = 0; i < CLIENTS; i++) {
		pthread_join(workers[i].thread, NULL);
		shutdown(workers[i].callee, SHUT_WR);
	}
}

/* Forks a process whose workers `callers` can call. Returns true in that process. */
static int fork_callee(struct worker callers[CLIENTS])
{
	int pairs[CLIENTS][2];

	for (int i = 0; i < CLIENTS; i++)
		check(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pairs[i]), "socketpair");

	pid_t pid = fork();
	check(pid >= 0, "fork");
	for (int i = 0; i < CLIENTS; i++) {
		callers[i].number = i;
		callers[i].caller = pid ? callers[i].caller : pairs[i][1];
		callers[i].callee = pid ? pairs[i][0] : -1;
		close(pairs[i][pid ? 1 : 0]);
	}
	return !pid;
}

int main(int argc, char **argv)
{
	struct worker workers[CLIENTS] = { 0 };

	searches = argc > 1 ? atoi(argv[1]) : searches;
	if (!fork_callee(workers)) {
		run("gateway", gateway, workers);
	} else if (!fork_callee(workers)) {
		run("catalog", catalog, workers);
	} else {
		check((file = tmpfile()) != NULL, "tmpfile");
		memset(contents, 'a', sizeof(contents));
		run("storage", storage, workers);
	}
	wait(NULL);
	return 0;
}

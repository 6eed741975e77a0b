/* content.c - events that are hard to get into a file and out of a viewer. */
#include <locale.h>
#include <math.h>
#include <weft.h>

#include "scenario.h"

#define ASYNC_COUNT 10000
#define ASYNC_AT_ONCE 50
#define BIG_ID ((UINT64_C(1) << 53) + 1)

static void awkward_text(void)
{
	static char huge[1 << 20];
	char bytes[256] = "";

	for (int i = 1; i < 256; i++)
		bytes[i - 1] = (char)i;
	for (size_t i = 0; i + 3 < sizeof(huge); i += 3)
		memcpy(huge + i, "\xe2\x82\xac", 3);
	weft_process_name("\"p\\\x1b[31m\xff");
	weft_thread_name("\"t\\\x1b[31m\xc3");
	WEFT_METADATA("\"key\xff", bytes);
	WEFT_INSTANT("text\"\xff", "", WEFT_NAME(bytes));
	WEFT_INSTANT("text", "values", WEFT_ARG("bytes", bytes), WEFT_ARG("huge", huge),
		     WEFT_ARG_TEXT("nul", "a\0b", 3), WEFT_ARG("nan", NAN),
		     WEFT_ARG("inf", -INFINITY), WEFT_ARG("half", 0.5), WEFT_ARG("\"\\\xc0", 1));
	WEFT_SCOPE_DYNAMIC("huge", huge);
	WEFT_COUNTER("text", "real", NAN);
	WEFT_COUNTER("text", "real", INFINITY);
	WEFT_COUNTER("text", "real", 1.5);
}

static void close_times(void)
{
	static weft_track track = WEFT_TRACK(NULL, "exact");
	int64_t start_ns = weft_now() - 1000;

	for (int i = 0; i < 10; i++)
		WEFT_COMPLETE("exact", "nested", start_ns + i, 100 - 2 * i, WEFT_ON(&track),
			      WEFT_ARG("id", BIG_ID + i));
}

static int64_t async_start_ns;

/* Span n lasts from 1,000 n ns for this long, so that they end in no order. */
static int64_t async_duration_ns(int n)
{
	return 1 + n * 7919 % (ASYNC_AT_ONCE * 1000 - 1);
}

static void *end_async(void *unused)
{
	for (int i = 0; i < ASYNC_COUNT; i++) {
		int n = i * 7877 % ASYNC_COUNT;

		WEFT_ASYNC_END("async", "request", BIG_ID + n,
			       WEFT_AT(async_start_ns + n * INT64_C(1000) + async_duration_ns(n)));
	}
	WEFT_ASYNC_END("async", "request", 7);
	return unused;
}

static void overlapping(void)
{
	async_start_ns = weft_now();
	usleep(ASYNC_COUNT + 1000);
	for (int n = 0; n < ASYNC_COUNT; n++)
		WEFT_ASYNC_BEGIN("async", "request", BIG_ID + n,
				 WEFT_AT(async_start_ns + n * INT64_C(1000)),
				 WEFT_ARG("lasts", async_duration_ns(n)));
	pthread_join(start_thread(end_async, NULL), NULL);
}

/* Each hop is a process. Two unrelated exchanges use the same number, in turns. */
static void hop(int which)
{
	static const char *const names[] = { "client", "producer", "proxy", "consumer", "server" };

	WEFT_SCOPE_DYNAMIC("hop", names[which]);
	if (which == 0)
		WEFT_FLOW_OUT("rpc", BIG_ID);
	else if (which == 1)
		WEFT_FLOW_OUT("queue", BIG_ID);
	else if (which == 2)
		WEFT_FLOW_STEP("rpc", BIG_ID);
	else if (which == 3)
		WEFT_FLOW_IN("queue", BIG_ID);
	else
		WEFT_FLOW_IN("rpc", BIG_ID);
}

static void flows(void)
{
	for (int which = 0; which < 5; which++) {
		pid_t child = fork();

		if (child == 0) {
			hop(which);
			_exit(0);
		}
		await_success(child);
	}
	WEFT_FLOW_OUT("bare", 1);
	WEFT_FLOW_IN("bare", 1);
	WEFT_FLOW_IN("rpc", BIG_ID - 1); /* the same, to a double */
}

SCENARIO(awkward)
{
	setlocale(LC_ALL, "");
	flows();
	awkward_text();
	close_times();
	overlapping();
}

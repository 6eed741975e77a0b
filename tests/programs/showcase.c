/* showcase.c - uses every form in <weft.h> once. It is also compiled as C++, and with WEFT_DISABLE.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft.h>
#ifdef __cplusplus
#include <string>
#endif

enum colour {
	RED,
	GREEN
};

static void typed_arguments(void)
{
	struct {
		unsigned bits : 3;
	} packed = { 5 };
	char text[] = "text";
	enum colour colour = GREEN;
	bool yes = true;
	short small = -2;

	WEFT_FUNCTION("app");
	WEFT_SCOPE("db", "typed", WEFT_ARG("int", INT64_MIN), WEFT_ARG("uint", UINT64_MAX),
		   WEFT_ARG("real", 1.5F), WEFT_ARG("bool", yes), WEFT_ARG("text", text),
		   WEFT_ARG("pointer", &small), WEFT_ARG("short", small), WEFT_ARG("enum", colour),
		   WEFT_ARG("bits", packed.bits), WEFT_ARG_TEXT("sized", "abcdef", 3));
	WEFT_SCOPE_DYNAMIC("http", text, WEFT_ARG("code", 200));
	text[0] = 'X';
#ifdef __cplusplus
	WEFT_INSTANT("app", "temporary", WEFT_ARG("a", std::string(40, 'a').c_str()),
		     WEFT_ARG("b", std::string("b")));
#endif
}

static void explicit_ends(void)
{
	weft_span outer = WEFT_BEGIN("db", "outer", WEFT_ARG("before", 1));
	weft_span inner = WEFT_BEGIN("db", "inner");

	WEFT_END(outer, WEFT_ARG("after", "done"));
	weft_end(inner); /* stray: the outer one's end has ended it */
}

static void points(void)
{
	WEFT_INSTANT("net", "retry", WEFT_ARG("attempt", 3));
	WEFT_INSTANT("net", "reload", WEFT_ON_PROCESS);
	WEFT_INSTANT("net", "deploy", WEFT_ON_HOST);
	WEFT_INSTANT(WEFT_CRITICAL("net"), "alarm");
	WEFT_COUNTER("mem", "heap", 4096, WEFT_UNIT("bytes"));
	WEFT_COUNTER("mem", "load", 0.25);
	WEFT_COUNTER("mem", "queue", -3, WEFT_ON_THREAD);
	if (WEFT_ENABLED(WEFT_DEBUG("net")))
		WEFT_INSTANT("net", "debug is on");
	WEFT_INSTANT(WEFT_DEBUG("net"), "hidden", WEFT_ARG("evaluated", puts("evaluated")));
	WEFT_HIT("Parser::parse");
	WEFT_HIT_DYNAMIC("by name", 41);
}

static void *finish_requests(void *unused)
{
	weft_thread_name("finisher");
	for (int id = 1; id <= 3; id++) {
		WEFT_SCOPE("net", "finish");
		WEFT_FLOW_IN("job", 7);
		WEFT_ASYNC_END("net", "request", id, WEFT_ARG("code", 200 + id));
	}
	return unused;
}

static void across_threads(void)
{
	static weft_track uploads = WEFT_TRACK(NULL, "uploads");
	pthread_t thread;

	{
		WEFT_SCOPE("net", "submit");
		for (int id = 1; id <= 3; id++)
			WEFT_ASYNC_BEGIN("net", "request", id);
		WEFT_FLOW_OUT("job", 7);
	}
	pthread_create(&thread, NULL, finish_requests, NULL);
	pthread_join(thread, NULL);
	WEFT_ASYNC_BEGIN("net", "upload", &uploads, WEFT_ON(&uploads));
	WEFT_ASYNC_END("net", "upload", &uploads);
	WEFT_FLOW_OUT("bare", 1);
	WEFT_FLOW_STEP("bare", 1);
}

static void after_the_fact(void)
{
	weft_track stream = WEFT_TRACK("GPU 0", "stream 7");
	int64_t start_ns = weft_now();

	stream.device_label = "GPU";
	stream.sort_index = 7;
	for (int i = 0; i < 3; i++) {
		WEFT_STEP("train", i);
		WEFT_SCOPE("cpu_op", "forward", WEFT_ARG("step", i));
	}
	WEFT_COMPLETE("kernel", "second", start_ns + 2000, 1001, WEFT_ON(&stream));
	WEFT_COMPLETE("kernel", "first", start_ns + 1000, 500, WEFT_ON(&stream),
		      WEFT_ARG("stream", 7));
	WEFT_INSTANT("kernel", "fence", WEFT_AT(start_ns + 1700), WEFT_ON(&stream));
}

/* The child stands for a server: it knows the request only from what was sent. */
static void serve(const char *traceparent, const unsigned char *bytes)
{
	weft_chain saved = weft_chain_enter(weft_chain_from_traceparent(traceparent));

	weft_process_name("server");
	{
		WEFT_SCOPE("rpc", "serve by traceparent");
	}
	weft_chain_restore(saved);
	saved = weft_chain_enter(weft_chain_from_bytes(bytes));
	{
		WEFT_SCOPE("rpc", "serve by bytes");
	}
	weft_chain_restore(saved);
	WEFT_SCOPE("rpc", "no chain");
}

static void across_processes(void)
{
	char traceparent[WEFT_TRACEPARENT_SIZE];
	unsigned char bytes[WEFT_CHAIN_BYTES];
	weft_chain chain = weft_chain_begin();
	weft_span call = WEFT_BEGIN("rpc", "call");

	weft_chain_to_traceparent(weft_chain_child(), traceparent);
	weft_chain_to_bytes(weft_chain_child(), bytes);
	puts(traceparent);
	fflush(stdout);
	if (fork() == 0) {
		weft_end(call); /* the parent's: it does nothing here */
		weft_chain_end(chain);
		serve(traceparent, bytes);
		_exit(0);
	}
	wait(NULL);
	weft_end(call);
	weft_chain_end(chain);
}

int main(void)
{
	weft_process_name("showcase");
	weft_thread_name("main");
	WEFT_METADATA("rank", 3);
	WEFT_METADATA("job", "nightly \"run\"");
	weft_feature("build", "abc", 3);
	typed_arguments();
	explicit_ends();
	points();
	across_threads();
	after_the_fact();
	across_processes();
	weft_trigger("done");
	return 0;
}

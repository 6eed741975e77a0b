/* send.c - `weft send`: posts spans to an OpenTelemetry endpoint, by the rules of OTLP/HTTP. */
#include <errno.h>

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/export.h"
#include "cli/common/load.h"
#include "cli/common/meter.h"
#include "cli/deliver/post.h"
#include "format/otlp/otlp.h"

#define FIRST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (8 * NS_PER_S)
#define HEADER_FILE_MAX ((size_t)MIB)

static const char *endpoint;
static ARRAY(char *) headers;
static int64_t timeout_ns = 30 * NS_PER_S;

struct delivery {
	struct post *post;
	struct meter meter;
	uint64_t accepted, rejected;
	bool failed;
};

static bool add_header(const char *line)
{
	size_t name_len = strcspn(line, ":= \t");

	if (!name_len || line[name_len] != ':' || strpbrk(line, "\r\n"))
		return false;
	ARRAY_PUSH(headers, mem_printf("%s", line));
	return true;
}

static bool add_header_file(const char *path)
{
	const struct str mark = STR("\xef\xbb\xbf");
	struct buf file = { 0 };
	bool valid = file_load(path, HEADER_FILE_MAX, &file) == 0;
	char *rest = buf_text(&file);

	rest += str_starts(buf_str(&file), mark) ? mark.len : 0;
	for (char *line; valid && (line = strsep(&rest, "\r\n"));) {
		line += strspn(line, " \t");
		valid = !*line || add_header(line);
	}
	buf_free(&file);
	return valid;
}

static const char *parse_header(const char *text, UNUSED void *target)
{
	bool valid = *text == '@' ? add_header_file(text + 1) : add_header(text);

	return valid ? NULL : "'Name: value', or @FILE with one of those on each line";
}

static bool is_retryable(const struct post_reply *reply)
{
	return reply->may_pass || reply->status == 429 || reply->status == 502 ||
	       reply->status == 503 || reply->status == 504;
}

/* Between half of `backoff_ns` and all of it, so that a fleet does not retry in step. */
static int64_t with_jitter(int64_t backoff_ns)
{
	return backoff_ns - (int64_t)(map_mix(units_now_ns(CLOCK_REALTIME)) % (backoff_ns / 2));
}

static struct post_reply send_with_retries(struct post *post, struct str request)
{
	int64_t start_ns = units_now_ns(CLOCK_MONOTONIC);
	int64_t left_ns = timeout_ns;

	for (int64_t backoff_ns = FIRST_PAUSE_NS;;
	     backoff_ns = MIN(2 * backoff_ns, LONGEST_PAUSE_NS)) {
		struct post_reply reply = post_send(post, request, left_ns);
		int64_t pause_ns = with_jitter(backoff_ns);

		pause_ns = MAX(pause_ns, reply.retry_after_ns);
		left_ns = timeout_ns - (units_now_ns(CLOCK_MONOTONIC) - start_ns) - pause_ns;
		if (!is_retryable(&reply) || left_ns < FIRST_PAUSE_NS)
			return reply;
		nanosleep(&(struct timespec){ pause_ns / NS_PER_S, pause_ns % NS_PER_S }, NULL);
	}
}

static void log_failure(const struct post *post, const struct post_reply *reply)
{
	struct str message = otlp_failure(reply->body);
	const char *next_step = "check --endpoint: collectors take OTLP/HTTP on port 4318";

	if (reply->status == 401 || reply->status == 403)
		next_step = "give its credentials with --header";
	else if (reply->status && is_retryable(reply))
		next_step = "try again later, or raise --timeout";
	if (reply->status)
		log_error("%s answered with status %ld%s%s (%s)", post_name(post), reply->status,
			  message.len ? ": " : "", TEXT_SAFE(message), next_step);
	else
		log_error("cannot post to %s: %s (%s)", post_name(post), reply->failure, next_step);
}

static int deliver(void *context, struct str request, uint64_t spans)
{
	struct delivery *delivery = context;
	struct post_reply reply = send_with_retries(delivery->post, request);
	struct str message;

	if (reply.status / 100 != 2) {
		meter_clear(&delivery->meter);
		log_failure(delivery->post, &reply);
		delivery->failed = true;
		return -ECANCELED;
	}

	uint64_t rejected = otlp_rejected(reply.body, &message);
	rejected = MIN(rejected, spans);
	if (message.len && !delivery->rejected) {
		meter_clear(&delivery->meter);
		log_warning("the endpoint says: %s", TEXT_SAFE(message));
	}
	delivery->rejected += rejected;
	delivery->accepted += spans - rejected;
	return 0;
}

static int send_trace(struct post *post, struct trace *trace)
{
	struct delivery delivery = { post, meter_start("sending") };
	struct sink *sink = otlp_new_sink((struct otlp_target){ deliver, &delivery });
	size_t old_notes = trace->notes.len;
	struct replay result;
	int r = replay_run(trace, &load_filter, sink, &delivery.meter.progress, &result);

	sink->free(sink);
	meter_clear(&delivery.meter);
	if (r < 0 && !delivery.failed)
		log_error("cannot read the trace: %s", strerror(-r));
	if (r >= 0 || delivery.accepted)
		log_info("sent %s spans to %s%s", units_count(delivery.accepted).text,
			 post_name(post), r < 0 ? " before that" : "");
	export_tell_notes(trace, old_notes);
	if (r >= 0)
		export_tell_loss(&result);
	if (delivery.rejected)
		log_error("the endpoint rejected %s spans (see its log)",
			  units_count(delivery.rejected).text);
	return r < 0 || delivery.rejected ? EXIT_FAILED : EXIT_DONE;
}

static int run(int count, char **paths)
{
	struct post *post;
	struct trace *trace;

	if (!endpoint) {
		log_error("name the collector with --endpoint (such as http://localhost:4318)");
		return EXIT_USAGE;
	}

	int status = post_open(&post, endpoint, "/v1/traces");
	if (status)
		return status;
	post_add_header(post, "Content-Type: application/x-protobuf");
	for (size_t i = 0; i < headers.len; i++)
		post_add_header(post, headers.items[i]);
	status = load_trace(&trace, count, paths);
	if (!status) {
		status = send_trace(post, trace);
		trace_free(trace);
	}
	post_free(post);
	return status;
}

static const struct option_spec options[] = {
	{ "endpoint", 0, OPTION_TEXT, &endpoint, "URL",
	  "the OTLP/HTTP collector; /v1/traces is added if the URL has no path" },
	{ "header", 'H', OPTION_CUSTOM, NULL, "LINE",
	  "add 'Name: value' to each request; @FILE keeps secrets off the command line",
	  parse_header },
	{ "timeout", 0, OPTION_DURATION, &timeout_ns, "DURATION",
	  "give up on a batch, retries included, after this long (default 30s)" },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	{ 0 },
};

const struct command command_send = {
	.usage = {
		.command = "weft send",
		.operands = "[FILE...] --endpoint URL",
		.summary = "post spans to an OpenTelemetry collector",
		.details = "With no FILE, it sends what the daemon holds.",
		.examples = "weft send --last 1m --endpoint http://localhost:4318\n"
			    "weft send out.pftrace --endpoint https://otel.example.com --header @token.txt",
		.options = options,
	},
	.run = run,
};

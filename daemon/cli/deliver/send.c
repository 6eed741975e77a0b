/* send.c - `weft send`: posts spans to an OpenTelemetry endpoint, by the rules of OTLP/HTTP. */
#include <errno.h>

#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/export.h"
#include "cli/common/load.h"
#include "cli/common/meter.h"
#include "cli/deliver/collector.h"
#include "format/otlp/otlp.h"

#define FIRST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (8 * NS_PER_S)

static int64_t timeout_ns = 30 * NS_PER_S;

struct delivery {
	struct post *post;
	struct meter meter;
	uint64_t accepted, rejected;
	bool failed, has_warned;
};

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
	struct str message = reply->is_web_page ? STR("a web page") : otlp_failure(reply->body);
	const char *next_step = "check --endpoint: collectors take OTLP/HTTP on port 4318";

	if (reply->status == 401 || reply->status == 403)
		next_step = "give its credentials with --header";
	else if (reply->status == 413)
		next_step = "let it take requests of 1 MiB, and spans as large as yours";
	else if (reply->is_tls_failure)
		next_step = "check the URL's scheme, --ca-cert and --client-cert";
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

	/* A log-in page, or a web site at the wrong port, may well say 200. */
	if (reply.status / 100 != 2 || reply.is_web_page) {
		meter_clear(&delivery->meter);
		log_failure(delivery->post, &reply);
		delivery->failed = true;
		return -ECANCELED;
	}

	uint64_t rejected = otlp_rejected(reply.body, &message);
	rejected = MIN(rejected, spans);
	if (message.len && (!delivery->has_warned || (rejected && !delivery->rejected))) {
		delivery->has_warned = true;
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

	int status = collector_open(&post);
	if (status)
		return status;
	status = load_trace(&trace, count, paths);
	if (!status) {
		status = send_trace(post, trace);
		trace_free(trace);
	}
	post_free(post);
	return status;
}

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)collector_options },
	{ "timeout", 0, OPTION_DURATION, &timeout_ns, "DURATION",
	  "give up on a batch, retries included, after this long (default 30s)" },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	{ 0 },
};

const struct command command_send = {
	.usage = {
		.command = "weft send",
		.operands = "[FILE...]",
		.summary = "post spans to an OpenTelemetry collector",
		.details = "With no FILE, it sends what the daemon holds. With no --endpoint, the collector and\n"
"its credentials come from OTEL_EXPORTER_OTLP_ENDPOINT and its kin.",
		.examples = "weft send --last 1m --endpoint http://localhost:4318\n"
			    "weft send out.pftrace --endpoint https://otel.example.com --header @token.txt",
		.options = options,
	},
	.run = run,
};

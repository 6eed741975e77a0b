#include "cli/common/export.h"

#include <errno.h>
#include <signal.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/common/fit.h"
#include "cli/common/meter.h"

#define LARGE_JSON_BYTES (256 * MIB)
#define FORECAST_AFTER_BYTES (16 * MIB)

struct export_request export_request;

const struct option_spec export_options[] = {
	{ "output", 'o', OPTION_TEXT, &export_request.path, "FILE",
	  "the file to write, in the format of its extension; - is standard output" },
	{ "format", 0, OPTION_TEXT, &export_request.format, "NAME",
	  "the format, whatever the extension: pftrace, json, db, txt, folded or otlp" },
	{ "max-size", 0, OPTION_SIZE, &export_request.max_bytes, "SIZE",
	  "keep only the newest events that fit in a file of this size" },
	{ 0 },
};

/* Static, because signal and exit handlers must find the unfinished files. */
static struct {
	struct fit fit; /* also holds the chosen format */
	struct writer *writer;
	char *default_path;
} output;

bool export_is_to_stdout(void)
{
	const char *path = export_request.path;

	return path && (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"));
}

static const char *output_name(void)
{
	return export_is_to_stdout() ? "standard output" : export_request.path;
}

static int fail(int error)
{
	const char *next_step = "choose another file with -o";

	if (error == -ENOSPC || error == -EDQUOT || error == -EFBIG)
		next_step = "make room, or write less with --last or --max-size";
	else if (error == -ENOENT)
		next_step = "create its folder first";
	log_error("cannot write %s: %s (%s)", output_name(), strerror(-error), next_step);
	return EXIT_FAILED;
}

static void close_output(void)
{
	struct writer *writer = output.writer;

	output.writer = NULL;
	writer_free(writer);
}

static void abandon_and_die(int number)
{
	writer_abandon(output.writer);
	writer_abandon(output.fit.trial);
	raise(number);
}

/* A signal that the command handles or ignores is left as it is. */
static void catch_fatal_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE };
	struct sigaction action = { .sa_handler = abandon_and_die, .sa_flags = SA_RESETHAND };
	struct sigaction old;

	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(numbers[i], &action, NULL);
	signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error like a full disk */
}

/* Gives the default name the extension of the format that was asked for. */
static const char *default_path_for(const char *path, const struct format *format, bool gzip)
{
	const char *dot = strrchr(path, '.');

	if (!export_request.format || !dot || strchr(dot, '/'))
		return path;
	free(output.default_path);
	output.default_path = mem_printf("%.*s.%.*s%s", (int)(dot - path), path,
					 (int)strcspn(format->extensions, " "), format->extensions,
					 gzip ? ".gz" : "");
	return output.default_path;
}

int export_choose(const char *default_path, const struct format **format, bool *gzip)
{
	const char *path = export_request.path ? export_request.path : default_path;

	if (!path || !*path) {
		log_error("no output file (name one with -o)");
		return EXIT_USAGE;
	}
	*format = format_for_output(export_request.format, path, gzip);
	if (!*format)
		return EXIT_USAGE;
	if (!export_request.path)
		export_request.path = default_path_for(path, *format, *gzip);
	return EXIT_DONE;
}

int export_prepare(const char *default_path)
{
	struct fit *fit = &output.fit;
	int status = export_choose(default_path, &fit->format, &fit->gzip);

	if (status)
		return status;
	close_output();
	int r = writer_open(&output.writer, export_request.path, fit->gzip);
	if (r < 0)
		return fail(r);
	atexit(close_output);
	if ((fit->format->is_binary || fit->format->needs_path || fit->gzip) &&
	    writer_is_terminal(output.writer)) {
		log_error("will not write binary data to a terminal (redirect it, name a file with "
			  "-o, or add --format json)");
		return EXIT_USAGE;
	}
	return EXIT_DONE;
}

/* Progress, which also forecasts the size of a JSON file from its first part. */
struct watch {
	struct progress progress;
	struct meter meter;
	bool may_warn;
	bool may_forecast;
	double done_before_output;
};

static int watch_report(struct progress *progress, double done)
{
	struct watch *watch = CONTAINER_OF(progress, struct watch, progress);
	double bytes = (double)output.writer->flushed;

	if (!output.writer->flushed)
		watch->done_before_output = done;
	if (watch->may_forecast && bytes >= FORECAST_AFTER_BYTES &&
	    done > watch->done_before_output)
		bytes *= (1 - watch->done_before_output) / (done - watch->done_before_output);
	if (watch->may_warn && bytes > LARGE_JSON_BYTES) {
		watch->may_warn = false;
		meter_clear(&watch->meter);
		log_warning("this JSON will pass %s, which viewers may fail to open (write a "
			    ".pftrace file, or cut it with --last, --pid or --max-size)",
			    units_size(LARGE_JSON_BYTES).text);
	}
	return watch->meter.progress.report(&watch->meter.progress, done);
}

static int write_file(const struct filter *filter, struct replay *result, uint64_t *bytes)
{
	struct sink *sink = output.fit.format->new_sink(output.writer);
	struct watch watch = {
		.progress = { watch_report },
		.meter = meter_start("writing"),
		.may_warn = str_starts(str_from(output.fit.format->extensions), STR("json")),
		.may_forecast = !filter->until_ns && !filter->to_ns,
	};
	int r = replay_run(output.fit.trace, filter, sink, &watch.progress, result);

	sink->free(sink);
	if (r >= 0)
		r = writer_commit(output.writer, bytes);
	meter_clear(&watch.meter);
	if (r >= 0 && output.writer->remark.len)
		log_warning("%s", buf_text(&output.writer->remark));
	return r < 0 ? fail(r) : EXIT_DONE;
}

static int narrow_to_size(struct filter *filter)
{
	struct meter meter = meter_start("measuring");

	output.fit.max_bytes = export_request.max_bytes;
	output.fit.progress = &meter.progress;

	int r = fit_narrow(&output.fit, filter);
	output.fit.progress = NULL;
	meter_clear(&meter);
	if (r != -E2BIG)
		return r < 0 ? fail(r) : EXIT_DONE;
	log_error("even the newest events take %s bytes (raise --max-size)",
		  units_count(output.fit.least_bytes).text);
	return EXIT_FAILED;
}

static void tell_repairs(const struct replay *result)
{
	struct buf list = { 0 };

	for (int i = 0; i < REPAIR_COUNT; i++)
		if (result->repairs[i])
			buf_printf(&list, "%s%s %s", list.len ? ", " : "", repair_name(i),
				   units_count(result->repairs[i]).text);
	for (char *c = buf_text(&list); (c = strchr(c, '_'));)
		*c = ' ';
	if (list.len)
		log_info("repaired: %s", buf_text(&list));
	buf_free(&list);
}

static void tell_why_empty(const struct replay *result)
{
	if (result->filtered)
		log_warning("the trace is empty: the filter left out all %s events (widen it)",
			    units_count(result->filtered).text);
	else
		log_warning("the trace is empty: %s", export_request.why_empty
							      ? export_request.why_empty
							      : "no event was found");
}

static bool has_traced_process(const struct trace *trace)
{
	for (size_t i = 0; i < trace->processes.len; i++)
		if (trace->processes.items[i]->counts.kept)
			return true;
	return false;
}

void export_tell_notes(const struct trace *trace, size_t told)
{
	for (size_t i = told; i < trace->notes.len; i++)
		log_info("%s", trace->notes.items[i]);
}

void export_tell_loss(const struct replay *result)
{
	if (result->counts.overwritten)
		log_info("%s older events had been overwritten (a larger --buffer keeps more)",
			 units_count(result->counts.overwritten).text);
	if (result->counts.lost)
		log_warning("%s events were lost while recording",
			    units_count(result->counts.lost).text);
	tell_repairs(result);
	if (!result->events)
		tell_why_empty(result);
	else if (export_request.expects_programs && !has_traced_process(result->trace))
		log_info("these are only the kernel's events: %s", export_request.why_empty);
}

static void tell(const struct replay *result, uint64_t bytes, size_t notes_told)
{
	log_info("wrote %s (%s): %s event%s from %s process%s over %s", output_name(),
		 units_size((int64_t)bytes).text, units_count(result->events).text,
		 result->events == 1 ? "" : "s", units_count(result->processes).text,
		 result->processes == 1 ? "" : "es",
		 units_duration(result->end_ns - result->start_ns).text);
	if (export_request.max_bytes && output.fit.events_before > result->events)
		log_info("left out the oldest %s events to stay within %s",
			 units_count(output.fit.events_before - result->events).text,
			 units_size(export_request.max_bytes).text);
	export_tell_notes(result->trace, notes_told);
	export_tell_loss(result);
	if (result->events && output.fit.format->viewer && !export_request.is_unattended &&
	    !export_is_to_stdout())
		log_info("%s", output.fit.format->viewer);
}

int export_trace(struct trace *trace, const struct filter *filter)
{
	struct filter chosen = filter ? *filter : (struct filter){ 0 };
	struct replay result;
	uint64_t bytes = 0;
	int status = output.writer ? EXIT_DONE : export_prepare(NULL);

	output.fit.trace = trace;
	catch_fatal_signals();
	if (!status && export_request.max_bytes)
		status = narrow_to_size(&chosen);

	size_t old_notes = trace->notes.len;
	if (!status)
		status = write_file(&chosen, &result, &bytes);
	close_output();

	if (!status)
		tell(&result, bytes, old_notes);
	return status;
}

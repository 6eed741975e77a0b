#include "format/systrace/sink.h"

#include <inttypes.h>

#include "base/units.h"
#include "format/systrace/file.h"
#include "format/systrace/line.h"

static const char *const loss_texts[LOSS_COUNT] = {
	"stack samples left out",
	"instants written as spans of no length",
	"values of a thread's or the host's counter moved to a process",
	"counter values that viewers will show rounded",
	"nested async spans written side by side",
	"units of counters left out",
	"keys of metadata left out",
};

static int on_event(struct sink *sink, const struct event *event)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);

	if (systrace_print_kernel(&text->printer, &text->writer->buf, event, event->ts_ns))
		return writer_done(text->writer);
	if (event->kind == EVENT_COUNTER)
		export_counter(text, event);
	else if (event->kind <= EVENT_INSTANT)
		export_span(text, event);
	else if (event->kind == EVENT_SAMPLE)
		text->losses[LOSS_SAMPLE]++;
	else
		export_flow(text, event);
	return writer_done(text->writer);
}

/* The marker has whole milliseconds, so it is put at a moment that is one. */
static void write_clock_sync(struct text_sink *text, const struct replay *replay)
{
	int64_t unix_ms = (replay->start_ns + replay->wall_offset_ns) / NS_PER_MS;

	if (!replay->has_wall_clock || unix_ms <= 0)
		return;
	unix_ms += unix_ms * NS_PER_MS < replay->wall_offset_ns;
	printer_start_line(&text->printer, &text->writer->buf, NULL, 0,
			   unix_ms * NS_PER_MS - replay->wall_offset_ns);
	buf_printf(&text->writer->buf,
		   "tracing_mark_write: " LINE_CLOCK_SYNC "realtime_ts=%" PRId64 "\n", unix_ms);
}

static int on_start(struct sink *sink, const struct replay *replay)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);

	for (size_t i = 0; i < replay->trace->tracks.len; i++) {
		const struct track *track = replay->trace->tracks.items[i];

		if (track->kind == TRACK_THREAD && track->process &&
		    track->tid == track->process->pid)
			ARRAY_AT(text->processes, track->process->index)->main_thread = track;
	}
	systrace_print_header(&text->writer->buf);
	write_clock_sync(text, replay);
	return writer_done(text->writer);
}

static void write_summary(struct buf *out, const struct replay *replay)
{
	cJSON *summary = replay_summary(replay);
	char *json = cJSON_PrintUnformatted(summary);

	printer_add(out, STR(LINE_SUMMARY));
	/* A '<' can only be in a string, and must not start "</script>". */
	for (const char *c = json; c && *c; c++)
		printer_add(out, *c == '<' ? STR("\\u003c") : (struct str){ c, 1 });
	printer_add(out, STR("\n"));
	cJSON_free(json);
	cJSON_Delete(summary);
}

/* Every dump has the key "clock", which says how it was made and nothing of the programs. */
static void count_descriptions(struct text_sink *text, const struct trace *trace)
{
	for (size_t i = 0; i < trace->tracks.len; i++)
		text->losses[LOSS_UNIT] += trace->tracks.items[i]->unit.len > 0;
	text->losses[LOSS_METADATA] =
		cJSON_GetArraySize(trace->metadata) - cJSON_HasObjectItem(trace->metadata, "clock");
}

static int on_finish(struct sink *sink, const struct replay *replay)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);
	struct buf *remark = &text->writer->remark;

	count_descriptions(text, replay->trace);
	systrace_print_footer(&text->printer, &text->writer->buf);
	for (size_t i = 0; i < LOSS_COUNT; i++)
		if (text->losses[i])
			buf_printf(remark, "%s%s: %s",
				   remark->len ? "; " : "systrace text cannot hold it all: ",
				   loss_texts[i], units_count(text->losses[i]).text);
	if (remark->len) {
		buf_printf(&text->writer->buf, "# %s\n", buf_text(remark));
		buf_printf(remark, " (a .pftrace file holds them)");
	}
	write_summary(&text->writer->buf, replay);
	return writer_done(text->writer);
}

static void on_free(struct sink *sink)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);

	systrace_printer_free(&text->printer);
	for (size_t i = 0; i < text->rows.len; i++) {
		free(text->rows.items[i].open.items);
		buf_free(&text->rows.items[i].names);
		buf_free(&text->rows.items[i].end);
	}
	free(text->rows.items);
	free(text->processes.items);
	free(text->tags.items);
	map_free(&text->cookies);
	buf_free(&text->args);
	buf_free(&text->value);
	free(text);
}

struct sink *systrace_new_sink(struct writer *writer)
{
	struct text_sink *text = MEM_NEW(struct text_sink);

	text->sink = (struct sink){
		.needs_ends = true, /* only a begin marker has room for arguments */
		.needs_flows = true,
		.start = on_start,
		.event = on_event,
		.finish = on_finish,
		.free = on_free,
	};
	text->writer = writer;
	return &text->sink;
}

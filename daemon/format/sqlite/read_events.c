/* read_events.c - turns rows back into events. Rows are in the order in which their events began,
 * so a span's end is added just before the next event of its track that is not inside it. */
#include "format/json_text.h"
#include "format/marker.h"
#include "format/sqlite/loader.h"
#include "trace/fields.h"

#define PROGRESS_EVENTS 0x4000

/* Every query of events starts with these columns. */
enum {
	TS,
	TRACK,
	ARGSET,
	CATEGORY,
	NAME,
	LEVEL,
	SOURCE,
	/* Of a slice or an interrupt; the rest of a slice only. */
	DUR,
	DEPTH,
	IS_INSTANT,
	SLICE_ID,
	COOKIE,
	STARTER,
	CHAIN,
	SPAN,
	PARENT_SPAN,
	/* Of a counter. */
	VALUE = DUR,
	IS_REAL,
	/* Of a handoff, after its VALUE and DEPTH. */
	KIND = IS_INSTANT,
	NEXT_SLICE,
	OTHER,
	CPU,
	PRIORITY,
};

#define WITH_SITE(table) \
	" FROM " table " e NOT INDEXED LEFT JOIN site s NOT INDEXED ON s.id = site_id"

static const char select_slices[] =
	"SELECT ts, track_id, argsetid, cat, name, trace_level, source_id, dur, depth, is_instant,"
	" id, ifnull(cookie, step), child_callid, chainId, spanId, parentSpanId"
	" FROM callstack NOT INDEXED";
static const char select_interrupts[] =
	"SELECT ts, callid, argsetid, e.cat, e.name, trace_level, source_id, dur, depth,"
	" is_instant" WITH_SITE("irq");
static const char select_counters[] =
	"SELECT ts, filter_id, argsetid, cat, name, trace_level, source_id, value,"
	" is_real" WITH_SITE("process_measure");
static const char select_handoffs[] =
	"SELECT ts, track_id, argsetid, cat, name, trace_level, source_id, value, depth, kind,"
	" next_slice, other_track_id, cpu, priority" WITH_SITE("handoff");

struct ends {
	ARRAY(int64_t) ns; /* of a track's open spans */
};

struct events {
	struct loader *loader;
	sqlite3_stmt *find_args;
	ARRAY(struct ends) ends; /* by track */
	uint64_t added;
	/* Of the latest event. */
	struct buf args, key;
	struct site site;
	struct chain chain;
};

static void add(struct events *events, const struct event *event)
{
	struct loader *loader = events->loader;

	if (!loader->error)
		loader->error = input_add(loader->input, event);
	if (!loader->error && ++events->added % PROGRESS_EVENTS == 0)
		loader->error = reader_report(
			loader->reader,
			((double)event->ts_ns - (double)loader->start_ns) /
				MAX(1, (double)loader->input->end_ns - (double)loader->start_ns));
}

static void parse_value(struct arg *arg, struct str text)
{
	arg->text = text;
	if (arg->type == ARG_UINT || arg->type == ARG_POINTER)
		arg->bits = strtoull(text.text, NULL, 0);
	else if (arg->type == ARG_REAL)
		arg->real = strtod(text.text, NULL);
	else if (arg->type != ARG_JSON || !json_text_is_valid(text))
		arg->type = ARG_TEXT;
}

static void read_args(struct events *events, int64_t argset)
{
	struct loader *loader = events->loader;
	sqlite3_stmt *row = events->find_args;

	for (loader_seek(row, argset); loader_next(loader, row);) {
		struct str key = loader_word(loader, row, 0);
		struct arg arg = { .type = MIN((unsigned)sqlite3_column_int(row, 1), ARG_JSON) };

		events->key.len = 0;
		buf_add(&events->key, key.text, key.len);
		arg.key = buf_str(&events->key);
		if (sqlite3_column_int(row, 2) == DATA_STRING)
			parse_value(&arg, loader_word(loader, row, 3));
		else if (arg.type == ARG_REAL)
			arg.real = sqlite3_column_double(row, 3);
		else if (arg.type == ARG_BOOL)
			arg.bits = sqlite3_column_int64(row, 3) != 0;
		else if (arg.type <= ARG_UINT)
			arg.integer = sqlite3_column_int64(row, 3);
		else
			loader_damaged(loader, "an argument's value is not of its kind");
		args_add(&events->args, &arg);
	}
}

static const struct site *read_site(struct events *events, sqlite3_stmt *row)
{
	struct str source = loader_word(events->loader, row, SOURCE),
		   level = column_str(row, LEVEL);
	const char *colon = memrchr(source.text, ':', source.len);

	events->site = (struct site){ .category = column_str(row, CATEGORY),
				      .name = column_str(row, NAME),
				      .level = LEVEL_INFO };
	for (enum level each = LEVEL_DEBUG; each <= LEVEL_COMMERCIAL; each++)
		if (level.len && level.text[0] == marker_level_letter(each))
			events->site.level = each;
	if (colon) {
		events->site.file = (struct str){ source.text, colon - source.text };
		events->site.line = strtoul(colon + 1, NULL, 10);
	}
	return trace_site(events->loader->input->trace, &events->site);
}

/* Fills in what all events have. Returns false unless `track` can have an event of this kind. */
static bool start_event(struct events *events, sqlite3_stmt *row, struct event *event)
{
	const struct track *track = event->track;

	if (!track || (track->kind == TRACK_COUNTER) != (event->kind == EVENT_COUNTER)) {
		loader_damaged(events->loader, "an event has no track of its kind");
		return false;
	}
	event->ts_ns = sqlite3_column_int64(row, TS);
	if (column_is_set(row, ARGSET)) {
		events->args.len = 0;
		read_args(events, sqlite3_column_int64(row, ARGSET));
		event->flags = fields_from_args(&events->args, &events->chain);
		event->chain = events->chain.high || events->chain.low ? &events->chain : NULL;
		event->args = buf_str(&events->args);
	}
	if (column_is_set(row, NAME))
		event->site = read_site(events, row);
	return true;
}

/* Ends the open spans of `track` but for `depth` of them. `ender` may be NULL. */
static void end_spans(struct events *events, struct track *track, size_t depth, struct track *ender)
{
	struct ends *ends = ARRAY_AT(events->ends, track->index);

	while (ends->ns.len > depth) {
		ends->ns.len--;
		add(events, &(struct event){ .kind = EVENT_END,
					     .ts_ns = ends->ns.items[ends->ns.len],
					     .track = track,
					     .other = ends->ns.len == depth ? ender : NULL });
	}
}

static void read_ids(struct events *events, sqlite3_stmt *row, struct event *event)
{
	struct chain span = { 0 }, parent = { 0 };

	event->integer = sqlite3_column_int64(row, COOKIE);
	if (event->track->kind == TRACK_ASYNC)
		event->other = loader_track(events->loader, row, STARTER, BY_ITID);
	if (!column_is_set(row, CHAIN) ||
	    fields_parse_chain(column_str(row, CHAIN), &events->chain) < 0)
		return;
	fields_parse_chain(column_str(row, SPAN), &span);
	fields_parse_chain(column_str(row, PARENT_SPAN), &parent);
	events->chain.span = span.low;
	events->chain.parent = parent.low;
	event->chain = &events->chain;
}

static void read_slice(struct events *events, sqlite3_stmt *row, struct track *track)
{
	struct event event = { sqlite3_column_int(row, IS_INSTANT) ? EVENT_INSTANT : EVENT_BEGIN,
			       .track = track };
	size_t depth = MIN((size_t)sqlite3_column_int(row, DEPTH), EVENT_DEPTH_MAX);
	int64_t dur_ns = sqlite3_column_int64(row, DUR), end_ns;

	if (!start_event(events, row, &event))
		return;
	if (track->kind != TRACK_CPU)
		read_ids(events, row, &event);
	if (dur_ns < 0 || __builtin_add_overflow(event.ts_ns, dur_ns, &end_ns))
		return loader_damaged(events->loader, "a span has an impossible duration");
	end_spans(events, track, depth, NULL);
	add(events, &event);
	if (event.kind == EVENT_BEGIN)
		ARRAY_PUSH(events->ends.items[track->index].ns, end_ns);
}

static void read_handoff(struct events *events, sqlite3_stmt *row)
{
	struct loader *loader = events->loader;
	struct event event = {
		loader_kind(loader, column_str(row, KIND), schema_handoff_kinds,
			    COUNT_OF(schema_handoff_kinds)),
		.track = loader_track(loader, row, TRACK, BY_ID),
		.other = loader_track(loader, row, OTHER, BY_ID),
		.integer = sqlite3_column_int64(row, VALUE),
		.cpu = sqlite3_column_int(row, CPU),
		.priority = (int16_t)sqlite3_column_int(row, PRIORITY),
	};
	bool has_threads = event.kind >= EVENT_SWITCH;

	if (!start_event(events, row, &event))
		return;
	if (event.other ? event.other->kind != TRACK_THREAD ||
				  (has_threads && event.track->kind != TRACK_THREAD)
			: has_threads)
		return loader_damaged(loader, "a handoff lacks a thread");
	end_spans(events, event.track, sqlite3_column_int(row, DEPTH),
		  event.kind == EVENT_END ? event.other : NULL);
	event.flags = event.kind == EVENT_FLOW_IN ? EVENT_CLOSES_FLOW : 0;
	if (event.kind != EVENT_END)
		add(events, &event);
}

/* Side by side, so that each end of an arrow falls into the span that it had. */
static void read_slices_and_handoffs(struct events *events)
{
	struct loader *loader = events->loader;
	sqlite3_stmt *slice = loader_prepare(loader, select_slices);
	sqlite3_stmt *handoff = loader_prepare(loader, select_handoffs);
	bool has_slice = loader_next(loader, slice), has_handoff = loader_next(loader, handoff);

	while (has_slice || has_handoff) {
		if (has_slice &&
		    (!has_handoff || sqlite3_column_int64(slice, SLICE_ID) <
					     sqlite3_column_int64(handoff, NEXT_SLICE))) {
			read_slice(events, slice, loader_track(loader, slice, TRACK, BY_ID));
			has_slice = loader_next(loader, slice);
		} else {
			read_handoff(events, handoff);
			has_handoff = loader_next(loader, handoff);
		}
	}
}

static void read_interrupts(struct events *events)
{
	struct loader *loader = events->loader;
	sqlite3_stmt *row = loader_prepare(loader, select_interrupts);

	while (loader_next(loader, row))
		read_slice(events, row, input_cpu(loader->input, sqlite3_column_int(row, TRACK)));
}

static void read_counters(struct events *events)
{
	struct loader *loader = events->loader;
	sqlite3_stmt *row = loader_prepare(loader, select_counters);

	while (loader_next(loader, row)) {
		struct event event = { EVENT_COUNTER,
				       .track = loader_track(loader, row, TRACK, BY_ID) };

		if (!start_event(events, row, &event))
			return;
		event.flags = sqlite3_column_int(row, IS_REAL) ? EVENT_REAL : 0;
		if (event.flags)
			event.real = sqlite3_column_double(row, VALUE);
		else
			event.integer = sqlite3_column_int64(row, VALUE);
		add(events, &event);
	}
}

static void read_samples(struct events *events)
{
	struct loader *loader = events->loader;
	sqlite3_stmt *row =
		loader_prepare(loader, "SELECT ts, tid, cpu, stack_id FROM sample NOT INDEXED");
	sqlite3_stmt *frame = loader_prepare(
		loader,
		"SELECT module, function FROM frame INDEXED BY sqlite_autoindex_frame_1 WHERE stack_id = ?");

	while (loader_next(loader, row)) {
		struct event event = { EVENT_SAMPLE, .ts_ns = sqlite3_column_int64(row, TS),
				       .track = loader_track(loader, row, TRACK, BY_TID),
				       .cpu = sqlite3_column_int(row, 2) };

		if (!event.track)
			return loader_damaged(loader, "a sample has no thread");
		events->args.len = 0;
		for (loader_seek(frame, sqlite3_column_int64(row, 3)); loader_next(loader, frame);)
			args_add_text(&events->args, column_str(frame, 0), column_str(frame, 1));
		event.args = buf_str(&events->args);
		add(events, &event);
	}
}

void loader_read_events(struct loader *loader)
{
	struct events events = {
		loader,
		loader_prepare(
			loader,
			"SELECT key, kind, datatype, value FROM args INDEXED BY sqlite_autoindex_args_1 WHERE argset = ?")
	};

	read_interrupts(&events);
	read_slices_and_handoffs(&events);
	for (size_t i = 0; i < events.ends.len; i++) {
		end_spans(&events, loader->input->trace->tracks.items[i], 0, NULL);
		free(events.ends.items[i].ns.items);
	}
	read_counters(&events);
	read_samples(&events);
	free(events.ends.items);
	buf_free(&events.args);
	buf_free(&events.key);
}

/* marks.c - the events that are no thread's begin or end. Instants and whole spans are judged at
 * once. Counters and the halves of spans come from several threads, whose chunks arrive in any
 * order, so they wait as marks until all that came before them is known. */
#include <math.h>

#include "trace/trigger/ward.h"

#define COUNTER_KEY_BIT UINT64_C(1) /* keeps counters and spans apart */

/* An open span, or a counter's last value. */
struct note {
	struct mark mark;
	struct list link;
	struct note *outer, *inner; /* open under the same key */
	int64_t judged_ns;
	uint64_t serial; /* its ward's, when it was made */
};

static int64_t mark_size(const struct mark *mark)
{
	return (int64_t)sizeof(*mark) + mark->name_len;
}

static int64_t note_size(const struct mark *mark)
{
	return (int64_t)(sizeof(struct note) + 2 * sizeof(struct map_entry)) + mark->name_len;
}

/* An end of these kinds need not name its span, so all of them are paired. */
static bool is_stacked(unsigned kind)
{
	return kind >= WIRE_KIND_BEGIN && kind <= WIRE_KIND_NESTED_END;
}

/* Queueing. */

/* Copies the mark's name, which was borrowed from the chunk. */
static void push(struct ward *ward, struct mark mark)
{
	struct budget *budget = ward->budget;

	if (budget->queued_bytes >= SENTRY_QUEUED_BYTES) {
		budget->missed++;
		ward->has_dropped_marks = true;
		return;
	}
	mark.order = ward->marks.len;
	mark.name = mark.name ? mem_copy(mark.name, mark.name_len) : NULL;
	budget->queued_bytes += mark_size(&mark);
	ARRAY_PUSH(ward->marks, mark);
}

/* Most spans end in the chunk that they began in, too short for any rule. So a begin is held back
 * until the end of the scan, and such a pair is never queued. Returns false if `mark` must be. */
static bool hold(struct scan *scan, const struct mark *mark)
{
	struct ward *ward = scan->ward;
	struct mark *slot =
		&ward->sentry
			 ->held[(mark->key + mark->pair) * 0x9e3779b97f4a7c15 >> (64 - HELD_BITS)];
	/* Halves with their own times may come in any order. */
	bool is_in_order = mark->ts_ns == mark->written_ns;

	if (slot->id) {
		bool is_pair = is_in_order && mark->kind == MARK_END && slot->key == mark->key &&
			       slot->pair == mark->pair &&
			       mark->ts_ns - slot->ts_ns < ward->shortest_ns;

		if (!is_pair)
			push(ward, *slot);
		slot->id = 0;
		scan->held--;
		if (is_pair)
			return true;
	}
	if (!is_in_order || mark->kind != MARK_BEGIN)
		return false;
	*slot = *mark;
	scan->held++;
	return true;
}

void marks_release(struct scan *scan)
{
	for (struct mark *slot = scan->ward->sentry->held; scan->held; slot++) {
		if (slot->id) {
			push(scan->ward, *slot);
			slot->id = 0;
			scan->held--;
		}
	}
}

static void queue(struct scan *scan, const struct subject *subject, struct mark mark)
{
	if (!scan->is_live && subject->written_ns <= scan->horizon_ns)
		return;
	mark.key = mark.key << 1 | (mark.kind == MARK_VALUE ? COUNTER_KEY_BIT : 0);
	mark.ts_ns = subject->end_ns;
	mark.written_ns = subject->written_ns;
	mark.id = subject->id;
	mark.tid = subject->tid;
	mark.is_past = !scan->is_live;
	if (subject->has_name && mark.kind != MARK_END) {
		mark.name_len = MIN(subject->name.len, WIRE_NAME_MAX + 3);
		mark.name = (char *)subject->name.text;
	}
	if (mark.kind == MARK_VALUE || !hold(scan, &mark))
		push(scan->ward, mark);
}

/* The past is queued only if no older rule has had it queued already. */
static bool wants(const struct scan *scan, uint64_t rules)
{
	return rules && (scan->is_live || !(rules & ~scan->fresh));
}

static void take_value(struct scan *scan, const struct subject *subject, uint64_t key)
{
	struct ward *ward = scan->ward;
	uint64_t rules = judge_match(ward, subject, ward->of[CONDITION_COUNTER]);
	uint64_t sides = judge_sides(ward, subject->value, rules);

	/* Of a run of values on one side of every limit, only the first can be a crossing. */
	if (!rules || isnan(subject->value) ||
	    (key == scan->counter_key && sides == scan->counter_sides))
		return;
	ward->has_excursion |= sides != 0;
	scan->counter_key = key;
	scan->counter_sides = sides;
	queue(scan, subject,
	      (struct mark){ .kind = MARK_VALUE, .key = key, .value = subject->value });
}

static void take_request(struct scan *scan, struct subject *subject, const struct wire_view *view)
{
	struct wire_arg reason = { 0 };

	if (!scan->is_live &&
	    (!scan->requests_since_ns || subject->written_ns < scan->requests_since_ns))
		return;
	subject->has_name = true;
	subject->name = wire_read_arg(view->args, view->args_len, &reason)
				? (struct str){ reason.text, reason.text_len }
				: (struct str){ 0 };
	judge_request(scan->ward, subject);
}

static void take_whole(struct ward *ward, struct subject *span, int64_t dur_ns)
{
	span->end_ns += MAX(0, MIN(dur_ns, TIME_LIMIT / 4));
	judge_fire(
		ward, span,
		judge_match(ward, span,
			    judge_age(ward, span, 0, ward->of_spans & ~ward->of[CONDITION_DEATH])));
}

/* The keys pair what trace/decode/points.c pairs. */
static void take_half(struct scan *scan, const struct subject *subject, const struct point *point,
		      uint32_t track, uint64_t id)
{
	unsigned kind = point->kind;
	struct mark mark = { .kind = kind == WEFT_KIND_ASYNC_END || kind == WIRE_KIND_END ||
						     kind == WIRE_KIND_NESTED_END
					     ? MARK_END
					     : MARK_BEGIN,
			     .pair = id };
	uint64_t rules = scan->ward->of_spans;

	if (kind == WEFT_KIND_ASYNC_BEGIN || kind == WEFT_KIND_ASYNC_END) {
		mark.key = subject->has_name ? str_hash(subject->name, 0) : point->name_hash;
		rules = judge_match(scan->ward, subject, rules);
	} else if (kind == WIRE_KIND_BEGIN || kind == WIRE_KIND_END) {
		mark.key = map_mix(track);
		mark.pair = track ? 0 : scan->wire->thread;
	} else {
		mark.key = ~(track ? map_mix(track) : point->category_hash);
	}
	if (wants(scan, rules))
		queue(scan, subject, mark);
}

static void take(struct scan *scan, const struct wire_view *view, struct point point,
		 uint64_t ticks)
{
	struct ward *ward = scan->ward;
	struct name_options options = { 0 };

	if (view->args_len)
		names_read_args(NULL, view->args, view->args_len, NULL, &options);

	struct subject subject = { .id = view->id,
				   .tid = scan->wire->tid,
				   .has_name = options.has_name,
				   .name = options.name,
				   .written_ns = scan_ns(scan, ticks) };
	subject.start_ns = subject.end_ns = subject.written_ns;
	if (options.has_time) {
		subject.start_ns = subject.end_ns =
			clock_from_monotonic(pages_clock(ward->sentry->store->pages),
					     (int64_t)((uint64_t)options.time_ns -
						       ward->source->process->monotonic_offset_ns));
		subject.written_ns = scan->stored_ns; /* such a record need not read the clock */
	}

	if (point.kind == WIRE_KIND_TRIGGER) {
		take_request(scan, &subject, view);
	} else if (point.kind == WEFT_KIND_COUNTER) {
		uint64_t row = options.track			     ? options.track
			       : point.scope == WEFT_SCOPE_OF_THREAD ? ~(uint64_t)scan->wire->thread
								     : 0;

		subject.value = (double)(int64_t)view->value;
		if (view->type == WIRE_REAL)
			memcpy(&subject.value, &view->value, sizeof(subject.value));
		take_value(scan, &subject,
			   map_mix(row + 1) ^ (options.has_name ? str_hash(options.name, 0)
								: point.name_hash));
	} else if (point.kind == WEFT_KIND_INSTANT || point.kind == WIRE_KIND_NESTED_INSTANT) {
		judge_fire(ward, &subject, judge_match(ward, &subject, point.in_category));
	} else if (point.kind == WEFT_KIND_COMPLETE) {
		take_whole(ward, &subject, (int64_t)view->value);
	} else {
		take_half(scan, &subject, &point, options.track, view->value);
	}
}

void marks_take(struct scan *scan, const struct wire_view *view, uint64_t ticks)
{
	if (!scan->is_live && !scan->fresh && !scan->requests_since_ns)
		return;

	const struct point *point = judge_point(scan->ward, view->id);
	unsigned kind = point->kind;
	bool is_async = kind == WEFT_KIND_ASYNC_BEGIN || kind == WEFT_KIND_ASYNC_END;
	uint64_t rules = is_stacked(kind) ? scan->ward->of_spans
			 : view->args_len ? point->in_category
					  : point->matches;

	if (kind == WIRE_KIND_TRIGGER ||
	    (rules && kind != WEFT_KIND_SPAN && (scan->is_live || is_async || is_stacked(kind))))
		take(scan, view, *point, ticks);
}

/* Settling. */

static uint64_t pair_of(const struct mark *mark)
{
	return mark->kind == MARK_VALUE ? 0 : mark->pair;
}

static void note_free(struct ward *ward, struct note *note)
{
	if (note->outer)
		note->outer->inner = note->inner;
	if (note->inner)
		note->inner->outer = note->outer;
	else if (note->outer)
		map_put(&ward->notes, note->mark.key, pair_of(&note->mark), note->outer);
	else
		map_remove(&ward->notes, note->mark.key, pair_of(&note->mark));
	ward->budget->kept_bytes -= note_size(&note->mark);
	list_remove(&note->link);
	free(note->mark.name);
	free(note);
}

/* A quarter of the budget is left for threads. */
static bool has_room(const struct ward *ward, const struct mark *mark)
{
	return ward->budget->kept_bytes + note_size(mark) <= SENTRY_KEPT_BYTES / 4 * 3;
}

/* Takes the mark's name. The oldest notes make room: they are likeliest never to be ended. */
static void note_add(struct ward *ward, struct mark *mark)
{
	list_for_each (struct note, oldest, &ward->notes_by_age, link) {
		if (has_room(ward, mark))
			break;
		ward->budget->missed++;
		note_free(ward, oldest);
	}
	if (!has_room(ward, mark)) {
		ward->budget->missed++;
		return;
	}

	struct note *note = mem_resize(NULL, sizeof(*note));
	*note = (struct note){ *mark, .outer = map_get(&ward->notes, mark->key, pair_of(mark)) };
	note->serial = ward->serial;
	if (note->outer)
		note->outer->inner = note;
	mark->name = NULL;
	ward->budget->kept_bytes += note_size(mark);
	list_append(&ward->notes_by_age, &note->link);
	map_put(&ward->notes, mark->key, pair_of(mark), note);
}

static struct subject subject_of(const struct mark *mark, int64_t end_ns, int64_t written_ns)
{
	return (struct subject){ .id = mark->id,
				 .tid = mark->tid,
				 .has_name = mark->name,
				 .name = { mark->name, mark->name_len },
				 .is_paired = mark->kind == MARK_BEGIN,
				 .start_ns = mark->ts_ns,
				 .end_ns = end_ns,
				 .written_ns = written_ns };
}

/* Returns the rules that fired. */
static uint64_t judge_note(struct ward *ward, const struct note *note, struct subject span,
			   uint64_t rules)
{
	rules = judge_match(ward, &span, judge_age(ward, &span, note->judged_ns, rules));
	judge_fire(ward, &span, rules);
	return rules;
}

/* To a rule, the first value that it sees comes from the right side of its limit. */
static void judge_value(struct ward *ward, const struct mark *mark, const struct note *last)
{
	struct subject subject = subject_of(mark, mark->ts_ns, mark->written_ns);
	uint64_t rules = judge_sides(ward, mark->value, ward->of[CONDITION_COUNTER]);

	FOR_EACH_BIT (i, last ? judge_sides(ward, last->mark.value, rules) : 0)
		if (ward->duties.items[i].since_ns <= last->judged_ns)
			rules &= ~(UINT64_C(1) << i);
	subject.value = mark->value;
	judge_fire(ward, &subject, judge_match(ward, &subject, rules));
}

static void apply(struct ward *ward, struct mark *mark, int64_t now_ns)
{
	struct note *note = map_get(&ward->notes, mark->key, pair_of(mark));

	/* An earlier rule has been following this span. */
	if (mark->is_past && note && note->serial != ward->serial)
		return;
	if (mark->kind == MARK_BEGIN)
		note = NULL;
	if (mark->kind == MARK_VALUE)
		judge_value(ward, mark, note);
	else if (note && !mark->is_past)
		judge_note(ward, note, subject_of(&note->mark, mark->ts_ns, mark->written_ns),
			   ward->of_spans & ~ward->of[CONDITION_DEATH]);
	if (note)
		note_free(ward, note);
	if (mark->kind != MARK_END)
		note_add(ward, mark);
	if (mark->kind == MARK_VALUE && (note = map_get(&ward->notes, mark->key, 0)))
		note->judged_ns = now_ns;
}

static int compare_marks(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;

	if (a->ts_ns != b->ts_ns)
		return a->ts_ns < b->ts_ns ? -1 : 1;
	return (a->order > b->order) - (a->order < b->order);
}

static void sort_marks(struct ward *ward)
{
	size_t sorted = 1;

	while (sorted < ward->marks.len &&
	       ward->marks.items[sorted - 1].ts_ns <= ward->marks.items[sorted].ts_ns)
		sorted++;
	if (sorted < ward->marks.len)
		qsort(ward->marks.items, ward->marks.len, sizeof(struct mark), compare_marks);
}

static void forget_notes(struct ward *ward)
{
	list_for_each (struct note, note, &ward->notes_by_age, link)
		note_free(ward, note);
	map_free(&ward->notes);
}

/* Nothing is waited for at a time that is the program's own, or has yet to come. */
static bool must_wait(const struct mark *mark, int64_t until_ns, int64_t now_ns)
{
	if (until_ns == MARKS_VALUES_ONLY)
		return mark->kind != MARK_VALUE;
	return mark->ts_ns == mark->written_ns && mark->ts_ns > until_ns && mark->ts_ns <= now_ns;
}

void marks_settle(struct ward *ward, int64_t until_ns)
{
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);
	size_t left = 0;

	if (!ward->marks.len && !ward->has_dropped_marks)
		return;
	sort_marks(ward);
	for (size_t i = 0; i < ward->marks.len; i++) {
		struct mark mark = ward->marks.items[i];

		if (must_wait(&mark, until_ns, now_ns) && !ward->has_dropped_marks) {
			mark.order = left;
			ward->marks.items[left++] = mark;
			continue;
		}
		ward->budget->queued_bytes -= mark_size(&mark);
		apply(ward, &mark, now_ns);
		free(mark.name);
	}
	ward->marks.len = ward->marks.capacity = left;
	ward->marks.items = mem_resize(ward->marks.items, MAX(left, 1) * sizeof(struct mark));
	/* A span whose end was dropped would be taken for a hang. */
	if (ward->has_dropped_marks)
		forget_notes(ward);
	ward->has_dropped_marks = ward->has_excursion = false;
}

void marks_check(struct ward *ward, int64_t now_ns, uint64_t rules)
{
	if (!rules)
		return;
	list_for_each (struct note, note, &ward->notes_by_age, link) {
		if (note->mark.kind != MARK_BEGIN)
			continue;

		struct subject span = subject_of(&note->mark, now_ns, now_ns);
		span.is_open = true;
		rules &= ~(judge_note(ward, note, span, rules) & ward->of[CONDITION_DEATH]);
		note->judged_ns = now_ns;
	}
}

void marks_prune(struct ward *ward)
{
	list_for_each (struct note, note, &ward->notes_by_age, link) {
		struct subject span = subject_of(&note->mark, 0, 0);

		if (note->mark.kind == MARK_BEGIN &&
		    !(is_stacked(judge_point(ward, span.id)->kind)
			      ? ward->of_spans
			      : judge_match(ward, &span, ward->of_spans)))
			note_free(ward, note);
	}
}

void marks_free(struct ward *ward)
{
	for (size_t i = 0; i < ward->marks.len; i++) {
		ward->budget->queued_bytes -= mark_size(&ward->marks.items[i]);
		free(ward->marks.items[i].name);
	}
	free(ward->marks.items);
	forget_notes(ward);
}

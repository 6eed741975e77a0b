/* marks.c - the events that are no thread's begin or end. Instants and whole spans are judged at
 * once. Counters and the halves of spans come from several threads, whose chunks arrive in any
 * order, so they wait as marks until all that came before them is known. */
#include <math.h>

#include "trace/trigger/ward.h"

/* An open span, an end that lacks its begin, or a counter's last value. */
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

/* Queueing. */

/* Copies the mark's name, which was borrowed from the chunk. */
static void push(struct ward *ward, struct mark mark)
{
	struct budget *budget = ward->budget;

	if (budget->queued_bytes >= SENTRY_QUEUED_BYTES && mark.kind == MARK_VALUE) {
		budget->missed++;
		return;
	}
	mark.order = ward->marks.len;
	mark.name = mark.name ? mem_copy(mark.name, mark.name_len) : NULL;
	budget->queued_bytes += mark_size(&mark);
	ARRAY_PUSH(ward->marks, mark);
}

static void queue(struct scan *scan, const struct subject *subject, struct mark mark)
{
	if (!scan->is_live && subject->written_ns <= scan->horizon_ns)
		return;
	mark.ts_ns = subject->end_ns;
	mark.written_ns = subject->written_ns;
	mark.id = subject->id;
	mark.tid = subject->tid;
	mark.is_past = !scan->is_live;
	if (subject->has_name && mark.kind != MARK_END) {
		mark.name_len = MIN(subject->name.len, WIRE_NAME_MAX + 3);
		mark.name = (char *)subject->name.text;
	}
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
	/* The key of a half is odd. */
	queue(scan, subject,
	      (struct mark){ .kind = MARK_VALUE, .key = key << 1, .value = subject->value });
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

static struct subject read_subject(struct scan *scan, const struct wire_view *view, uint64_t ticks,
				   uint32_t *track)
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
	*track = options.track;
	return subject;
}

static void take(struct scan *scan, const struct wire_view *view, struct point point,
		 uint64_t ticks)
{
	struct ward *ward = scan->ward;
	uint32_t track;
	struct subject subject = read_subject(scan, view, ticks, &track);

	if (point.kind == WIRE_KIND_TRIGGER) {
		take_request(scan, &subject, view);
	} else if (point.kind == WEFT_KIND_COUNTER) {
		uint64_t row = track				     ? track
			       : point.scope == WEFT_SCOPE_OF_THREAD ? ~(uint64_t)scan->wire->thread
								     : 0;

		subject.value = (double)(int64_t)view->value;
		if (view->type == WIRE_REAL)
			memcpy(&subject.value, &view->value, sizeof(subject.value));
		take_value(scan, &subject,
			   map_mix(row + 1) ^ (subject.has_name ? str_hash(subject.name, 0)
								: point.name_hash));
	} else if (point.kind == WEFT_KIND_INSTANT || point.kind == WIRE_KIND_NESTED_INSTANT) {
		judge_fire(ward, &subject, judge_match(ward, &subject, point.in_category));
	} else if (point.kind == WEFT_KIND_COMPLETE) {
		take_whole(ward, &subject, (int64_t)view->value);
	}
}

void marks_take(struct scan *scan, const struct wire_view *view, uint64_t ticks)
{
	if (!scan->is_live && !scan->requests_since_ns)
		return;

	const struct point *point = judge_point(scan->ward, view->id);
	uint64_t rules = view->args_len ? point->in_category : point->matches;

	if (point->kind == WIRE_KIND_TRIGGER ||
	    (rules && scan->is_live && point->kind != WEFT_KIND_SPAN &&
	     !halves_include(point->kind)))
		take(scan, view, *point, ticks);
}

/* Following a flood must not make the daemon fall behind it. What is shed never looks stuck, and
 * spans that are being followed already are followed to their ends. */
static bool sheds(const struct scan *scan, const struct half *half, int64_t ts_ns)
{
	struct ward *ward = scan->ward;
	struct budget *budget = ward->budget;

	if (budget->queued_bytes < SENTRY_QUEUED_BYTES / 4 * 3 &&
	    (!scan->is_live || budget->halves < SENTRY_HALVES_PER_SECOND)) {
		budget->halves += scan->is_live;
		return false;
	}

	struct note *note = half->is_end ? map_get(&ward->notes, half->key, half->pair) : NULL;
	if (note && budget->queued_bytes < SENTRY_QUEUED_BYTES)
		return false;
	if (note)
		note_free(ward, note);
	if (half->is_end)
		ward->blind_ns = MAX(ward->blind_ns, ts_ns);
	budget->missed += note || !half->is_end;
	return true;
}

static void take_half(struct scan *scan, const struct half *half, const struct wire_view *view)
{
	struct ward *ward = scan->ward;
	const struct point *point = judge_point(ward, view->id);
	uint64_t rules = is_stacked(point->kind) ? ward->of_spans
			 : view->args_len	 ? point->in_category
						 : point->matches;
	uint32_t track;

	if (!rules)
		return;

	struct subject subject = read_subject(scan, view, half->ticks, &track);
	if (!is_stacked(point->kind))
		rules = judge_match(ward, &subject, rules);
	if (wants(scan, rules) && !sheds(scan, half, subject.end_ns))
		queue(scan, &subject,
		      (struct mark){ .kind = half->is_end ? MARK_END : MARK_BEGIN,
				     .key = half->key,
				     .pair = half->pair });
}

void marks_take_halves(struct scan *scan, const struct halves *halves)
{
	struct ward *ward = scan->ward;
	struct wire_view view;

	if (scan->stored_ns - ward->budget->second_ns >= NS_PER_S) {
		ward->budget->second_ns = scan->stored_ns;
		ward->budget->halves = 0;
	}
	for (const struct half *half = halves->left; half < halves->left + halves->len; half++)
		if (wire_read(halves->records + half->at, (uint32_t)scan->wire->commit - half->at,
			      &view))
			take_half(scan, half, &view);
}

/* Settling. */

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
	return judge_fire(ward, &span, rules);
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

/* An end that is left over may cancel the next begin, as halves.h tells. Returns true if `mark`
 * needs nothing more. */
static bool apply_stray(struct ward *ward, struct mark *mark, struct note *note)
{
	if (note && note->mark.kind == MARK_END) {
		bool cancels =
			mark->kind == MARK_BEGIN && mark->ts_ns - note->mark.ts_ns < HALVES_SKEW_NS;

		note_free(ward, note);
		if (cancels)
			return true;
		note = NULL;
	}
	if (mark->kind == MARK_END && !note && halves_are_threaded(ward->source) &&
	    has_room(ward, mark)) {
		note_add(ward, mark);
		return true;
	}
	if (mark->kind != MARK_BEGIN || mark->ts_ns > ward->blind_ns)
		return false;
	ward->budget->missed++;
	return true;
}

static void apply(struct ward *ward, struct mark *mark, int64_t now_ns)
{
	if (apply_stray(ward, mark, map_get(&ward->notes, mark->key, pair_of(mark))))
		return;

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

	if (!ward->marks.len)
		return;
	sort_marks(ward);
	for (size_t i = 0; i < ward->marks.len; i++) {
		struct mark mark = ward->marks.items[i];

		if (must_wait(&mark, until_ns, now_ns)) {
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
	ward->has_excursion = false;
}

void marks_check(struct ward *ward, int64_t now_ns, uint64_t rules)
{
	if (!rules && !halves_are_threaded(ward->source))
		return;
	list_for_each (struct note, note, &ward->notes_by_age, link) {
		if (note->mark.kind == MARK_END && now_ns - note->mark.ts_ns > HALVES_SKEW_NS) {
			note_free(ward, note);
			continue;
		}
		if (note->mark.kind != MARK_BEGIN || !rules)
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
	list_for_each (struct note, note, &ward->notes_by_age, link)
		note_free(ward, note);
	map_free(&ward->notes);
}

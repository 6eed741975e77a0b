/* ward.h - what the sentry's own files share. A set of a ward's rules is a mask of their places. */
#pragma once
#include "trace/store/halves.h"
#include "trace/trigger/sentry.h"

#define POINTS_CACHED 8192
#define FOR_EACH_BIT(i, mask)                                                         \
	for (uint64_t left_ = (mask), i; left_ && (i = __builtin_ctzll(left_), true); \
	     left_ &= left_ - 1)

struct budget {
	int64_t kept_bytes, queued_bytes;
	uint64_t missed;
	uint32_t unnamed;  /* spans that wait for their names */
	int64_t second_ns; /* when the present second began */
	uint32_t halves;   /* that were queued in that */
};

struct duty {
	struct armed *armed;
	int64_t since_ns; /* when it came to apply to this process */
};

/* What the sentry knows of one process. */
struct ward {
	struct sentry *sentry;
	struct source *source;
	struct budget *budget;
	uint64_t serial; /* new whenever its rules change */
	char name[WIRE_LABEL_SIZE];
	ARRAY(struct duty) duties;
	uint64_t of[CONDITION_REQUEST + 1], of_spans;
	int64_t shortest_ns; /* that a span must last for any rule to care */
	bool is_listening;
	struct map strands;
	ARRAY(struct mark) marks;
	uint64_t waiting_deaths; /* the rules that wait for the name of a span that it died in */
	bool has_excursion;	 /* some value among the marks is past a limit */
	bool was_rushed;	 /* since the last check */
	int64_t blind_ns; /* an end from this time was dropped, so no earlier begin is sure */
	struct map notes;
	struct list notes_by_age;
};

/* What the rules make of one entry of a names table. */
struct point {
	uint64_t serial;
	uint32_t id;
	uint8_t kind, scope;
	bool is_unnamed;      /* a function, which any rule may turn out to match */
	uint64_t in_category; /* the rules for its kind and category */
	uint64_t matches;     /* those of them that its own name fits */
	uint64_t name_hash;
};

/* One span, counter value or instant. */
struct subject {
	uint32_t id;
	int32_t tid;
	bool has_name, is_open, is_paired;
	struct str name; /* made at run time */
	int64_t start_ns, end_ns, written_ns;
	double value;
};

enum mark_kind {
	MARK_BEGIN,
	MARK_END,
	MARK_VALUE,
};

/* An event that waits for those of other threads. */
struct mark {
	int64_t ts_ns, written_ns;
	uint64_t key;
	union {
		uint64_t pair; /* with `key`, tells one span from another */
		double value;
	};
	char *name; /* made at run time, or NULL */
	uint32_t id, order;
	int32_t tid;
	uint16_t name_len;
	uint8_t kind;
	bool is_past; /* from before the rule: it tells what is open, and fires nothing */
};

/* One pass over some of a chunk's records. */
struct scan {
	struct ward *ward;
	const struct wire_chunk *wire;
	int64_t stored_ns;
	struct clock_line line;
	bool is_live;
	/* If it is not: the new rules, for which to find what is open since `horizon_ns`; and from
	 * when on calls of weft_trigger() count, or 0. */
	uint64_t fresh;
	int64_t horizon_ns, requests_since_ns;
	uint64_t counter_key, counter_sides; /* of the last value */
};

static inline int64_t scan_ns(struct scan *scan, uint64_t ticks)
{
	const struct ward *ward = scan->ward;

	if (UNLIKELY(!clock_covers(&scan->line, ticks)))
		scan->line =
			clock_line(pages_clock(ward->sentry->store->pages), scan->wire->clock_era,
				   ward->source->process->monotonic_offset_ns, ticks);
	return clock_convert(&scan->line, ticks);
}

/* judge.c */
const struct point *judge_learn(struct ward *ward, uint32_t id, struct point *slot);

/* Lasts until the next call. Its kind is 0 if the table lacks it. */
static inline const struct point *judge_point(struct ward *ward, uint32_t id)
{
	struct point *slot =
		&ward->sentry->points[(ward->serial * 2654435761u + id) % POINTS_CACHED];

	return LIKELY(slot->id == id && slot->serial == ward->serial) ? slot
								      : judge_learn(ward, id, slot);
}

/* Those of `rules` whose category and pattern the subject fits. */
uint64_t judge_match(struct ward *ward, const struct subject *subject, uint64_t rules);
/* Counts a match as suppressed, or as fired, which starts the cooldown. */
void judge_count(struct armed *armed, int64_t written_ns, bool has_fired);
void judge_fire_one(struct sentry *sentry, struct source *source, const struct subject *subject,
		    struct armed *armed);
/* Returns those of `rules` that need not wait for a function's name. */
uint64_t judge_fire(struct ward *ward, const struct subject *subject, uint64_t rules);
/* Those of `rules` that a span's age sets off, whatever its name. It was last looked at, still
 * open, at `judged_ns`. */
uint64_t judge_age(const struct ward *ward, const struct subject *span, int64_t judged_ns,
		   uint64_t rules);
/* Those of `rules` whose limit the value is past. */
uint64_t judge_sides(const struct ward *ward, double value, uint64_t rules);
void judge_request(struct ward *ward, const struct subject *subject);

/* unnamed.c: traced functions. */
/* Gives a function its name. Returns false if that is not known yet. */
bool unnamed_apply(const struct sentry *sentry, const struct source *source, struct name *name);
void unnamed_defer(struct ward *ward, const struct subject *span, struct armed *armed);
void unnamed_rearm(struct sentry *sentry);
void unnamed_release(struct sentry_functions *functions);

/* strands.c: the spans of threads. */
void strands_scan(struct ward *ward, const struct item *item, uint32_t before);
void strands_scan_past(struct scan scan, const struct item *item);
/* Judges the open spans by `rules`. Returns those that have not fired for a death. */
uint64_t strands_check(struct ward *ward, int64_t now_ns, uint64_t rules);
void strands_free(struct ward *ward);

/* marks.c: every other event. */
void marks_take(struct scan *scan, const struct wire_view *view, uint64_t ticks);
/* Call it after a run of marks_take(), which leaves the halves of spans to it. */
void marks_take_halves(struct scan *scan, const struct halves *halves);
#define MARKS_VALUES_ONLY (-1) /* for `until_ns` */
void marks_settle(struct ward *ward, int64_t until_ns);
/* Forgets the open spans whose ends no rule will look for any more. */
void marks_prune(struct ward *ward);
void marks_check(struct ward *ward, int64_t now_ns, uint64_t rules);
void marks_free(struct ward *ward);

/* sentry.h - judges what reaches the store by the trigger rules. One thread; it knows no libuv.
 * It reads only the new bytes of the stored copy, trusts none of them, and leaves alone every
 * process that no rule applies to. Times are CLOCK_BOOTTIME. */
#pragma once
#include "trace/store/snapshot.h"
#include "trace/trigger/rule.h"

#define SENTRY_RULES_MAX 64 /* that apply to one process */
/* For one user's processes: open spans and counters; and events that wait for a check. */
#define SENTRY_KEPT_BYTES (32 * MIB)
#define SENTRY_QUEUED_BYTES (32 * MIB)
/* Of one user's halves of spans that are in different chunks, or far enough apart to matter. */
#define SENTRY_HALVES_PER_SECOND 1000000

struct armed {
	struct rule rule;
	int64_t sees;		/* a uid, or SNAPSHOT_EVERYONE */
	int64_t quiet_until_ns; /* the end of its cooldown */
	int64_t settled_ns;	/* hangs that were due by then have had their dump */
	uint64_t fired, suppressed;
};

/* It lasts for one call. */
struct incident {
	struct armed *armed; /* NULL for a weft_trigger() that no rule matches */
	const struct source *source;
	struct str
		process; /* with `pid`, whom it is about: not the source, if that is the kernel */
	int32_t pid;
	struct str category, name; /* of the span, counter or instant; or the reason */
	int64_t start_ns, end_ns;  /* an open span's end is the present */
	int64_t written_ns;	   /* differs from `end_ns` if the program gave its own times */
	int32_t tid;
	bool is_open;
	bool is_paired;	 /* from two events, of which the store may have lost the first */
	double value;	 /* of a counter */
	struct str unit; /* of one of the kernel's, if it has any */
};

struct sentry_functions {
	struct map known; /* names, by the hash of file and address */
	int64_t known_bytes;
	ARRAY(struct unnamed *) waiting;
	struct map by_place;  /* the same, by process, trace point and rule */
	struct buf questions; /* for those that have not been asked about */
};

/* All zeros but for the store and the callbacks, then sentry_init(). */
struct sentry {
	struct store *store;
	/* These two may be called from within the store, and must not change it or the rules.
	 * `fire` returns false if it could start no dump. `hurry` asks for a check soon. */
	bool (*fire)(struct sentry *sentry, const struct incident *incident);
	void (*hurry)(struct sentry *sentry);
	bool (*is_behind)(struct sentry *sentry, const struct source *source);

	struct store_watcher watcher;
	ARRAY(struct armed *) rules; /* the caller's; call sentry_rearm() before freeing one */
	struct map wards, budgets;
	struct gauges *gauges; /* NULL unless a rule is about the kernel's counters */
	uint64_t missed_gauges;
	struct point *points;
	struct halves *halves;
	struct sentry_functions functions;
	uint64_t last_serial;
	int64_t began_ns, checked_ns, unchecked_bytes;
};

void sentry_init(struct sentry *sentry);
void sentry_free(struct sentry *sentry);

/* Call it when `rules` has changed. It finds the spans that are open already. The store's clock
 * needs two readings by then. */
void sentry_rearm(struct sentry *sentry);

/* The process has just called weft_trigger(): find that event, and those to come. */
void sentry_listen(struct sentry *sentry, struct source *source);

/* Looks for hangs, and judges the events that must be taken in order of time: counters and async
 * spans. Everything written before `now_ns` must be in the store, but for sources that are behind.
 */
void sentry_check(struct sentry *sentry, int64_t now_ns);

/* Spans of traced functions are judged once they have names. This gives a names table of those that
 * are needed, which the caller frees; or false. Answer it before asking again. */
bool sentry_ask_names(struct sentry *sentry, struct buf *table);
/* `names` has one for each entry of that table, each with a NUL; it may end early. */
void sentry_tell_names(struct sentry *sentry, struct str names);

/* How many events of this user's processes, or of everyone's, there was no memory to follow. */
uint64_t sentry_missed(const struct sentry *sentry, int64_t uid);

/* describe.h - for the writer: the metadata events that introduce a process, track or site on its
 * first use, and the text that each of its later events repeats. One thread. */
#pragma once
#include "base/map.h"
#include "trace/event.h"

struct chrome_label {
	struct str text;   /* "cat":"db","name":"query" */
	struct str source; /* members of the event's "weft" object; mostly none */
	bool is_overhead;
};

/* A span that a flow can bind to. */
struct chrome_open_span {
	int64_t begin_ns, end_ns;
	bool is_overhead;
};

struct chrome_row {
	struct str place;	   /* ,"pid":1,"tid":2,"ts": */
	struct str overhead_place; /* the same on the overhead row, once it is needed */

	ARRAY(struct chrome_open_span) open;
	bool slice_ended;	    /* since the innermost open span began */
	const struct track *thread; /* of an async lane: whose pid and tid its events carry */
	uint64_t async_id;	    /* of a lane: the caller's, for the spans now on it */
	uint32_t instant_flows;	    /* still to come for the latest instant */
};

struct chrome_descriptions {
	struct buf *out;
	ARRAY(struct chrome_label) labels; /* by site */
	ARRAY(struct chrome_row *) rows;   /* by track */
	ARRAY(bool) processes;
	struct map names;  /* each label text that was used */
	uint32_t numbered; /* sites that share theirs with an earlier one */
	struct buf text, source;
	struct chrome_label passing; /* of a site with no index */
};

/* These append to `out`. */
void chrome_describe_overhead(struct buf *out);
struct chrome_row *chrome_describe_track(struct chrome_descriptions *all,
					 const struct track *track);
struct str chrome_overhead_place(struct chrome_descriptions *all, const struct track *track);
const struct chrome_label *chrome_describe_site(struct chrome_descriptions *all,
						const struct site *site,
						const struct chrome_row *row);
void chrome_descriptions_free(struct chrome_descriptions *all);

static inline int32_t chrome_pid(const struct track *track)
{
	return track->process ? track->process->pid : 0;
}

static inline struct chrome_row *chrome_row(struct chrome_descriptions *all,
					    const struct track *track)
{
	if (LIKELY(track->index < all->rows.len && all->rows.items[track->index]))
		return all->rows.items[track->index];
	return chrome_describe_track(all, track);
}

/* The label lasts until the next call. */
static inline const struct chrome_label *
chrome_label(struct chrome_descriptions *all, const struct site *site, const struct chrome_row *row)
{
	if (LIKELY(site->index < all->labels.len && all->labels.items[site->index].text.len))
		return &all->labels.items[site->index];
	return chrome_describe_site(all, site, row);
}

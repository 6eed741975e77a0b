/* process.c - `weft doctor --pid`: what the daemon knows of one process. */
#include <errno.h>
#include <signal.h>

#include "base/units.h"
#include "cli/common/offers.h"
#include "cli/doctor/doctor.h"
#include "trace/fields.h"

#define CATEGORIES_SHOWN 12

static void check_categories(struct doctor *doctor, pid_t pid, enum verdict if_off)
{
	struct offers offers = { .with_exited = true };
	struct buf list = { 0 };
	const char *named = NULL; /* a category that is off at every level is named once */
	size_t count = 0;

	offers_load(&offers);
	for (size_t i = 0; i < offers.list.len; i++) {
		const struct offer *offer = &offers.list.items[i];

		if (offer->pid != pid || offer_is_chosen(offer, doctor->status) ||
		    (named && !strcmp(named, offer->category)))
			continue;
		named = offer_passes_level(offer, doctor->status) ? offer->category : NULL;
		if (++count > CATEGORIES_SHOWN)
			continue;
		buf_printf(&list, "%s%.64s", list.len ? ", " : "", offer->category);
		if (!named)
			buf_printf(&list, " at level %s", fields_level_name(offer->level));
	}
	if (count)
		doctor_say(
			doctor, "categories", if_off,
			"these are off: %s%s (switch them on with 'weft start --categories LIST --level LEVEL')",
			buf_text(&list), count > CATEGORIES_SHOWN ? " and more" : "");
	offers_free(&offers);
	buf_free(&list);
}

static void check_counts(struct doctor *doctor, struct counts counts, bool alive)
{
	bool all_gone = counts.overwritten && !counts.kept;

	doctor_say(doctor, "process", VERDICT_OK, "it %s, and the buffer has %s of its events",
		   alive ? "is connected" : "has exited", units_count(counts.kept).text);
	if (all_gone)
		doctor_say(doctor, "buffer", VERDICT_PROBLEM,
			   "all its events were overwritten (raise the daemon's --buffer)");
	if (counts.lost)
		doctor_say(
			doctor, "loss", VERDICT_PROBLEM,
			"it dropped %s events, as the daemon was away or behind (record fewer categories)",
			units_count(counts.lost).text);
}

/* A process has a row for each of its pools and streams. Returns false if it has none. */
static bool check_rows(struct doctor *doctor, pid_t pid, bool exists)
{
	struct counts counts = { 0 };
	bool found = false;
	const cJSON *row;

	cJSON_ArrayForEach (row, json_get(doctor->status, "processes")) {
		const cJSON *events = json_get(row, "events");

		/* A dead row of a live pid is an earlier process, or an image that exec replaced.
		 */
		if (json_get_int(row, "pid", 0) != pid || (exists && !json_get_bool(row, "alive")))
			continue;
		found = true;
		counts_add(&counts, (struct counts){ json_get_int(events, "kept", 0),
						     json_get_int(events, "overwritten", 0),
						     json_get_int(events, "lost", 0) });
		if (json_get(row, "problem"))
			doctor_say(doctor, "quota", VERDICT_PROBLEM, "%s",
				   json_get_text(row, "problem", ""));
	}
	if (found) {
		check_counts(doctor, counts, exists);
		check_categories(doctor, pid, counts.kept ? VERDICT_NOTE : VERDICT_PROBLEM);
	}
	return found;
}

void doctor_check_process(struct doctor *doctor, pid_t pid)
{
	bool exists = kill(pid, 0) == 0 || errno != ESRCH;
	bool listed = check_rows(doctor, pid, exists);

	if (doctor_check_refusals(doctor, pid) || listed)
		return;
	if (exists)
		doctor_explain_absence(doctor, pid);
	else
		doctor_say(
			doctor, "process", VERDICT_PROBLEM,
			"there is no process %d, and the buffer has nothing of it (inside a container, "
			"give its pid on the host)",
			pid);
}

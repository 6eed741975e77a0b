/* process.c - `weft doctor --pid`: what the daemon knows of one process. */
#include <inttypes.h>
#include <signal.h>
#include <weft_filter.h>

#include "base/control.h"
#include "base/map.h"
#include "base/units.h"
#include "cli/doctor/doctor.h"
#include "trace/decode/snapshot_index.h"
#include "trace/fields.h"

#define CATEGORIES_SHOWN 12

static void list_those_off(const struct doctor *doctor, const struct names *names, struct map *seen,
			   struct buf *list)
{
	const char *filter = json_get_text(doctor->status, "categories", "");
	enum level lowest = LEVEL_INFO;

	fields_parse_level(str_from(json_get_text(doctor->status, "level", "")), &lowest);
	for (size_t i = 0; i < names->list.len; i++) {
		const struct name *name = &names->list.items[i];
		struct str category = name->site.category;
		bool too_low = name->site.level < lowest;

		if (name->entry.kind >= WIRE_KIND_TRIGGER ||
		    str_equal(category, STR(WIRE_OWN_CATEGORY)) ||
		    map_get(seen, str_hash(category, 0), too_low) ||
		    (!too_low && filter_allows(filter, category.text, category.len)))
			continue;
		map_put(seen, str_hash(category, 0), too_low, list);
		if (seen->len <= CATEGORIES_SHOWN)
			buf_printf(list, "%s%.*s%s%s", list->len ? ", " : "",
				   (int)MIN(category.len, 64), category.len ? category.text : "",
				   too_low ? " at level " : "",
				   too_low ? fields_level_name(name->site.level) : "");
	}
}

static void check_categories(struct doctor *doctor, pid_t pid, enum verdict if_off)
{
	cJSON *request = control_request("snapshot");
	struct snapshot_index index = { 0 };
	struct map seen = { 0 };
	struct buf list = { 0 };
	int fd;

	json_add_wide(request, "since_ns", TIME_LIMIT); /* only the names are wanted */
	if (control_call(doctor->control_fd, request, NULL, &fd))
		return;
	snapshot_index_read(&index, fd, NULL);
	for (size_t i = 0; i < index.processes.len; i++) {
		struct names names = { 0 };

		if (index.processes.items[i].head.pid == pid &&
		    snapshot_read_names(fd, &index.processes.items[i], &names) == 0)
			list_those_off(doctor, &names, &seen, &list);
		names_free(&names);
	}
	if (seen.len)
		doctor_say(
			doctor, "categories", if_off,
			"these are off: %s%s (switch them on with 'weft start --categories LIST --level LEVEL')",
			buf_text(&list), seen.len > CATEGORIES_SHOWN ? " and more" : "");
	snapshot_index_free(&index);
	map_free(&seen);
	buf_free(&list);
	close(fd);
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

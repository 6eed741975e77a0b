#include "server/choice.h"

#include <weft_filter.h>

#include "source/proc.h"

#define ANCESTORS_MAX 256
#define REMEMBERED_MAX 65536

struct choice {
	cJSON *names, *units;
	bool by_pid;
	struct map family; /* the pids that were given, and those found to descend from them */
	struct map given;
	struct map strangers; /* sources whose ancestry has been looked at */
};

struct choice *choice_new(const cJSON *request)
{
	struct choice *choice = MEM_NEW(struct choice);
	const cJSON *pid;

	choice->names = cJSON_Duplicate(json_get(request, "processes"), true);
	choice->units = cJSON_Duplicate(json_get(request, "units"), true);
	cJSON_ArrayForEach (pid, json_get(request, "pids")) {
		choice->by_pid = true;
		if (pid->valueint > 0)
			map_put(&choice->given, pid->valueint, 0, choice);
	}
	return choice;
}

static void forget_family(struct choice *choice)
{
	map_for_each (entry, &choice->family)
		free(entry->value);
	map_free(&choice->family);
}

void choice_free(struct choice *choice)
{
	cJSON_Delete(choice->names);
	cJSON_Delete(choice->units);
	forget_family(choice);
	map_free(&choice->given);
	map_free(&choice->strangers);
	free(choice);
}

/* A pid that was one of the family still is, unless another process has it now. */
static bool is_known(const struct choice *choice, const struct stored_process *process)
{
	const uint64_t *start_ticks = map_get(&choice->family, process->pid, 0);

	return map_get(&choice->given, process->pid, 0) ||
	       (start_ticks && (!process->start_ticks || process->start_ticks == *start_ticks));
}

static void remember(struct choice *choice, const struct stored_process *process)
{
	if (choice->family.len >= REMEMBERED_MAX)
		forget_family(choice);
	free(map_remove(&choice->family, process->pid, 0));
	map_put(&choice->family, process->pid, 0,
		mem_copy(&process->start_ticks, sizeof(process->start_ticks)));
}

/* Those in between are remembered, since they may be gone when their next child is looked at. */
static bool descends(struct choice *choice, const struct stored_process *process)
{
	ARRAY(struct stored_process) line = { 0 };
	struct stored_process at = *process;
	bool found;

	while (!(found = is_known(choice, &at)) && at.parent_pid > 0 && line.len < ANCESTORS_MAX) {
		ARRAY_PUSH(line, at);
		at = (struct stored_process){ .pid = at.parent_pid };
		proc_describe(&at);
	}
	while (found && line.len)
		remember(choice, &line.items[--line.len]);
	free(line.items);
	return found;
}

static bool matches(const cJSON *patterns, struct str text)
{
	const cJSON *pattern;

	cJSON_ArrayForEach (pattern, patterns)
		if (cJSON_IsString(pattern) &&
		    filter_glob(pattern->valuestring, strlen(pattern->valuestring), text.text,
				text.len))
			return true;
	return false;
}

/* Any level of the path will do, so a slice has its services, and a service its own subgroups. */
static bool is_in_unit(const struct choice *choice, const struct stored_process *process)
{
	struct stored_process told = *process;
	const struct str suffix = STR(".service");

	/* One that was gone before the daemon could look is taken to be where its parent is. */
	if (!told.start_ticks) {
		told = (struct stored_process){ .pid = process->parent_pid };
		proc_describe(&told);
	}
	told.cgroup[sizeof(told.cgroup) - 1] = '\0';
	for (char *rest = told.cgroup, *level; (level = strsep(&rest, "/"));) {
		struct str name = str_from(level);
		size_t stem = name.len - MIN(name.len, suffix.len);

		if (name.len && (matches(choice->units, name) ||
				 (!strcmp(level + stem, suffix.text) &&
				  matches(choice->units, (struct str){ level, stem }))))
			return true;
	}
	return false;
}

/* Only the name can change. */
bool choice_has(struct choice *choice, const struct source *source)
{
	const struct stored_process *process = source->process;
	uint64_t id = source->names.head->source;

	if (!(choice->by_pid || choice->names || choice->units) ||
	    matches(choice->names, STORED_LABEL(process->name)))
		return true;
	if (map_get(&choice->strangers, id, 0))
		return false;
	if ((choice->by_pid && descends(choice, process)) ||
	    (choice->units && is_in_unit(choice, process)))
		return true;
	if (choice->strangers.len >= REMEMBERED_MAX)
		map_clear(&choice->strangers);
	map_put(&choice->strangers, id, 0, choice);
	return false;
}

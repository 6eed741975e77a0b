#include "format/chrome/places.h"

#include <math.h>

#include "base/json.h"
#include "format/chrome/print.h"
#include "trace/fields.h"

enum {
	UNKNOWN_BYTES_MAX = 1 << 20,
	UNKNOWN_ROW_BYTES = 128,
};

struct str chrome_arg_text(struct str args, struct str key)
{
	struct arg arg;

	return args.len && args_find(args, key, &arg) && arg.type == ARG_TEXT ? arg.text
									      : (struct str){ 0 };
}

int64_t chrome_arg_int(struct str args, struct str key, int64_t fallback)
{
	struct arg arg;

	if (!args.len || !args_find(args, key, &arg))
		return fallback;
	if (arg.type == ARG_TEXT)
		chrome_parse_number(arg.text, &arg);
	if (arg.type == ARG_REAL && fabs(arg.real) < 0x1p63)
		return (int64_t)arg.real;
	return arg.type == ARG_INT || arg.type == ARG_BOOL ? arg.integer : fallback;
}

static int32_t arg_id(struct str args, struct str key, int32_t fallback)
{
	int64_t id = chrome_arg_int(args, key, -1);

	return id >= 0 && id <= INT32_MAX ? (int32_t)id : fallback;
}

static bool is_named(const struct chrome_id *id)
{
	return id->given && !id->is_number;
}

/* An event on weft's overhead row says which process it was moved from. */
static struct chrome_id true_pid(const struct chrome_fields *fields)
{
	int32_t owner = UNLIKELY(fields->weft.len) ? arg_id(fields->weft, STR("pid"), -1) : -1;

	return owner < 0 ? fields->pid : (struct chrome_id){ true, true, owner };
}

struct process *chrome_find_process(struct chrome_places *places,
				    const struct chrome_fields *fields)
{
	struct chrome_id pid = true_pid(fields);

	return is_named(&pid) ? input_device(places->input, NULL, pid.text)
			      : input_process(places->input, pid.number);
}

static uint64_t key_of(const struct chrome_id *id)
{
	return is_named(id) ? str_hash(id->text, 0) | UINT64_C(1) << 63 : (uint64_t)id->number;
}

struct track *chrome_find_thread(struct chrome_places *places, const struct chrome_fields *fields)
{
	struct chrome_id pid = true_pid(fields);
	const struct chrome_id *tid = fields->tid.given ? &fields->tid : &pid;
	uint64_t a = key_of(&pid), b = key_of(tid);
	struct track *track = map_get(&places->threads, a, b);

	if (LIKELY(track))
		return track;

	struct process *process = chrome_find_process(places, fields);
	track = is_named(tid) ? input_track(places->input, TRACK_VIRTUAL, process, NULL, tid->text)
			      : process_thread(process, tid->number);
	map_put(&places->threads, a, b, track);
	return track;
}

static bool read_source(struct str args, struct site *site)
{
	if (fields_parse_level(chrome_arg_text(args, STR("level")), &site->level) < 0)
		return false;
	site->file = chrome_arg_text(args, STR("file"));
	site->line = (uint32_t)chrome_arg_int(args, STR("line"), 0);
	return true;
}

static const struct site *find_declared(const struct chrome_places *places, const struct site *like,
					uint64_t number)
{
	return map_get(&places->declared, str_hash(like->category, number),
		       str_hash(like->name, 0));
}

const struct site *chrome_find_site(struct chrome_places *places,
				    const struct chrome_fields *fields, struct str name,
				    struct site *room)
{
	*room = (struct site){ .level = LEVEL_INFO, .category = fields->category, .name = name };

	const struct site *site = NULL;
	if (places->declared.len)
		site = find_declared(places, room, chrome_arg_int(fields->weft, STR("site"), 0));
	if (fields->weft.len && read_source(fields->weft, room))
		site = NULL;
	return site ? site : trace_site(places->input->trace, room);
}

static bool declare_site(struct chrome_places *places, struct str args)
{
	struct site like = { .category = chrome_arg_text(args, STR("cat")),
			     .name = chrome_arg_text(args, STR("name")) };

	if (!read_source(args, &like))
		return false;

	const struct site *site = trace_site(places->input->trace, &like);
	if (site->index)
		map_put(&places->declared,
			str_hash(site->category, chrome_arg_int(args, STR("site"), 0)),
			str_hash(site->name, 0), (void *)site);
	return site->index;
}

/* Some tracers repeat their metadata all the time, so an equal name is not kept again. */
static void set_text(struct chrome_places *places, struct str *target, struct str args,
		     struct str key)
{
	struct buf text = { 0 };
	struct arg arg;

	if (!args_find(args, key, &arg))
		return;
	args_format_value(&text, &arg);
	if (!str_equal(*target, buf_str(&text)))
		*target = trace_keep(places->input->trace, buf_str(&text));
	buf_free(&text);
}

static bool read_order(struct str args, int32_t *sort_index)
{
	int64_t index = chrome_arg_int(args, STR("sort_index"), INT64_MIN);

	*sort_index = index == INT64_MIN ? 0 : (int32_t)MAX(INT32_MIN, MIN(index, INT32_MAX));
	return index != INT64_MIN;
}

static void restore_process(struct chrome_places *places, struct process *process, struct str args)
{
	int32_t owner = arg_id(args, STR("owner"), -1);

	process->real_pid = arg_id(args, STR("real_pid"), process->real_pid);
	process->inner_pid = arg_id(args, STR("inner_pid"), 0);
	process->parent_pid = arg_id(args, STR("parent_pid"), 0);
	process->is_device = chrome_arg_int(args, STR("device"), false);
	if (owner >= 0 && input_process(places->input, owner) != process)
		process->owner = input_process(places->input, owner);
	set_text(places, &process->cgroup, args, STR("cgroup"));
}

/* The track is made as a thread so that it keeps the number that it has in the file. */
static void restore_track(struct track *track, struct str args)
{
	struct str kind = chrome_arg_text(args, STR("kind"));
	int32_t parent_tid = arg_id(args, STR("parent"), -1);

	track->real_tid = arg_id(args, STR("real_tid"), track->real_tid);
	if (str_equal(kind, STR("steps")))
		track->kind = TRACK_STEPS;
	if (!str_equal(kind, STR("virtual")))
		return;
	track->kind = TRACK_VIRTUAL;
	if (parent_tid < 0)
		return;

	/* A parent is always described first, which also rules out a loop. */
	struct track *parent = process_thread(track->process, parent_tid);
	if (parent->index < track->index) {
		track->parent = parent;
		track->lane = arg_id(args, STR("lane"), 0);
	}
}

static bool apply_to_process(struct chrome_places *places, const struct chrome_fields *fields)
{
	struct process *process = chrome_find_process(places, fields);

	if (str_equal(fields->name, STR("process_name")))
		set_text(places, &process->name, fields->args, STR("name"));
	else if (str_equal(fields->name, STR("process_labels")))
		set_text(places, &process->label, fields->args, STR("labels"));
	else if (str_equal(fields->name, STR("process_sort_index")))
		process->has_sort_index = read_order(fields->args, &process->sort_index);
	else if (str_equal(fields->name, STR("weft_process")))
		restore_process(places, process, fields->args);
	else
		return false;
	return true;
}

static bool apply_to_thread(struct chrome_places *places, const struct chrome_fields *fields)
{
	struct track *track = chrome_find_thread(places, fields);

	if (str_equal(fields->name, STR("thread_name")))
		set_text(places, &track->name, fields->args, STR("name"));
	else if (str_equal(fields->name, STR("thread_sort_index")))
		track->has_sort_index = read_order(fields->args, &track->sort_index);
	else if (str_equal(fields->name, STR("weft_track")))
		restore_track(track, fields->args);
	else
		return false;
	return true;
}

static bool keep_unknown(struct chrome_places *places, const struct chrome_fields *fields)
{
	struct str args = fields->args;
	struct buf json = { 0 };
	struct arg arg;

	places->unknown_bytes += UNKNOWN_ROW_BYTES + fields->name.len + args.len;
	if (places->unknown_bytes > UNKNOWN_BYTES_MAX)
		return false;
	CHROME_ADD(&json, "{");
	while (args_next(&args, &arg)) {
		chrome_add_key(&json, arg.key);
		chrome_add_value(&json, &arg);
	}
	CHROME_ADD(&json, "}");
	if (!places->unknown)
		places->unknown = cJSON_CreateArray();

	cJSON *row = json_add_row(places->unknown);
	json_add_str(row, "name", fields->name);
	json_add_int(row, "pid", fields->pid.number);
	cJSON_AddRawToObject(row, "args", buf_text(&json));
	buf_free(&json);
	return true;
}

bool chrome_apply_metadata(struct chrome_places *places, const struct chrome_fields *fields)
{
	struct str name = fields->name;

	if (str_equal(name, STR("weft_site")))
		return declare_site(places, fields->args);
	if ((str_starts(name, STR("process_")) || str_equal(name, STR("weft_process"))) &&
	    apply_to_process(places, fields))
		return true;
	if ((str_starts(name, STR("thread_")) || str_equal(name, STR("weft_track"))) &&
	    apply_to_thread(places, fields))
		return true;
	return keep_unknown(places, fields);
}

cJSON *chrome_take_unknown_metadata(struct chrome_places *places)
{
	cJSON *unknown = places->unknown;

	places->unknown = NULL;
	return unknown;
}

void chrome_places_free(struct chrome_places *places)
{
	map_free(&places->threads);
	map_free(&places->declared);
	cJSON_Delete(places->unknown);
}

#include "cli/common/answer.h"

#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#define EXACT_IN_DOUBLE (INT64_C(1) << 53)

int answer_status(int r)
{
	if (r >= 0)
		return EXIT_DONE;
	log_error("cannot analyse the trace: %s (scratch files go to $TMPDIR, else /var/tmp)",
		  strerror(-r));
	return EXIT_FAILED;
}

/* A name and its id, unless the name has the id in it already, as PyTorch's threads do. */
static void add_named(struct buf *out, struct str name, struct str fallback, int32_t id)
{
	char digits[16];
	int len = snprintf(digits, sizeof(digits), " %d ", id);

	name = name.len ? name : fallback;
	buf_add(out, name.text, name.len);
	if (!memmem(name.text, name.len, digits, len))
		buf_add(out, digits, len - 1);
}

static struct buf place_of(const struct track *track)
{
	const struct process *process = track->process;
	struct buf out = { 0 };

	if (!process)
		buf_printf(&out, "host");
	else if (process->is_device)
		buf_add(&out, process->name.text, process->name.len);
	else
		add_named(&out, process->name, STR("pid"), process->real_pid);

	if (track->kind == TRACK_THREAD && !(process && track->real_tid == process->real_pid)) {
		buf_add(&out, ", ", 2);
		add_named(&out, track->name, STR("thread"), track->real_tid);
	} else if (track->kind == TRACK_VIRTUAL && track->name.len) {
		buf_add(&out, ", ", 2);
		buf_add(&out, track->name.text, track->name.len);
	}
	return out;
}

void answer_print_place(const struct track *track)
{
	struct buf place = place_of(track);

	fputs(TEXT_SAFE(buf_str(&place)), stdout);
	buf_free(&place);
}

void answer_add_place(cJSON *object, const struct track *track)
{
	struct buf place = place_of(track);

	json_add_str(object, "process", track->process ? track->process->name : STR("host"));
	json_add_int(object, "pid", track->process ? track->process->real_pid : 0);
	json_add_str(object, "thread", track->name);
	json_add_int(object, "tid", track->kind == TRACK_THREAD ? track->real_tid : 0);
	json_add_str(object, "where", buf_str(&place));
	buf_free(&place);
}

void answer_end_line(struct str args)
{
	struct buf text = { 0 };

	args_format(&text, args);
	printf("%s%s\n", text.len ? ": " : "", TEXT_SAFE(buf_str(&text)));
	buf_free(&text);
}

void answer_print_instance(const struct span_instance *instance, const struct replay *replay)
{
	fputs("in ", stdout);
	answer_print_place(instance->track);
	printf(" at %s%s", units_duration(instance->start_ns - replay->origin_ns).text,
	       instance->cut_short ? ", unfinished" : "");
	answer_end_line(buf_str(&instance->args));
}

/* NULL for a value that JSON cannot hold exactly, which then goes as text. */
static cJSON *plain_value(const struct arg *arg)
{
	char digits[24];

	if (arg->type == ARG_BOOL)
		return cJSON_CreateBool(arg->bits != 0);
	if (arg->type == ARG_REAL && isfinite(arg->real))
		return cJSON_CreateNumber(arg->real);
	if (arg->type == ARG_JSON)
		return cJSON_ParseWithLength(arg->text.text, arg->text.len);
	if ((arg->type == ARG_UINT && arg->bits <= EXACT_IN_DOUBLE) ||
	    (arg->type == ARG_INT && arg->integer >= -EXACT_IN_DOUBLE &&
	     arg->integer <= EXACT_IN_DOUBLE)) {
		snprintf(digits, sizeof(digits), "%" PRId64, arg->integer);
		return cJSON_CreateRaw(digits);
	}
	return NULL;
}

void answer_add_args(cJSON *object, struct str args)
{
	struct buf text = { 0 };
	struct arg arg;

	while (args_next(&args, &arg)) {
		cJSON *value = plain_value(&arg);

		if (!value) {
			text.len = 0;
			args_format_value(&text, &arg);
			value = json_new_str(buf_str(&text));
		}
		text.len = 0;
		text_add_utf8(&text, arg.key);
		cJSON_DeleteItemFromObjectCaseSensitive(object, buf_text(&text));
		cJSON_AddItemToObject(object, buf_text(&text), value);
	}
	buf_free(&text);
}

cJSON *answer_instance(const struct span_instance *instance, const struct replay *replay)
{
	cJSON *object = cJSON_CreateObject();

	json_add_str(object, "name", buf_str(&instance->name));
	json_add_int(object, "dur_ns", instance->dur_ns);
	json_add_wide(object, "ts_ns", instance->start_ns);
	json_add_int(object, "at_ns", instance->start_ns - replay->origin_ns);
	cJSON_AddBoolToObject(object, "finished", !instance->cut_short);
	answer_add_place(object, instance->track);
	answer_add_args(cJSON_AddObjectToObject(object, "args"), buf_str(&instance->args));
	return object;
}

static void write_text(FILE *out, const char *text)
{
	for (const char *at = text; *at;) {
		size_t len = strcspn(at, "<");

		at += fwrite(at, 1, len, out) == len ? len : strlen(at);
		if (*at) {
			fputs("\\u003c", out);
			at++;
		}
	}
}

static void write_value(FILE *out, cJSON *value)
{
	char *text = cJSON_PrintUnformatted(value);

	write_text(out, text ? text : "null");
	cJSON_free(text);
	cJSON_Delete(value);
}

static void close_list(struct answer_json *json)
{
	if (json->in_list)
		fputs(json->has_row ? "\n ]" : "]", json->out);
	json->in_list = json->has_row = false;
}

static void write_key(struct answer_json *json, const char *key)
{
	close_list(json);
	fprintf(json->out, "%c\n \"%s\": ", json->has_member ? ',' : '{', key);
	json->has_member = true;
}

void answer_json_member(struct answer_json *json, const char *key, cJSON *value)
{
	write_key(json, key);
	write_value(json->out, value);
}

void answer_json_list(struct answer_json *json, const char *key)
{
	write_key(json, key);
	fputc('[', json->out);
	json->in_list = true;
}

static void start_row(struct answer_json *json)
{
	fputs(json->has_row ? ",\n  " : "\n  ", json->out);
	json->has_row = true;
}

void answer_json_row(struct answer_json *json, cJSON *row)
{
	start_row(json);
	write_value(json->out, row);
}

void answer_json_text_row(struct answer_json *json, const char *row)
{
	start_row(json);
	write_text(json->out, row);
}

void answer_json_end(struct answer_json *json)
{
	close_list(json);
	fputs("\n}\n", json->out);
}

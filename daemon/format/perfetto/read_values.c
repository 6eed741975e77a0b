/* read_values.c - annotations as arguments, and metadata. */
#include <math.h>

#include "base/json.h"
#include "format/json_text.h"
#include "format/perfetto/decoder.h"

#define NESTING_MAX 64
#define NESTED_DICTIONARY 1
#define NESTED_ARRAY 2

/* Returns true if the annotation is a dictionary or an array, which `arg` cannot hold. */
static bool read_scalar(const struct read_sequence *sequence, struct str annotation,
			struct arg *arg, uint64_t *name_iid)
{
	bool compound = false;

	*arg = (struct arg){ .type = ARG_JSON, .text = STR("null") };
	pb_for_each (field, annotation) {
		switch (field.tag) {
		case NOTE_NAME_IID:
			*name_iid = field.value;
			arg->key = sequence_lookup(sequence, INTERNED_NOTE_NAME, field.value);
			continue;
		case NOTE_NAME:
			arg->key = pb_str(&field);
			continue;
		case NOTE_BOOL:
			arg->type = ARG_BOOL;
			field.value = field.value != 0;
			break;
		case NOTE_UINT:
			arg->type = ARG_UINT;
			break;
		case NOTE_INT:
			arg->type = ARG_INT;
			break;
		case NOTE_REAL:
			arg->type = ARG_REAL;
			break;
		case NOTE_POINTER:
			arg->type = ARG_POINTER;
			break;
		case NOTE_TEXT:
		case NOTE_JSON:
			arg->text = pb_str(&field);
			arg->type = field.tag == NOTE_JSON && json_text_is_valid(arg->text)
					    ? ARG_JSON
					    : ARG_TEXT;
			break;
		case NOTE_TEXT_IID:
			arg->type = ARG_TEXT;
			arg->text = sequence_lookup(sequence, INTERNED_NOTE_TEXT, field.value);
			break;
		default:
			compound |= field.tag == NOTE_ENTRY || field.tag == NOTE_ITEM ||
				    field.tag == NOTE_NESTED;
			continue;
		}
		arg->bits = field.value;
	}
	return compound;
}

static cJSON *scalar_to_json(const struct arg *arg)
{
	struct buf text = { 0 };

	args_format_value(&text, arg);

	bool quoted = arg->type == ARG_TEXT || arg->type == ARG_POINTER ||
		      (arg->type == ARG_REAL && !isfinite(arg->real));
	cJSON *json = quoted ? json_new_str(buf_str(&text)) : cJSON_CreateRaw(buf_text(&text));
	buf_free(&text);
	return json;
}

static void add_member(cJSON *object, struct str key, cJSON *value)
{
	cJSON *name = json_new_str(key);

	cJSON_AddItemToObject(object, name->valuestring, value);
	cJSON_Delete(name);
}

static struct arg nested_scalar(struct str nested)
{
	struct arg arg = { .type = ARG_JSON, .text = STR("null") };

	pb_for_each (field, nested) {
		if (field.tag == NESTED_TEXT)
			arg = (struct arg){ .type = ARG_TEXT, .text = pb_str(&field) };
		else if (field.tag == NESTED_BOOL)
			arg = (struct arg){ .type = ARG_BOOL, .bits = field.value != 0 };
		else if (field.tag == NESTED_INT || field.tag == NESTED_REAL)
			arg = (struct arg){ .type = field.tag == NESTED_INT ? ARG_INT : ARG_REAL,
					    .bits = field.value };
	}
	return arg;
}

/* The older form, whose keys and values are two lists. */
static cJSON *nested_to_json(struct decoder *decoder, struct str nested, int depth)
{
	uint64_t type = pb_get(nested, NESTED_TYPE);
	struct pb keys = pb_over(nested);
	struct pb_field key;

	if (depth == NESTING_MAX) {
		decoder_malformed(decoder);
		return cJSON_CreateNull();
	}
	if (type != NESTED_DICTIONARY && type != NESTED_ARRAY) {
		struct arg arg = nested_scalar(nested);

		return scalar_to_json(&arg);
	}

	cJSON *json = type == NESTED_ARRAY ? cJSON_CreateArray() : cJSON_CreateObject();
	pb_for_each (field, nested) {
		if (type == NESTED_ARRAY && field.tag == NESTED_ITEM)
			cJSON_AddItemToArray(json,
					     nested_to_json(decoder, pb_str(&field), depth + 1));
		else if (type == NESTED_DICTIONARY && field.tag == NESTED_VALUE &&
			 pb_next_tagged(&keys, NESTED_KEY, &key))
			add_member(json, pb_str(&key),
				   nested_to_json(decoder, pb_str(&field), depth + 1));
	}
	return json;
}

static cJSON *compound_to_json(struct decoder *decoder, const struct read_sequence *sequence,
			       struct str annotation, int depth)
{
	if (depth == NESTING_MAX || pb_find(annotation, NOTE_NESTED).tag)
		return nested_to_json(decoder, pb_get_str(annotation, NOTE_NESTED), depth);

	bool is_array = pb_find(annotation, NOTE_ITEM).tag;
	cJSON *json = is_array ? cJSON_CreateArray() : cJSON_CreateObject();
	pb_for_each (field, annotation) {
		struct arg arg;
		uint64_t name_iid;

		if (field.tag != (is_array ? NOTE_ITEM : NOTE_ENTRY))
			continue;

		cJSON *item =
			read_scalar(sequence, pb_str(&field), &arg, &name_iid)
				? compound_to_json(decoder, sequence, pb_str(&field), depth + 1)
				: scalar_to_json(&arg);
		if (is_array)
			cJSON_AddItemToArray(json, item);
		else
			add_member(json, arg.key, item);
	}
	return json;
}

void decoder_annotation(struct decoder *decoder, const struct read_sequence *sequence,
			struct str annotation)
{
	uint64_t name_iid = 0;
	char *text = NULL;
	struct arg arg;

	if (read_scalar(sequence, annotation, &arg, &name_iid)) {
		cJSON *json = compound_to_json(decoder, sequence, annotation, 0);

		text = cJSON_PrintUnformatted(json);
		arg = (struct arg){ .key = arg.key, .type = ARG_JSON, .text = str_from(text) };
		cJSON_Delete(json);
	}
	if (!decoder->ours || name_iid != LEVEL_NOTE_IID)
		args_add(&decoder->args, &arg);
	if (text)
		cJSON_free(text);
}

/* Kept as text if cJSON would change it, as it does integers past 2^53. */
static cJSON *parse_exactly(struct str text)
{
	if (!json_text_is_valid(text))
		return json_new_str(text);

	char *copy = mem_copy(text.text, text.len);
	cJSON *json = cJSON_Parse(copy);
	char *printed = json ? cJSON_PrintUnformatted(json) : NULL;
	if (!printed || strcmp(printed, copy) != 0) {
		cJSON_Delete(json);
		json = cJSON_CreateRaw(copy);
	}
	cJSON_free(printed);
	free(copy);
	return json;
}

static cJSON *metadata_value(struct str entry)
{
	pb_for_each (field, entry) {
		if (field.tag == META_TEXT)
			return json_new_str(pb_str(&field));
		if (field.tag == META_JSON)
			return parse_exactly(pb_str(&field));
		if (field.tag == META_BOOL)
			return cJSON_CreateBool(field.value != 0);
		if (field.tag == META_INT)
			return scalar_to_json(
				&(struct arg){ .type = ARG_INT, .bits = field.value });
	}
	return cJSON_CreateNull();
}

static void restore_summary(struct decoder *decoder, struct str text, int64_t end_ns)
{
	cJSON *summary = cJSON_ParseWithLength(text.text, text.len);

	if (summary)
		input_restore_summary(decoder->input, summary);
	cJSON_Delete(summary);
	decoder->input->has_end = decoder->whole = true;
	decoder->input->end_ns = end_ns;
}

void decoder_metadata(struct decoder *decoder, const struct packet *packet, struct str bundle)
{
	struct pb_field end = pb_find(packet->extra, EXTRA_END_NS);
	uint64_t left = end.tag ? pb_get(packet->extra, EXTRA_METADATA) : UINT64_MAX;

	pb_for_each (field, bundle) {
		if (field.tag != CHROME_METADATA)
			decoder->skipped[SKIPPED_PACKET]++;
		else if (left) {
			add_member(decoder->metadata, pb_get_str(pb_str(&field), META_NAME),
				   metadata_value(pb_str(&field)));
			left--;
		}
	}
	if (end.tag)
		restore_summary(decoder, pb_get_str(pb_get_str(bundle, CHROME_METADATA), META_JSON),
				(int64_t)end.value);
}

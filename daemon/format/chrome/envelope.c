#include "format/chrome/envelope.h"

#include "base/file.h"
#include "base/json.h"
#include "base/units.h"
#include "format/chrome/dialect.h"
#include "format/chrome/print.h"

/* Viewers read `ts` as a double, which keeps every nanosecond only this far. */
#define EXACT_NS (INT64_C(1) << 51)
#define WEEK_NS (NS_PER_S * 7 * 86400)
#define RANKS "distributedInfo"

/* Kineto's keys, for a trace whose metadata lacks them. */
static const char *const defaults[][2] = {
	{ "schemaVersion", "1" },
	{ "deviceProperties", "[]" },
	{ "displayTimeUnit", "\"ms\"" },
};

static bool is_reserved(const char *key)
{
	static const char *const keys[] = { CHROME_EVENTS, CHROME_KERNEL_TEXT, CHROME_BASE,
					    CHROME_ORIGIN, CHROME_SUMMARY,     "ph" };

	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		if (!strcmp(key, keys[i]))
			return true;
	}
	return false;
}

static void add_member(struct buf *out, const char *key, const cJSON *value)
{
	char *text = cJSON_PrintUnformatted(value);

	chrome_add_key(out, str_from(key));
	chrome_add_json(out, str_from(text ? text : "null"));
	cJSON_free(text);
}

static bool derives_ranks(const cJSON *metadata)
{
	return !json_get(metadata, RANKS) && json_get_int(metadata, "rank", -1) >= 0;
}

/* Holistic Trace Analysis searches the text for the first `"rank":` that a blank follows. */
static bool add_ranks(struct buf *out, const cJSON *metadata)
{
	bool derived = derives_ranks(metadata);
	const cJSON *info = derived ? metadata : json_get(metadata, RANKS), *member;
	int64_t rank = json_get_int(info, "rank", -1);

	if (rank < 0)
		return false;
	chrome_add_key(out, STR(RANKS));
	CHROME_ADD(out, "{\"rank\": ");
	chrome_add_int(out, rank);
	cJSON_ArrayForEach (member, info) {
		if (derived ? !strcmp(member->string, "backend") ||
				      !strcmp(member->string, "world_size")
			    : strcmp(member->string, "rank") != 0)
			add_member(out, member->string, member);
	}
	CHROME_ADD(out, "}");
	return true;
}

static int64_t choose_origin(const struct replay *replay, bool has_rank)
{
	if (!replay->has_wall_clock)
		return replay->end_ns < EXACT_NS ? 0 : replay->start_ns;

	/* Tools that compare ranks ignore the base, so the ranks of a job have to agree on it. */
	int64_t unix_ns = replay->start_ns + replay->wall_offset_ns;
	return replay->start_ns - (has_rank && unix_ns > 0 ? unix_ns % WEEK_NS : 0);
}

void chrome_envelope_open(struct chrome_envelope *envelope, struct writer *writer,
			  const struct replay *replay)
{
	const cJSON *metadata = replay->trace->metadata, *member;
	struct buf *out = &writer->buf;

	CHROME_ADD(out, "{");
	for (size_t i = 0; i < COUNT_OF(defaults); i++) {
		if (!json_get(metadata, defaults[i][0])) {
			chrome_add_key(out, str_from(defaults[i][0]));
			chrome_add_json(out, str_from(defaults[i][1]));
		}
	}

	bool has_rank = add_ranks(out, metadata);
	cJSON_ArrayForEach (member, metadata) {
		if (!is_reserved(member->string) && !(has_rank && !strcmp(member->string, RANKS)))
			add_member(out, member->string, member);
	}

	envelope->origin_ns = choose_origin(replay, has_rank);
	if (replay->has_wall_clock) {
		chrome_add_key(out, STR(CHROME_BASE));
		chrome_add_int(out, envelope->origin_ns + replay->wall_offset_ns);
	}
	chrome_add_key(out, STR(CHROME_ORIGIN));
	chrome_add_int(out, envelope->origin_ns);
	CHROME_ADD(out, ",\"" CHROME_EVENTS "\":[\n");
}

int chrome_envelope_add_kernel(struct chrome_envelope *envelope, struct str lines)
{
	struct buf *text = &envelope->kernel_text;

	chrome_add_escaped(text, lines);
	if (text->len < WRITER_FLUSH_BYTES)
		return 0;
	if (!envelope->has_spool) {
		envelope->spool_fd = file_scratch(file_scratch_dir());
		if (envelope->spool_fd < 0)
			return envelope->spool_fd;
		envelope->has_spool = true;
	}

	int r = file_write(envelope->spool_fd, text->data, text->len);
	envelope->spooled += (off_t)text->len;
	text->len = 0;
	return r;
}

static int write_kernel_text(const struct chrome_envelope *envelope, struct writer *writer)
{
	struct buf *out = &writer->buf;

	if (!envelope->spooled && !envelope->kernel_text.len)
		return 0;
	CHROME_ADD(out, ",\n\"" CHROME_KERNEL_TEXT "\":\"");
	for (off_t done = 0; done < envelope->spooled && !writer_done(writer);) {
		size_t size = MIN(WRITER_FLUSH_BYTES, (size_t)(envelope->spooled - done));

		int r = file_read_at(envelope->spool_fd, buf_reserve(out, size), size, done);
		if (r < 0)
			return r;
		out->len += size;
		done += (off_t)size;
	}
	buf_add(out, envelope->kernel_text.data, envelope->kernel_text.len);
	CHROME_ADD(out, "\"");
	return 0;
}

/* Tells a reader which keys were not metadata, and which metadata could not be a key. */
static void add_key_lists(cJSON *summary, const cJSON *metadata)
{
	cJSON *derived = cJSON_AddArrayToObject(summary, "derived_keys");
	cJSON *displaced = cJSON_AddObjectToObject(summary, "displaced_keys");
	const cJSON *member;

	for (size_t i = 0; i < COUNT_OF(defaults); i++) {
		if (!json_get(metadata, defaults[i][0]))
			cJSON_AddItemToArray(derived, cJSON_CreateString(defaults[i][0]));
	}
	if (derives_ranks(metadata))
		cJSON_AddItemToArray(derived, cJSON_CreateString(RANKS));
	if (!json_get(metadata, "traceName"))
		cJSON_AddItemToArray(derived, cJSON_CreateString("traceName"));
	cJSON_ArrayForEach (member, metadata) {
		if (is_reserved(member->string))
			cJSON_AddItemToObject(displaced, member->string,
					      cJSON_Duplicate(member, true));
	}
}

int chrome_envelope_close(struct chrome_envelope *envelope, struct writer *writer,
			  const struct replay *replay)
{
	struct buf *out = &writer->buf;

	CHROME_ADD(out, "{\"ph\":\"i\",\"s\":\"g\",\"name\":\"" CHROME_WINDOW_END
			"\",\"pid\":\"\",\"tid\":\"\",\"ts\":");
	chrome_add_time(out, MAX(replay->end_ns - envelope->origin_ns, 0));
	CHROME_ADD(out, "}\n]");

	int r = write_kernel_text(envelope, writer);
	if (r < 0)
		return r;
	/* The file's own name only: its folder is nothing that a recipient should learn. */
	if (!json_get(replay->trace->metadata, "traceName")) {
		chrome_add_key(out, STR("traceName"));
		chrome_add_string(out, str_from(writer->name ? basename(writer->name) : ""));
	}

	cJSON *summary = replay_summary(replay);
	add_key_lists(summary, replay->trace->metadata);
	add_member(out, CHROME_SUMMARY, summary);
	cJSON_Delete(summary);
	CHROME_ADD(out, "}\n");
	return writer_done(writer);
}

void chrome_envelope_free(struct chrome_envelope *envelope)
{
	if (envelope->has_spool)
		file_close(&envelope->spool_fd);
	buf_free(&envelope->kernel_text);
}

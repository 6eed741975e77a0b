/* Any names table and any records are scanned by rules of every kind, within bounds.
 * The input is pieces with SEPARATOR between them: the table, and then the chunks. */
#include <assert.h>
#include <sys/mman.h>

#include "trace/trigger/sentry.h"

#define SEPARATOR "\xff--\xff"

static const char *const rule_texts[] = {
	"{\"name\":\"a\",\"span\":\"*e*\",\"longer_than_ns\":10,\"cooldown_ns\":0}",
	"{\"name\":\"b\",\"open_for_ns\":10,\"category\":\"-x\"}",
	"{\"name\":\"c\",\"dies\":true}",
	"{\"name\":\"d\",\"counter\":\"*\",\"above\":5,\"below\":0,\"cooldown_ns\":0}",
	"{\"name\":\"e\",\"instant\":\"*i*\"}",
	"{\"name\":\"f\",\"reason\":\"r*\"}",
};

static bool on_incident(struct sentry *sentry UNUSED, const struct incident *incident)
{
	return str_hash(incident->name, str_hash(incident->category, 0)) & 1;
}

static void on_hurry(struct sentry *sentry UNUSED)
{
}

static bool is_behind(struct sentry *sentry UNUSED, const struct source *source UNUSED)
{
	return false;
}

static struct str take_piece(struct str *rest)
{
	const char *end = memmem(rest->text, rest->len, SEPARATOR, strlen(SEPARATOR));
	struct str piece = { rest->text, end ? (size_t)(end - rest->text) : rest->len };
	size_t used = end ? piece.len + strlen(SEPARATOR) : piece.len;

	*rest = (struct str){ rest->text + used, rest->len - used };
	return piece;
}

/* In two parts, cut anywhere. */
static void put_chunk(struct sentry *sentry, struct source *source, struct str bytes, uint64_t n)
{
	struct wire_slot slot = { .chunk = { .sequence = n, .thread = n % 2, .kept_depth = 200 } };

	for (int part = 1; part <= 2; part++) {
		slot.chunk.commit = MIN(bytes.len, WIRE_CHUNK_SIZE) * part / 2;
		store_put_chunk(source, &slot, part == 2 && n % 3,
				(struct place){ .memory = (char *)bytes.text });
		slot.taken = slot.chunk.commit;
	}
	if (n % 2)
		sentry_check(sentry, 2 * NS_PER_S);
}

static void arm(struct sentry *sentry, struct armed *armed, const char *text)
{
	cJSON *object = cJSON_Parse(text);

	*armed = (struct armed){ .sees = SNAPSHOT_EVERYONE };

	const char *wrong = rule_from_json(&armed->rule, object);
	assert(!wrong);
	cJSON_Delete(object);
	ARRAY_PUSH(sentry->rules, armed);
	sentry_rearm(sentry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sentry sentry = { .fire = on_incident, .hurry = on_hurry, .is_behind = is_behind };
	struct str rest = { (const char *)data, size }, table = take_piece(&rest);
	struct armed rules[COUNT_OF(rule_texts)];

	if (store_open(&sentry.store, memfd_create("store", 0), STORE_SIZE_MIN) < 0)
		abort();
	clock_add(pages_clock(sentry.store->pages),
		  (struct clock_point){ NS_PER_S, NS_PER_S, NS_PER_S, NS_PER_S });
	sentry_init(&sentry);

	struct source *source =
		store_add_source(sentry.store, &(struct stored_process){ .pid = 1 });
	store_put_names(source, 0, table.len, (struct place){ .memory = (char *)table.text });
	for (size_t i = 1; i < COUNT_OF(rules); i++)
		arm(&sentry, &rules[i], rule_texts[i]);
	for (uint64_t n = 1; rest.len; n++) {
		put_chunk(&sentry, source, take_piece(&rest), n);
		if (n == 2)
			arm(&sentry, &rules[0], rule_texts[0]);
	}
	store_end_source(source, 3 * NS_PER_S);
	sentry_free(&sentry);
	store_close(sentry.store);
	return 0;
}

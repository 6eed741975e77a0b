/* unnamed.c - the names of traced functions. A program knows only their addresses, and the daemon
 * reads no ELF file, so a span that some rule may be about waits here until it has been named. */
#include <weft_encode.h>
#include <weft_filter.h>

#include "trace/trigger/ward.h"

#define CASES_MAX 1024 /* of one user's */
#define KNOWN_BYTES (4 * MIB)

/* The first such span of one function in one process, for one rule. */
struct unnamed {
	struct armed *armed;
	struct budget *budget;
	uint64_t source, key;
	struct subject span;
	uint64_t more; /* later ones */
	uint32_t uid;
	bool is_asked;
};

static uint64_t key_of(const struct name *name)
{
	return str_hash(name->site.name, str_hash(name->site.file, 0));
}

bool unnamed_apply(const struct sentry *sentry, const struct source *source, struct name *name)
{
	if (!str_equal(name->site.category, STR(WIRE_FUNCTION_CATEGORY)) ||
	    !str_starts(name->site.name, STR(WIRE_FUNCTION_PREFIX)))
		return true;

	/* What one user was told is no answer for another, who may not read the file. */
	const char *known = map_get(&sentry->functions.known, key_of(name), source->user->uid);
	if (known)
		name->site.name = str_from(known);
	return known;
}

static void add_question(struct buf *questions, uid_t uid, const struct name *name)
{
	char *address = mem_copy(name->site.name.text, name->site.name.len);
	char *file = mem_copy(name->site.file.text, name->site.file.len);
	struct encoder_entry entry = { .head = { .kind = WEFT_KIND_SPAN, .index = uid },
				       .strings = { WIRE_FUNCTION_CATEGORY, address, file } };
	uint32_t size = encoder_entry_size(&entry);

	encoder_entry_write(&entry, memset(buf_reserve(questions, size), 0, size), size);
	questions->len += size;
	free(address);
	free(file);
}

void unnamed_defer(struct ward *ward, const struct subject *span, struct armed *armed)
{
	struct sentry_functions *functions = &ward->sentry->functions;
	uint64_t source = ward->source->names.head->source, place = source << 24 | span->id;
	struct unnamed *unnamed = map_get(&functions->by_place, place, (uintptr_t)armed);
	struct name name;

	if (unnamed) {
		unnamed->more++;
		return;
	}
	if (ward->budget->unnamed == CASES_MAX || !glossary_find(ward->source, span->id, &name)) {
		ward->budget->missed++;
		return;
	}
	if (span->has_name)
		name.site.name = span->name;
	unnamed = MEM_NEW(struct unnamed);
	*unnamed = (struct unnamed){ armed,	    ward->budget, source,
				     key_of(&name), *span,	  .uid = ward->source->user->uid };
	ward->budget->unnamed++;
	ARRAY_PUSH(functions->waiting, unnamed);
	map_put(&functions->by_place, place, (uintptr_t)armed, unnamed);
	add_question(&functions->questions, ward->source->user->uid, &name);
	ward->sentry->hurry(ward->sentry);
}

bool sentry_ask_names(struct sentry *sentry, struct buf *table)
{
	struct sentry_functions *functions = &sentry->functions;

	for (size_t i = 0; i < functions->waiting.len; i++)
		functions->waiting.items[i]->is_asked = true;
	*table = functions->questions;
	functions->questions = (struct buf){ 0 };
	return table->len;
}

static void forget_known(struct sentry_functions *functions)
{
	map_for_each (entry, &functions->known)
		free(entry->value);
	map_free(&functions->known);
	functions->known_bytes = 0;
}

static void learn(struct sentry_functions *functions, const struct unnamed *unnamed,
		  struct str name)
{
	if (map_get(&functions->known, unnamed->key, unnamed->uid))
		return;
	name.len = MIN(name.len, WIRE_NAME_MAX);
	map_put(&functions->known, unnamed->key, unnamed->uid, mem_copy(name.text, name.len));
	functions->known_bytes += (int64_t)(name.len + 2 * sizeof(struct map_entry));
}

/* `deaths` holds the rules that have fired for a process's death: only the innermost span counts.
 */
static void judge(struct sentry *sentry, struct unnamed *unnamed, struct map *deaths)
{
	struct source *source = map_get(&sentry->store->by_id, unnamed->source, 0);
	struct str name = str_from(map_get(&sentry->functions.known, unnamed->key, unnamed->uid));
	struct armed *armed = unnamed->armed;
	const char *pattern = rule_pattern(&armed->rule);

	if (!filter_glob(pattern, strlen(pattern), name.text, name.len) ||
	    map_get(deaths, unnamed->source, (uintptr_t)armed))
		return;
	if (armed->rule.condition == CONDITION_DEATH)
		map_put(deaths, unnamed->source, (uintptr_t)armed, armed);
	else
		armed->suppressed += unnamed->more;
	unnamed->span.has_name = true;
	unnamed->span.name = name;
	if (source)
		judge_fire_one(sentry, source, &unnamed->span, armed);
	else
		unnamed->budget->missed++;
}

static void disown(struct sentry_functions *functions, struct unnamed *unnamed)
{
	map_remove(&functions->by_place, unnamed->source << 24 | unnamed->span.id,
		   (uintptr_t)unnamed->armed);
	unnamed->armed = NULL;
}

static void unnamed_free(struct unnamed *unnamed)
{
	unnamed->budget->unnamed--;
	free(unnamed);
}

void sentry_tell_names(struct sentry *sentry, struct str names)
{
	struct sentry_functions *functions = &sentry->functions;
	struct map deaths = { 0 };
	size_t left = 0;

	if (functions->known_bytes > KNOWN_BYTES)
		forget_known(functions);
	for (size_t i = 0; i < functions->waiting.len; i++) {
		struct unnamed *unnamed = functions->waiting.items[i];

		if (!unnamed->is_asked) {
			functions->waiting.items[left++] = unnamed;
			continue;
		}

		const char *end = names.len ? memchr(names.text, '\0', names.len) : NULL;
		struct str name = end ? (struct str){ names.text, end - names.text }
				      : STR("(its name could not be read)");
		if (end)
			names = (struct str){ end + 1, names.len - name.len - 1 };
		unnamed->budget->missed += !end;
		learn(functions, unnamed, name);
		if (unnamed->armed) {
			judge(sentry, unnamed, &deaths);
			disown(functions, unnamed);
		}
		unnamed_free(unnamed);
	}
	functions->waiting.len = left;
	map_free(&deaths);
	memset(sentry->points, 0, POINTS_CACHED * sizeof(*sentry->points));
}

/* They keep their places, since the names come in order. */
void unnamed_rearm(struct sentry *sentry)
{
	for (size_t i = 0; i < sentry->functions.waiting.len; i++) {
		struct unnamed *unnamed = sentry->functions.waiting.items[i];
		size_t j = 0;

		while (j < sentry->rules.len && sentry->rules.items[j] != unnamed->armed)
			j++;
		if (j == sentry->rules.len)
			disown(&sentry->functions, unnamed);
	}
}

void unnamed_release(struct sentry_functions *functions)
{
	for (size_t i = 0; i < functions->waiting.len; i++)
		unnamed_free(functions->waiting.items[i]);
	free(functions->waiting.items);
	map_free(&functions->by_place);
	buf_free(&functions->questions);
	forget_known(functions);
}

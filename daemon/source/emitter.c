/* emitter.c - an emitter's process, its names table, and its events as records. */
#include <weft_filter.h>

#include "source/emitter_private.h"
#include "trace/names.h"

/* Names go into the table up to the first size, and after that into each record. Categories and
 * lanes, which a record cannot carry, go on up to the second. */
#define NAMES_BYTES (8 * KIB)
#define TABLE_BYTES (64 * KIB)
#define OTHER_CATEGORY "other"
#define STATE_BITS 2
#define SPANS_MAX 4096
#define OPTIONS_MAX 3 /* a name, a time and a lane */

enum span_state {
	SPAN_SKIPPED,
	SPAN_IN_CHUNK, /* the encoder has it open */
	SPAN_TIMED,
};

struct arguments {
	weft_arg list[WIRE_ARGS_MAX + 1];
	char keys[WIRE_ARGS_MAX][WIRE_KEY_MAX + 2];
	weft_track lane;
	size_t len;
};

/* As a C string: a NUL inside it would end it early. The encoder cuts what is still too long. */
static const char *terminate(char *out, size_t size, struct str text)
{
	size_t len = MIN(text.len, size - 1);

	for (size_t i = 0; i < len; i++)
		out[i] = (char)(text.text[i] ? text.text[i] : '?');
	out[len] = '\0';
	return out;
}

void emitter_set_label(char label[WIRE_LABEL_SIZE], struct str text)
{
	char copy[WIRE_LABEL_SIZE + 1];

	encoder_label(label, WIRE_LABEL_SIZE, terminate(copy, sizeof(copy), text));
}

struct emitter *emitter_new(struct emitters *emitters, const struct stored_process *process,
			    bool apart)
{
	struct emitter *emitter = MEM_NEW(struct emitter);

	emitter->emitters = emitters;
	emitter->apart = apart;
	emitter->process = *process;
	emitter->process.is_emitted = true;
	emitter->process.life <<= 32; /* where a pool's life has the same */
	if (!process->inner_pid)
		emitter->process.inner_pid = process->pid;
	if (!process->began_ns)
		emitter->process.began_ns = units_now_ns(CLOCK_BOOTTIME);
	list_init(&emitter->all_threads);
	return emitter;
}

void emitter_free(struct emitter *emitter, int64_t ended_ns)
{
	if (!emitter)
		return;
	list_for_each (struct emitter_thread, thread, &emitter->all_threads, link)
		emitter_thread_free(thread, false);
	if (emitter->source && ended_ns != TIME_NEVER)
		store_end_source(emitter->source, ended_ns);
	buf_free(&emitter->names);
	map_free(&emitter->ids);
	map_free(&emitter->threads);
	free(emitter);
}

void emitter_rename(struct emitter *emitter, struct str name)
{
	emitter_set_label(emitter->process.name, name);
	if (emitter->source)
		emitter_set_label(emitter->source->process->name, name);
}

void emitter_store_names(struct emitter *emitter)
{
	if (emitter->names_stored < emitter->names.len &&
	    store_put_names(emitter->source, emitter->names_stored, emitter->names.len,
			    (struct place){ .memory = emitter->names.data }) == 0)
		emitter->names_stored = emitter->names.len;
}

static bool has_source(struct emitter *emitter)
{
	if (UNLIKELY(!emitter->source))
		emitter->source = store_add_source(emitter->emitters->store, &emitter->process);
	return emitter->source;
}

static uint32_t append_name(struct emitter *emitter, struct wire_entry head, struct str category,
			    struct str name)
{
	char strings[2][WIRE_NAME_MAX + 2];
	struct encoder_entry entry = {
		.head = head,
		.strings = { terminate(strings[0], sizeof(strings[0]), category),
			     terminate(strings[1], sizeof(strings[1]), name), "", "" },
	};
	uint32_t size = encoder_entry_size(&entry), id = 1 + emitter->names.len / WIRE_ENTRY_ALIGN;

	encoder_entry_write(&entry, memset(buf_reserve(&emitter->names, size), 0, size), size);
	emitter->names.len += size;
	return id;
}

/* Returns 0 if the entry is new, and the table has reached `limit`. */
static uint32_t intern(struct emitter *emitter, struct wire_entry head, struct str category,
		       struct str name, size_t limit)
{
	uint64_t a = str_hash(category, head.kind << 16 | head.level << 8 | head.scope);
	uint64_t b = str_hash(name, 0);
	uintptr_t id = (uintptr_t)map_get(&emitter->ids, a, b);

	if (UNLIKELY(!id) && emitter->names.len < limit) {
		id = append_name(emitter, head, category, name);
		map_put(&emitter->ids, a, b, (void *)id); /* NOLINT(performance-no-int-to-ptr) */
	}
	return id;
}

static uint32_t intern_category(struct emitter *emitter, struct str category, enum level level)
{
	return intern(emitter, (struct wire_entry){ .kind = WEFT_KIND_QUESTION, .level = level },
		      category, STR(""), TABLE_BYTES / 2);
}

bool emitter_is_recorded(const struct emitter *emitter)
{
	return filter_has_consumer(emitters_config(emitter->emitters)->filters,
				   emitter->process.uid);
}

bool emitter_wants(struct emitter *emitter, struct str category, enum level level)
{
	const char *filters = emitters_config(emitter->emitters)->filters;

	if (filter_is_wanted(filters, emitter->process.uid, (int)level, category.text,
			     category.len))
		return true;
	if (emitter_is_recorded(emitter) && has_source(emitter)) {
		intern_category(emitter, category, level);
		emitter_store_names(emitter);
	}
	return false;
}

static weft_arg text_arg(uint32_t type, const char *key, struct str text)
{
	return (weft_arg){ .key = key,
			   .type = type,
			   .len = (uint32_t)MIN(text.len, 2 * WIRE_TEXT_MAX),
			   .as.text = text.len ? text.text : "" };
}

static void add_values(struct arguments *out, struct str args)
{
	struct arg arg;

	for (size_t i = 0; i < WIRE_ARGS_MAX - OPTIONS_MAX && args_next(&args, &arg); i++) {
		const char *key = terminate(out->keys[i], sizeof(out->keys[i]), arg.key);

		out->list[out->len++] =
			arg.type >= ARG_TEXT
				? text_arg(WEFT_TYPE_TEXT, key, arg.text)
				: weft_arg_bits(key, WEFT_TYPE_INT + arg.type, arg.bits);
	}
}

static uint32_t identify(struct emitter *emitter, uint8_t kind, const struct emitter_event *event,
			 struct arguments *out)
{
	struct wire_entry head = { .kind = kind, .level = event->level, .scope = event->scope };
	uint32_t id = intern(emitter, head, event->category, event->name, NAMES_BYTES);

	if (LIKELY(id))
		return id;
	out->list[out->len++] = text_arg(WEFT_TYPE_NAME, "", event->name);
	id = intern(emitter, head, event->category, STR(""), TABLE_BYTES);
	return id ? id : intern(emitter, head, STR(OTHER_CATEGORY), STR(""), SIZE_MAX);
}

static void add_options(struct emitter *emitter, const struct emitter_event *event,
			struct arguments *out)
{
	if (event->has_time)
		out->list[out->len++] = weft_arg_bits("", WEFT_TYPE_AT, event->time_ns);
	if (event->lane.len) {
		out->lane.ticket = intern(emitter, (struct wire_entry){ .kind = WIRE_KIND_TRACK },
					  STR(""), event->lane, TABLE_BYTES);
		out->list[out->len++] =
			(weft_arg){ .type = WEFT_TYPE_TRACK, .as.track = &out->lane };
	}
}

/* `kind` is 0 for a WIRE_END, which has no name and no options. */
static bool write_event(struct emitter_thread *thread, uint32_t type, uint8_t kind,
			const struct emitter_event *event)
{
	struct encoder_record record = { .type = type,
					 .value = event->value,
					 .own_keys = true,
					 .events = kind == WEFT_KIND_COMPLETE ? 2 : 1 };
	struct arguments arguments;

	if (!has_source(thread->emitter))
		return false;
	arguments.len = 0;
	if (kind) {
		record.id = identify(thread->emitter, kind, event, &arguments);
		add_options(thread->emitter, event, &arguments);
	}
	add_values(&arguments, event->args);
	arguments.list[arguments.len].type = WEFT_TYPE_LAST;
	record.args = arguments.len ? arguments.list : NULL;
	emitter_thread_write(thread, record, event->chain);
	return true;
}

bool emitter_emit(struct emitter_thread *thread, const struct emitter_event *event)
{
	uint32_t type = event->is_real ? WIRE_REAL : WIRE_EVENT;

	return write_event(thread, type | (event->value ? WIRE_HAS_VALUE : 0), event->kind, event);
}

static void push(struct emitter_thread *thread, uint32_t state)
{
	if (thread->spans.len < SPANS_MAX)
		ARRAY_PUSH(thread->spans, state);
	else
		thread->too_deep++;
}

void emitter_skip_begin(struct emitter_thread *thread)
{
	push(thread, SPAN_SKIPPED);
}

bool emitter_in_span(const struct emitter_thread *thread)
{
	return thread->spans.len;
}

bool emitter_begin(struct emitter_thread *thread, const struct emitter_event *event)
{
	if (UNLIKELY(!has_source(thread->emitter))) {
		push(thread, SPAN_SKIPPED);
		return false;
	}
	if (thread->spans.len == SPANS_MAX ||
	    (!event->has_time && thread->encoder.depth == WIRE_DEPTH_MAX)) {
		push(thread, SPAN_SKIPPED);
		emitter_thread_write(
			thread, (struct encoder_record){ .type = WIRE_REPAIR, .id = WIRE_TOO_DEEP },
			NULL);
		return true;
	}
	push(thread,
	     event->has_time
		     ? SPAN_TIMED | intern_category(thread->emitter, event->category, event->level)
					    << STATE_BITS
		     : SPAN_IN_CHUNK);
	return event->has_time ? write_event(thread, WIRE_EVENT, WIRE_KIND_BEGIN, event)
			       : write_event(thread, WIRE_BEGIN, WEFT_KIND_SPAN, event);
}

/* It takes its begin's category, so that it goes to the same consumers; or else goes to all. */
static bool write_timed_end(struct emitter_thread *thread, uint32_t category_id,
			    const struct emitter_event *event)
{
	struct name begin = { .site.category = STR(WIRE_OWN_CATEGORY) };
	struct emitter_event end = *event;

	names_peek(buf_str(&thread->emitter->names), category_id, &begin);
	end.category = begin.site.category;
	end.level = begin.site.level;
	return write_event(thread, WIRE_EVENT, WIRE_KIND_END, &end);
}

bool emitter_end(struct emitter_thread *thread, const struct emitter_event *event)
{
	if (UNLIKELY(thread->too_deep)) {
		thread->too_deep--;
		return true;
	}

	uint32_t state = thread->spans.len ? thread->spans.items[--thread->spans.len] : SPAN_TIMED;
	if (state == SPAN_IN_CHUNK)
		return write_event(thread, WIRE_END, 0, event);
	return state == SPAN_SKIPPED || write_timed_end(thread, state >> STATE_BITS, event);
}

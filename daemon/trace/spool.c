/* spool.c - the events of input_add(): packed, sorted, and read back as one stream. */
#include "trace/registry.h"
#include "trace/sorter.h"

/* At one time: the events of rank 0 as they came, whole spans longest first, and then the rest. */
#define RANK_LAST UINT64_MAX
#define RANK_OF(dur_ns) (RANK_LAST - 1 - (uint64_t)(dur_ns))
#define DURATION_OF(rank) ((int64_t)(RANK_LAST - 1 - (rank)))

#define KIND_BITS 4
#define FIXED_MAX (24 * PACKED_MAX)

/* A record starts with its kind and these, its track's index and its site's index. */
enum part {
	PART_ARGS = 1 << KIND_BITS,
	PART_ID = PART_ARGS << 1,
	PART_FLAGS = PART_ARGS << 2,
	PART_KEY = PART_ARGS << 3,
	PART_CHAIN = PART_ARGS << 4,
	PART_SITE = PART_ARGS << 5,
	PART_OTHER = PART_ARGS << 6,
	PART_CPU = PART_ARGS << 7,
	PART_LANE = PART_ARGS << 8,
};

_Static_assert(EVENT_STEP < 1 << KIND_BITS, "a kind must fit below the parts");

struct spool {
	struct stream stream;
	struct registry *registry;
	struct sorter sorter;
	struct buf record;
	ARRAY(bool) had_complete; /* by track */
	/* Of the event read last. */
	unsigned parts;
	struct site site;
	struct chain chain;
};

static unsigned parts_of(const struct event *event, uint32_t site_index)
{
	return (event->args.len ? PART_ARGS : 0) | (event->id ? PART_ID : 0) |
	       (event->flags ? PART_FLAGS : 0) | (event->key ? PART_KEY : 0) |
	       (event->chain ? PART_CHAIN : 0) | (event->site && !site_index ? PART_SITE : 0) |
	       (event->other ? PART_OTHER : 0) | (event->cpu || event->priority ? PART_CPU : 0) |
	       (event->lane.len ? PART_LANE : 0);
}

/* Only `low` is always long. */
static char *pack_chain(char *at, const struct chain *chain)
{
	at = pack_bytes(pack_number(at, chain->high), &chain->low, sizeof(chain->low));
	return pack_number(pack_number(at, chain->span), chain->parent);
}

static void unpack_chain(const char **at, struct chain *chain)
{
	chain->high = unpack_number(at);
	unpack_bytes(at, &chain->low, sizeof(chain->low));
	chain->span = unpack_number(at);
	chain->parent = unpack_number(at);
}

static char *pack_parts(char *at, unsigned parts, const struct event *event)
{
	const struct site *site = event->site;

	if (parts & PART_ARGS)
		at = pack_str(at, event->args);
	if (parts & PART_ID)
		at = pack_number(at, event->id);
	if (parts & PART_FLAGS)
		at = pack_number(at, event->flags);
	if (parts & PART_KEY)
		at = pack_bytes(at, &event->key, sizeof(event->key));
	if (parts & PART_CHAIN)
		at = pack_chain(at, event->chain);
	if (parts & PART_SITE) {
		at = pack_number(pack_number(at, site->line), site->level);
		at = pack_str(pack_str(pack_str(at, site->category), site->name), site->file);
	}
	if (parts & PART_OTHER)
		at = pack_number(at, event->other->index);
	if (parts & PART_CPU)
		at = pack_number(pack_number(at, event->cpu), (uint16_t)event->priority);
	if (parts & PART_LANE)
		at = pack_str(at, event->lane);
	return at;
}

static const struct site *unpack_site(const char **at, struct site *site)
{
	site->line = unpack_number(at);
	site->level = (enum level)unpack_number(at);
	site->category = unpack_str(at);
	site->name = unpack_str(at);
	site->file = unpack_str(at);
	return site;
}

static void unpack_parts(struct spool *spool, const char *at, unsigned parts, struct event *event)
{
	struct track **tracks = spool->registry->trace.tracks.items;

	event->args = parts & PART_ARGS ? unpack_str(&at) : (struct str){ 0 };
	event->id = parts & PART_ID ? unpack_number(&at) : 0;
	event->flags = parts & PART_FLAGS ? unpack_number(&at) : 0;
	event->key = 0;
	if (parts & PART_KEY)
		unpack_bytes(&at, &event->key, sizeof(event->key));
	event->chain = parts & PART_CHAIN ? &spool->chain : NULL;
	if (parts & PART_CHAIN)
		unpack_chain(&at, &spool->chain);
	if (parts & PART_SITE)
		event->site = unpack_site(&at, &spool->site);
	event->other = parts & PART_OTHER ? tracks[unpack_number(&at)] : NULL;
	event->cpu = parts & PART_CPU ? unpack_number(&at) : 0;
	event->priority = (int16_t)(parts & PART_CPU ? unpack_number(&at) : 0);
	event->lane = parts & PART_LANE ? unpack_str(&at) : (struct str){ 0 };
}

static struct spool *spool_of(struct stream *stream)
{
	return CONTAINER_OF(stream, struct spool, stream);
}

static int spool_open(struct stream *stream, UNUSED uint64_t *repairs)
{
	return sorter_open(&spool_of(stream)->sorter);
}

static int spool_next(struct stream *stream, struct event *event)
{
	struct spool *spool = spool_of(stream);
	const struct sorter_record *record;
	int r = sorter_next(&spool->sorter, &record);

	if (UNLIKELY(r <= 0))
		return r;

	const char *at = record->bytes.text;
	unsigned head = unpack_number(&at);
	unsigned parts = head >> KIND_BITS << KIND_BITS;

	event->kind = (enum event_kind)(head - parts);
	event->ts_ns = record->key;
	event->dur_ns = event->kind == EVENT_COMPLETE ? DURATION_OF(record->rank) : 0;
	event->track = spool->registry->trace.tracks.items[unpack_number(&at)];

	size_t site = unpack_number(&at);

	event->site = site ? &spool->registry->sites[site - 1] : NULL;
	/* Also after an event that had parts, to clear them. */
	if (parts | spool->parts)
		unpack_parts(spool, at, parts, event);
	spool->parts = parts;
	return 1;
}

static void spool_close(struct stream *stream)
{
	sorter_close(&spool_of(stream)->sorter);
}

static void spool_free(struct stream *stream)
{
	struct spool *spool = spool_of(stream);

	sorter_free(&spool->sorter);
	buf_free(&spool->record);
	free(spool->had_complete.items);
	free(spool);
}

static struct spool *spool_new(struct input *input)
{
	struct spool *spool = MEM_NEW(struct spool);

	spool->stream = (struct stream){ .start_ns = TIME_LIMIT,
					 .open = spool_open,
					 .next = spool_next,
					 .close = spool_close,
					 .free = spool_free };
	spool->registry = registry_of(input->trace);
	sorter_init(&spool->sorter);
	input_add_stream(input, &spool->stream);
	return spool;
}

void spool_rest(struct spool *spool)
{
	if (spool)
		sorter_rest(&spool->sorter);
}

static bool is_flow(const struct event *event)
{
	return event->kind == EVENT_FLOW_OUT || event->kind == EVENT_FLOW_IN ||
	       event->kind == EVENT_FLOW_STEP;
}

static uint64_t rank_of(struct spool *spool, const struct event *event)
{
	uint32_t track = event->track->index;

	if (event->kind == EVENT_COMPLETE) {
		*ARRAY_AT(spool->had_complete, track) = true;
		return RANK_OF(MAX(0, time_clamp(event->dur_ns)));
	}
	if (event->kind != EVENT_INSTANT && !is_flow(event))
		return 0;
	if (event->lane.len || event->flags & (EVENT_BINDS_NEXT | EVENT_ON_LANE))
		return 0;
	if (is_flow(event) && event->dur_ns)
		return RANK_OF(MAX(0, time_clamp(event->dur_ns)));
	return *ARRAY_AT(spool->had_complete, track) ? RANK_LAST : 0;
}

int input_add(struct input *input, const struct event *event)
{
	struct source *source = source_of(input);

	if (UNLIKELY(!source->spool))
		source->spool = spool_new(input);

	struct spool *spool = source->spool;
	const struct site *site = event->site;
	int64_t ts_ns = time_clamp(event->ts_ns);
	uint32_t site_index = registry_site_index(spool->registry, site);
	unsigned parts = parts_of(event, site_index);
	size_t size = FIXED_MAX + event->args.len + event->lane.len;

	if (parts & PART_SITE)
		size += site->category.len + site->name.len + site->file.len;

	char *start = buf_reserve(&spool->record, size);
	char *at = pack_number(start, event->kind | parts);

	at = pack_number(pack_number(at, event->track->index), site_index);
	if (parts)
		at = pack_parts(at, parts, event);
	input->has_flows |= is_flow(event);
	source->added +=
		!(event->flags & (EVENT_AIMS | EVENT_CARRIED)) + (event->kind == EVENT_COMPLETE);
	spool->stream.events++;
	spool->stream.start_ns = MIN(spool->stream.start_ns, ts_ns);
	return sorter_add(&spool->sorter, ts_ns, rank_of(spool, event),
			  (struct str){ start, at - start });
}

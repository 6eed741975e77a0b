#include "source/kernel/lane.h"

#include <stdio.h>
#include <weft_encode.h>

#define BATCH_HEAD 12 /* a wire record's word, time and length */
#define ALIGN 4

static void add_source(struct lane *lane)
{
	static const char *const names[KERNEL_LANES] = { "cpus", "processes", "counters",
							 "stacks" };
	struct stored_process process = { .uid = KERNEL_UID,
					  .is_emitted = true,
					  .began_ns = units_now_ns(CLOCK_BOOTTIME) };

	snprintf(process.name, sizeof(process.name), "kernel: %s", names[lane->which]);
	lane->source = store_add_source(lane->store, &process);
}

static void end_batch(struct lane *lane)
{
	if (!lane->batch_at)
		return;

	while (lane->size % ALIGN)
		lane->bytes[lane->size++] = KERNEL_PADDING;

	uint32_t head[] = { WIRE_KERNEL | WIRE_HAS_ARGS, 0,
			    lane->size - lane->batch_at - BATCH_HEAD };
	memcpy(lane->bytes + lane->batch_at, head, sizeof(head));
	lane->batch_at = 0;
	lane->slot.chunk.commit = (uint64_t)lane->events << 32 | lane->size;
}

static void store(struct lane *lane, bool seal)
{
	if (!lane->bytes)
		return;
	end_batch(lane);
	if (!lane->source)
		add_source(lane);
	if (!lane->source)
		return;
	store_put_chunk(lane->source, &lane->slot, seal, (struct place){ .memory = lane->bytes });
	lane->slot.taken = lane->slot.chunk.commit;
	lane->slot.taken_lost = lane->slot.chunk.lost;
}

/* Like every chunk it starts with the time in ticks, which tells how far back the history goes. */
static void next_chunk(struct lane *lane)
{
	const struct clock_table *clock = pages_clock(lane->store->pages);
	const struct clock_point *point = &clock->points[clock->len - 1];
	uint64_t ticks = clock_read(point->clock == WIRE_CLOCK_COUNTER).ticks;

	store(lane, true);
	lane->slot = (struct wire_slot){ .chunk = { .sequence = lane->slot.chunk.sequence + 1,
						    .thread = lane->which,
						    .clock_era = point->era } };
	lane->bytes = mem_resize(lane->bytes, WIRE_CHUNK_SIZE);
	lane->size =
		encoder_head(lane->bytes, WIRE_TIME | WIRE_HAS_VALUE, 0, 0, ticks) - lane->bytes;
	lane->events = 0;
	lane->last_ns = 0;
	memset(lane->described, 0, sizeof(lane->described));
}

void lane_reserve(struct lane *lane, size_t bytes)
{
	if (UNLIKELY(!lane->bytes || lane->size + BATCH_HEAD + bytes + ALIGN > WIRE_CHUNK_SIZE))
		next_chunk(lane);
	if (UNLIKELY(!lane->batch_at)) {
		lane->batch_at = lane->size;
		lane->size += BATCH_HEAD;
	}
}

void lane_write(struct lane *lane, const struct kernel_record *record)
{
	lane->size = kernel_put(lane->bytes + lane->size, record, &lane->last_ns) - lane->bytes;
	lane->events += kernel_shapes[record->kind].events;
}

void lane_describe(struct lane *lane, struct lane_name *name, const struct kernel_record *record)
{
	lane_write(lane, record);
	*name = (struct lane_name){ lane->slot.chunk.sequence, ++lane->described[record->kind] };
}

void lane_lose(struct lane *lane, uint64_t events, int64_t ts_ns)
{
	lane_reserve(lane, KERNEL_FIELDS_MAX);
	lane_write(lane, &(struct kernel_record){ KERNEL_LOST, ts_ns, .lost.count = events });
	lane->slot.chunk.lost += events;
}

void lane_flush(struct lane *lane)
{
	store(lane, false);
}

void lane_close(struct lane *lane)
{
	store(lane, true);
	if (lane->source)
		store_end_source(lane->source, units_now_ns(CLOCK_BOOTTIME));
	free(lane->bytes);
	lane->source = NULL;
	lane->bytes = NULL;
}

#include "trace/decode/reel.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/units.h"
#include "trace/decode/pieces.h"
#include "trace/store/snapshot_file.h"

#define NOTCH_BYTES (256 * KIB)

/* The latest that is known of a process. Its losses are those of all that is on the reel. */
struct member {
	struct stored head, hits_head;
	struct buf names, hits;
	size_t chunks_left; /* in the snapshot that is being wound */
};

/* A length that the reel can be cut back to. */
struct notch {
	off_t size;
	uint64_t events;
};

struct reel {
	struct snapshot_file file;
	ARRAY(struct notch) notches;
	struct map members;
	uint64_t events, lost; /* in the file's chunks; and elsewhere */
	struct clock_table clock;
	int64_t end_ns;
	int error;

	int fd; /* the snapshot that is being wound */
	struct pieces pieces;
};

int reel_new(struct reel **out)
{
	int fd = file_scratch(file_scratch_dir());

	if (fd < 0)
		return fd;
	*out = MEM_NEW(struct reel);
	(*out)->file.fd = fd;
	(*out)->fd = -1;
	return 0;
}

static void member_free(struct member *member)
{
	buf_free(&member->names);
	buf_free(&member->hits);
	free(member);
}

static void unload(struct reel *reel)
{
	file_close(&reel->fd);
	pieces_free(&reel->pieces);
}

void reel_free(struct reel *reel)
{
	if (!reel)
		return;
	unload(reel);
	map_for_each (entry, &reel->members)
		member_free(entry->value);
	map_free(&reel->members);
	free(reel->notches.items);
	close(reel->file.fd);
	free(reel);
}

static int read_body(int fd, struct chunk_place place, struct buf *out)
{
	out->len = 0;

	int r = file_read_at(fd, buf_reserve(out, place.size), place.size, place.offset);
	out->len = r < 0 ? 0 : place.size;
	return r;
}

static int add_member(struct reel *reel, const struct indexed_process *process)
{
	struct member *member = map_get(&reel->members, process->source, 0);

	if (!member)
		map_put(&reel->members, process->source, 0, member = MEM_NEW(struct member));

	int r = read_body(reel->fd, process->names, &member->names);
	if (r == 0)
		r = read_body(reel->fd, process->hits, &member->hits);

	uint64_t lost_before = stored_counts(&member->head).lost;
	member->head = (struct stored){ STORED_PROCESS, process->source, member->names.len,
					.process = process->head };
	member->head.process.lost_evicted += lost_before;
	member->hits_head = (struct stored){ STORED_HITS, process->source, member->hits.len };
	return r;
}

static int add_members(struct reel *reel, const struct snapshot_index *index)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < index->processes.len; i++)
		r = add_member(reel, &index->processes.items[i]);
	for (size_t i = 0; r == 0 && i < index->chunks.len; i++) {
		struct member *member = map_get(&reel->members, index->chunks.items[i].source, 0);

		if (!member)
			return -EBADMSG;
		member->chunks_left++;
	}
	return r;
}

static uint64_t ticks_at(const struct clock_table *clock, int64_t ns)
{
	const struct clock_point *last = &clock->points[clock->len - 1];
	double slope = clock_line(clock, last->era, 0, last->ticks).slope;
	double ticks = (double)last->ticks + (double)(ns - last->boot_ns) / slope;

	return ticks > 0 && ticks < 0x1p63 ? (uint64_t)ticks : 0;
}

int reel_load(struct reel *reel, int fd, int64_t sweep_ns)
{
	struct snapshot_index index = { 0 };
	int r = snapshot_index_read(&index, reel->fd = fd, &reel->clock);

	if (r == 0)
		r = add_members(reel, &index);
	if (r == 0) {
		pieces_init(&reel->pieces, fd, &index);
		reel->pieces.earliest = ticks_at(&reel->clock, reel->end_ns);
		reel->pieces.latest = ticks_at(&reel->clock, index.end_ns - sweep_ns);
		reel->lost += index.gone.lost;
		reel->end_ns = index.end_ns;
	}
	snapshot_index_free(&index);
	return r;
}

static void wind_chunk(void *context, const struct stored *chunk, bool is_whole)
{
	struct reel *reel = context;
	struct member *member = map_get(&reel->members, chunk->source, 0);
	size_t size = stored_head_size(STORED_CHUNK) + stored_size(chunk);
	uint64_t events = stored_counts(chunk).kept + stored_counts(chunk).lost;
	int r = file_write_at(reel->file.fd, chunk, size, reel->file.size);

	member->chunks_left -= is_whole;
	if (r < 0) {
		reel->error = r;
		member->head.process.lost_evicted += events;
		return;
	}
	if (reel->file.size / NOTCH_BYTES >= (off_t)reel->notches.len)
		ARRAY_PUSH(reel->notches, (struct notch){ reel->file.size, reel->events });
	reel->file.size += (off_t)size;
	reel->events += events;
}

int reel_wind(struct reel *reel, int64_t bytes, bool must_cut)
{
	int r = pieces_take(&reel->pieces, bytes - reel->file.size, must_cut, wind_chunk, reel);

	if (r == 0 && reel->pieces.left)
		return 1;
	unload(reel);
	return r;
}

/* They go after the chunks, where the next chunk will write over them. */
static int put_members(const struct reel *reel)
{
	struct snapshot_file tail = reel->file;

	map_for_each (entry, &reel->members) {
		const struct member *member = entry->value;
		struct stored head = member->head;

		if (member->chunks_left)
			head.process.ended_ns = TIME_NEVER;
		snapshot_file_put(&tail, &head, member->names.data);
		if (member->hits.len)
			snapshot_file_put(&tail, &member->hits_head, member->hits.data);
	}
	return snapshot_file_end(&tail, reel->lost, &reel->clock, reel->end_ns);
}

int reel_snapshot(struct reel *reel)
{
	int r = reel->clock.len ? put_members(reel) : -ENODATA;

	/* On a full disk the latest events make way for the names. */
	while (r < 0 && reel->notches.len) {
		struct notch notch = reel->notches.items[--reel->notches.len];

		reel->error = r;
		reel->lost += reel->events - notch.events;
		reel->events = notch.events;
		reel->file.size = notch.size;
		r = put_members(reel);
	}
	if (r < 0)
		return r;

	int fd = fcntl(reel->file.fd, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? -errno : fd;
}

void reel_clear(struct reel *reel, bool as_lost)
{
	struct map staying = { 0 };

	reel->lost = as_lost ? reel_events(reel) : 0;
	map_for_each (entry, &reel->members) {
		struct member *member = entry->value;
		struct stored_process *process = &member->head.process;

		process->lost_evicted = 0;
		process->skip_lost = process->lost_unplaced;
		if (member->chunks_left)
			map_put(&staying, entry->a, 0, member);
		else
			member_free(member);
	}
	map_free(&reel->members);
	reel->members = staying;
	reel->events = reel->notches.len = 0;
	reel->file.size = 0;
	/* Writing over its pages costs less than new ones, unless the disk needs them back. */
	if (as_lost && ftruncate(reel->file.fd, 0) < 0)
		reel->error = -errno;
}

int64_t reel_size(const struct reel *reel)
{
	return reel->file.size;
}

size_t reel_processes(const struct reel *reel)
{
	return reel->members.len;
}

uint64_t reel_events(const struct reel *reel)
{
	uint64_t events = reel->events + reel->lost;

	map_for_each (entry, &reel->members)
		events += stored_counts(&((const struct member *)entry->value)->head).lost;
	return events;
}

int reel_take_error(struct reel *reel)
{
	int error = reel->error;

	reel->error = 0;
	return error;
}

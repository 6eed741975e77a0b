#include "source/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "source/proc.h"

/* What takes about as long as copying this many bytes. */
#define SLOT_COST 512
#define CHUNK_COST (4 * KIB)
#define THREAD_NAME_COST (32 * KIB)

#define WARM_CHUNKS (WIRE_WAKE_CHUNKS + 2) /* what a steady writer goes round */
#define TIDS_INTERVAL_NS (100 * NS_PER_MS)

struct pool {
	int fd;
	uid_t owner;
	uint64_t inode;
	struct charge charge;
	uint32_t chunks_charged;
	int64_t work; /* of the drain that is under way */
	struct wire_layout layout;
	struct wire_pool *shared;
	_Atomic uint8_t *states;
	struct wire_slot *slots;
	uint32_t names_settled; /* every entry before this is whole, and stored */
	uint32_t names_seen[2]; /* reserved and written, when they were last stored */
	uint32_t triggers;
	uint32_t busy_until, warm_until; /* chunks used since the last trim; and that have pages */
	struct map host_tids;		 /* by the tids of its own pid namespace, if it has one */
	int64_t next_tids_ns;
};

struct ready {
	uint64_t sequence;
	uint32_t index;
};

static const char *check_file(int fd, struct stat *info)
{
	const int needed = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	/* The seals come first: until they are known the size may change, and a mapping past the
	 * end is a SIGBUS. So are huge pages when they run out. */
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs system;

	if (seals < 0 || (seals & needed) != needed)
		return POOL_NOT_SEALED;
	if (fstatfs(fd, &system) < 0 || system.f_type != TMPFS_MAGIC || fstat(fd, info) < 0)
		return "its pool is not ordinary shared memory";
	if (info->st_size < WIRE_POOL_MIN || info->st_size > WIRE_POOL_MAX ||
	    info->st_size & (info->st_size - 1))
		return "its pool has an impossible size";
	return NULL;
}

static uint32_t chunks_used(const struct pool *pool)
{
	uint32_t used = atomic_load(&pool->shared->chunks_used);

	return MIN(used, pool->layout.chunk_count);
}

int pool_open(struct pool **out, int fd, const char **why)
{
	struct stat info;

	*why = check_file(fd, &info);
	if (*why) {
		close(fd);
		return -EINVAL;
	}

	struct wire_layout layout = wire_layout(info.st_size);
	char *memory = mmap(NULL, layout.names, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED) {
		*why = "its pool cannot be mapped";
		close(fd);
		return -ENOMEM;
	}
	madvise(memory, layout.names, MADV_DONTFORK);

	struct pool *pool = MEM_NEW(struct pool);
	*pool = (struct pool){ .fd = fd,
			       .owner = info.st_uid,
			       .inode = info.st_ino,
			       .layout = layout,
			       .shared = (struct wire_pool *)memory,
			       .states = (_Atomic uint8_t *)(memory + layout.states),
			       .slots = (struct wire_slot *)(memory + layout.slots) };
	pool->warm_until = chunks_used(pool);
	/* An earlier daemon may have died in the middle of pool_trim(). */
	for (uint32_t i = 0; i < pool->warm_until; i++)
		atomic_compare_exchange_strong(&pool->states[i], &(uint8_t){ WIRE_TRIMMING },
					       WIRE_FREE);
	*out = pool;
	return 0;
}

void pool_close(struct pool *pool)
{
	if (!pool)
		return;
	quota_release(&pool->charge);
	munmap(pool->shared, pool->layout.names);
	close(pool->fd);
	map_free(&pool->host_tids);
	free(pool);
}

void pool_describe(const struct pool *pool, struct stored_process *process)
{
	struct clock_point now = clock_read(false);
	struct wire_pool header;

	memcpy(&header, pool->shared, sizeof(header));
	process->uid = pool->owner;
	process->pool_id = header.pool_id;
	process->pool_inode = pool->inode;
	process->life = (uint32_t)header.image;
	process->inner_pid = header.pid;
	if (!process->parent_pid && process->pid == header.pid)
		process->parent_pid = header.parent_pid;

	/* The wall clock is the same in every time namespace. In the daemon's own, it may have been
	 * stepped since the pool was made, so that case must not be left to arithmetic. */
	uint64_t age_ns = (uint64_t)now.unix_ns - (uint64_t)header.created_unix_ns;
	int64_t offset_ns = (int64_t)((uint64_t)header.created_monotonic_ns + age_ns -
				      (uint64_t)now.monotonic_ns);
	bool shifted = (offset_ns > NS_PER_MS || offset_ns < -NS_PER_MS) &&
		       !proc_shares_time(process->pid);
	process->monotonic_offset_ns = shifted ? offset_ns : 0;
	process->began_ns = now.boot_ns - (age_ns < (uint64_t)now.boot_ns ? (int64_t)age_ns : 0);
}

const char *pool_charge(struct pool *pool, struct quota_account *account, bool force)
{
	uint32_t used = MAX(chunks_used(pool), pool->chunks_charged);
	int64_t bytes = 8 * KIB + used * (int64_t)(1 + sizeof(struct wire_slot));

	/* A process that changes its user goes on at the first one's cost. */
	account = pool->charge.account ? pool->charge.account : account;

	const char *why = quota_charge(&pool->charge, account, QUOTA_MEMORY, bytes);

	if (why && !force)
		return why;
	quota_force(&pool->charge, account, QUOTA_MEMORY, bytes);
	pool->chunks_charged = used;
	return NULL;
}

void pool_mark_fetched(struct pool *pool, uint64_t daemon_id)
{
	atomic_store(&pool->shared->fetched_by, daemon_id);
}

bool pool_is_unloaded(const struct pool *pool)
{
	return atomic_load(&pool->shared->unloaded);
}

static void read_host_tids(struct pool *pool, pid_t pid)
{
	DIR *dir = proc_list(pid, "task");

	pool->next_tids_ns = units_now_ns(CLOCK_MONOTONIC) + TIDS_INTERVAL_NS;
	if (!dir)
		return;
	map_free(&pool->host_tids);
	for (const struct dirent *entry; (entry = readdir(dir));) {
		intptr_t tid = strtol(entry->d_name, NULL, 10);

		pool->work += THREAD_NAME_COST;
		if (tid)
			map_put(&pool->host_tids, proc_inner_id(pid, (pid_t)tid), 0, (void *)tid);
	}
	closedir(dir);
}

/* Puts the chunk's tid into the daemon's pid namespace. False if its thread was never seen alive.
 */
static bool place_thread(struct pool *pool, const struct stored_process *process,
			 struct wire_chunk *chunk)
{
	chunk->flags &= ~WIRE_CHUNK_HOST_TID;
	if (process->inner_pid == process->pid)
		return true;
	if (!map_get(&pool->host_tids, chunk->tid, 0) && !(chunk->flags & WIRE_CHUNK_LAST) &&
	    units_now_ns(CLOCK_MONOTONIC) >= pool->next_tids_ns)
		read_host_tids(pool, process->pid);

	void *tid = map_get(&pool->host_tids, chunk->tid, 0);
	if (tid) {
		chunk->tid = (int32_t)(intptr_t)tid;
		chunk->flags |= WIRE_CHUNK_HOST_TID;
	}
	return tid;
}

static int drain_names(struct pool *pool, struct source *source)
{
	/* In this order: if they are equal, nothing was half written when the first was read. */
	uint32_t written = atomic_load(&pool->shared->names_written);
	uint32_t reserved = atomic_load(&pool->shared->names_reserved);

	if (reserved == pool->names_seen[0] && written == pool->names_seen[1])
		return 0;
	if (reserved > pool->layout.names_size)
		return -EBADMSG;

	int r = store_put_names(source, pool->names_settled, reserved,
				(struct place){ .fd = pool->fd, .offset = pool->layout.names });
	if (r < 0)
		return r == -EDQUOT ? 0 : r;
	pool->work += reserved - MIN(reserved, pool->names_settled);
	pool->names_seen[0] = reserved;
	pool->names_seen[1] = written;
	if (written == reserved)
		pool->names_settled = reserved;
	return 0;
}

static int drain_hits(struct pool *pool, struct source *source)
{
	uint32_t shards = atomic_load(&pool->shared->hit_shards);
	uint32_t count = atomic_load(&pool->shared->hits_used);
	int r = 0;

	if (!count || count > pool->layout.hit_count)
		return count ? -EBADMSG : 0;

	pool->work += (int64_t)(count * sizeof(uint64_t)) * (2 + __builtin_popcount(shards));

	uint64_t *sums = mem_zero(2 * count * sizeof(*sums)), *shard = sums + count;
	for (; r == 0 && shards; shards &= shards - 1) {
		int i = __builtin_ctz(shards);

		r = file_read_at(pool->fd, shard, count * sizeof(*shard),
				 pool->layout.hits +
					 (off_t)(i * sizeof(*shard)) * pool->layout.hit_count);
		for (uint32_t j = 0; j < count; j++)
			sums[j] += shard[j];
	}
	if (r == 0)
		r = store_put_hits(source, sums, count);
	free(sums);
	return r == -EDQUOT ? 0 : r;
}

static int drain_chunk(struct pool *pool, struct source *source, uint32_t index,
		       enum pool_depth depth, bool is_surplus)
{
	struct wire_slot *shared = &pool->slots[index], slot;
	/* Acquire: pairs with the client's release of WIRE_FULL, after which the slot is final. */
	uint8_t state = atomic_load_explicit(&pool->states[index], memory_order_acquire);

	if (state != WIRE_FULL && (state != WIRE_WRITING || depth == POOL_FULL_CHUNKS))
		return 0;

	/* Acquire: pairs with encoder_publish(), so the bytes that it counts are there to be read.
	 */
	uint64_t commit = __atomic_load_n(&shared->chunk.commit, __ATOMIC_ACQUIRE);
	memcpy(&slot, shared, sizeof(slot));
	slot.chunk.commit = commit;
	slot.chunk.lost = __atomic_load_n(&shared->chunk.lost, __ATOMIC_RELAXED);
	if (place_thread(pool, source->process, &slot.chunk) && depth == POOL_FOR_A_DUMP &&
	    state == WIRE_WRITING && !(slot.chunk.flags & WIRE_CHUNK_NAMED)) {
		proc_thread_name(source->process->pid, slot.chunk.tid, slot.chunk.name);
		pool->work += THREAD_NAME_COST;
	}

	uint64_t received = source->received, copied = source->copied_bytes;
	/* A watcher of the store must find the name of every record that `commit` counts. */
	int r = drain_names(pool, source);
	if (r < 0)
		return r;
	if (!(is_surplus && state == WIRE_FULL && store_pass_over(source, &slot)))
		r = store_put_chunk(source, &slot, state == WIRE_FULL,
				    (struct place){ .fd = pool->fd,
						    .offset = pool->layout.chunks +
							      (off_t)index * WIRE_CHUNK_SIZE });
	if (r < 0)
		return r;
	if (source->received != received || source->copied_bytes != copied || state == WIRE_FULL)
		pool->work += CHUNK_COST + (int64_t)(source->copied_bytes - copied);
	if (shared->taken != commit || shared->taken_lost != slot.chunk.lost) {
		shared->taken = commit;
		shared->taken_lost = slot.chunk.lost;
	}
	if (state != WIRE_FULL)
		return 0;
	/* Release: pairs with the claim in the library. It is stored, so it may be written over. */
	atomic_store_explicit(&pool->states[index], WIRE_FREE, memory_order_release);
	pool->busy_until = MAX(pool->busy_until, index + 1);
	return 0;
}

static int compare_ready(const void *left, const void *right)
{
	const struct ready *a = left, *b = right;

	return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* A thread's chunks must reach the store in order, with none skipped. So this takes only those that
 * had been claimed before it began, and takes them by sequence. */
static int drain_chunks(struct pool *pool, struct source *source, enum pool_depth depth,
			int64_t allowance)
{
	uint64_t latest = atomic_load(&pool->shared->sequence);
	uint32_t used = chunks_used(pool);
	ARRAY(struct ready) ready = { 0 };
	size_t done = 0, full = 0;
	bool was_counted = false;
	int r = 0;

	/* It has grown since it was charged. */
	if (used > pool->chunks_charged && pool_charge(pool, pool->charge.account, false))
		return 1;
	for (uint32_t i = 0; r == 0 && i < used; i++) {
		uint8_t state = atomic_load_explicit(&pool->states[i], memory_order_acquire);

		if (state != WIRE_WRITING && state != WIRE_FULL)
			continue;

		/* Stopping at the first hole keeps a client from having us fill them all. */
		uint64_t sequence =
			__atomic_load_n(&pool->slots[i].chunk.sequence, __ATOMIC_RELAXED);
		if (!sequence)
			r = -EBADMSG;
		else if (sequence <= latest)
			ARRAY_PUSH(ready, (struct ready){ sequence, i });
		full += state == WIRE_FULL;
		was_counted |= sequence == source->process->passed_over;
	}
	if (ready.len > 1)
		qsort(ready.items, ready.len, sizeof(*ready.items), compare_ready);

	/* A daemon died before it freed the chunk that it had passed over. Passing over an older
	 * one now would erase the only record of that. */
	size_t surplus = was_counted ? 0 : store_surplus(source, full);
	/* The search is paid for afterwards, so that every call gets somewhere. */
	for (allowance += pool->work; r == 0 && done < ready.len && pool->work < allowance; done++)
		r = drain_chunk(pool, source, ready.items[done].index, depth, done < surplus);
	pool->work += used + (int64_t)ready.len * SLOT_COST;
	free(ready.items);
	return r < 0 ? r : done < ready.len;
}

int pool_drain(struct pool *pool, struct source *source, enum pool_depth depth, int64_t *allowance)
{
	struct stored_process *process = source->process;
	uint64_t lost = atomic_load(&pool->shared->lost);

	if (lost > STORE_LOST_MAX)
		return -EBADMSG;
	store_put_lost(source, lost);
	if (memcmp(process->name, pool->shared->name, sizeof(process->name)) != 0)
		memcpy(process->name, pool->shared->name, sizeof(process->name));
	atomic_store(&pool->shared->sealed, 0);
	if (depth == POOL_FOR_A_DUMP)
		pool->next_tids_ns = 0;

	/* Names before, in case the daemon dies; and after, for those that the chunks have added.
	 */
	int r = drain_names(pool, source);
	int more = r < 0 ? r : drain_chunks(pool, source, depth, *allowance);
	if (more == 0 && depth != POOL_FULL_CHUNKS)
		r = drain_hits(pool, source);
	if (more >= 0 && r == 0)
		r = drain_names(pool, source);
	*allowance -= pool->work;
	pool->work = 0;
	return r < 0 ? r : more;
}

void pool_trim(struct pool *pool)
{
	uint32_t keep = pool->busy_until + WARM_CHUNKS;

	for (uint32_t first = keep, end; first < pool->warm_until; first = end + 1) {
		for (end = first;
		     end < pool->warm_until &&
		     atomic_compare_exchange_strong(&pool->states[end], &(uint8_t){ WIRE_FREE },
						    WIRE_TRIMMING);)
			end++;
		if (end > first)
			fallocate(pool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				  pool->layout.chunks + (off_t)first * WIRE_CHUNK_SIZE,
				  (off_t)(end - first) * WIRE_CHUNK_SIZE);
		for (uint32_t i = first; i < end; i++)
			atomic_store(&pool->states[i], WIRE_FREE);
	}
	pool->warm_until = MAX(pool->busy_until, MIN(keep, pool->warm_until));
	pool->busy_until = 0;
}

bool pool_take_trigger(struct pool *pool)
{
	uint32_t before = pool->triggers;

	pool->triggers = atomic_load(&pool->shared->triggers);
	return pool->triggers != before;
}

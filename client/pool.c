#include "pool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <weft.h>
#include <weft_encode.h>

#define RETRY_NS (1000 * NS_PER_MS)
#define LOCKED_DEFAULT_MAX (64u << 20) /* no system's default RLIMIT_MEMLOCK was ever more */
#define PAGE_MAX 65536u
#define NOEXEC_SEAL 8u /* MFD_NOEXEC_SEAL, from Linux 6.3 */

static struct pool *_Atomic no_pool;
struct pool *_Atomic *_Atomic weft_pool_cell = &no_pool;

static struct pool *_Atomic latest; /* unlike the cell, a child inherits this */
static _Atomic uint32_t epochs, abandoned_epoch;
static _Atomic int failure;
static _Atomic uint64_t unplaced_lost;
static _Atomic int64_t next_try_ns;
static char process_name[WIRE_LABEL_SIZE];

static bool make_cell(void)
{
	struct pool *_Atomic *expected = &no_pool;

	if (atomic_load(&weft_pool_cell) != expected)
		return true;

	void *cell = weft_sys_allocate(sizeof(*expected));
	if (!cell)
		return false;

	/* Without this a child of _Fork() or clone() would write into its parent's chunk. */
	bool wiped = madvise(cell, sizeof(*expected), MADV_WIPEONFORK) == 0;
	if (!wiped || !atomic_compare_exchange_strong(&weft_pool_cell, &expected, cell))
		weft_sys_free(cell, sizeof(*expected));
	return wiped;
}

/* Address space costs nothing, unless it is limited. A file past its limit would be a SIGXFSZ.
 * mlockall() counts all of it against the limit of locked memory, so that applies if the program is
 * `locking` already, or if somebody has raised the limit so that it can. */
static uint32_t choose_size(bool locking)
{
	uint32_t size = sizeof(void *) < 8 ? WIRE_POOL_MAX / 32 : WIRE_POOL_MAX;
	struct rlimit space, file, locked;

	if (getrlimit(RLIMIT_AS, &space) < 0 || getrlimit(RLIMIT_FSIZE, &file) < 0 ||
	    getrlimit(RLIMIT_MEMLOCK, &locked) < 0)
		return 0;
	locking |= locked.rlim_cur > LOCKED_DEFAULT_MAX;
	while (size > space.rlim_cur / 16 || size > file.rlim_cur ||
	       (locking && size > locked.rlim_cur / 8))
		size /= 2;
	errno = file.rlim_cur < WIRE_POOL_MIN ? EFBIG : ENOMEM;
	return size;
}

static bool make_memory(struct pool *pool)
{
	const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
	int fd = memfd_create("weft", flags | NOEXEC_SEAL);

	if (fd < 0 && errno == EINVAL)
		fd = memfd_create("weft", flags);
	if (!weft_sys_hold(&pool->memory, fd))
		return false;
	fd = pool->memory.fd;
	if (ftruncate(fd, pool->size) < 0 ||
	    syscall(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return false;

	/* mlockall() would fill every accessible page, so each region is opened as it grows. */
	void *memory = mmap(NULL, pool->size, PROT_NONE, MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (memory == MAP_FAILED)
		return false;
	pool->shared = memory;
	madvise(memory, pool->size, MADV_DONTDUMP);
	return madvise(memory, pool->size, MADV_DONTFORK) == 0 &&
	       mprotect(memory, pool->layout.names, PROT_READ | PROT_WRITE) == 0;
}

/* Each exec draws these 128 bits anew. libc keeps secrets in them, so only a 32-bit digest leaves.
 */
static uint64_t identify_image(void)
{
	const void *drawn = (const void *)getauxval(AT_RANDOM);
	uint64_t words[2] = { 0 };

	if (drawn)
		memcpy(words, drawn, sizeof(words));
	return (uint32_t)sys_mix(sys_mix(words[0]) + sys_mix(~words[1]));
}

/* A byte at a time, since any number of threads may name the process at once. */
static void copy_name(char *to, const char *from)
{
	for (size_t i = 0; i < WIRE_LABEL_SIZE; i++)
		__atomic_store_n(&to[i], __atomic_load_n(&from[i], __ATOMIC_SEQ_CST),
				 __ATOMIC_SEQ_CST);
}

static void describe(struct wire_pool *shared)
{
	int64_t best_ns = INT64_MAX;

	shared->magic = WIRE_MAGIC;
	shared->version = WIRE_VERSION;
	shared->pool_id = weft_sys_unique();
	shared->image = identify_image();
	shared->pid = getpid();
	shared->parent_pid = getppid();
	encoder_label(shared->name, sizeof(shared->name), program_invocation_short_name);
	for (int i = 0; i < 4; i++) {
		int64_t before_ns = wire_clock_ns(CLOCK_MONOTONIC);
		int64_t unix_ns = wire_clock_ns(CLOCK_REALTIME);
		int64_t took_ns = wire_clock_ns(CLOCK_MONOTONIC) - before_ns;

		if (took_ns < best_ns) {
			best_ns = took_ns;
			shared->created_unix_ns = unix_ns;
			shared->created_monotonic_ns = before_ns + took_ns / 2;
		}
	}
}

static void discard(struct pool *pool)
{
	int error = errno;

	if (pool->shared)
		munmap(pool->shared, pool->size);
	weft_sys_release(&pool->memory);
	weft_sys_free(pool, sizeof(*pool));
	errno = error;
}

static COLD struct pool *make_pool(bool locking)
{
	uint32_t size = choose_size(locking);
	struct pool *pool = size >= WIRE_POOL_MIN ? weft_sys_allocate(sizeof(*pool)) : NULL;

	if (!pool)
		return NULL;
	pool->size = size;
	pool->layout = wire_layout(size);
	pool->epoch = atomic_fetch_add(&epochs, 1) + 1;
	pool->replaces = atomic_load(&abandoned_epoch);
	if (!make_memory(pool)) {
		discard(pool);
		return NULL;
	}
	describe(pool->shared);
	return pool;
}

static void release_descriptors(struct pool *inherited)
{
	if (inherited) {
		weft_sys_release(&inherited->memory);
		weft_sys_release(&inherited->socket);
	}
}

struct pool *weft_pool_get(void)
{
	struct pool *pool = pool_current(), *winner = NULL;

	if (pool || wire_clock_ns(CLOCK_MONOTONIC_COARSE) < atomic_load(&next_try_ns))
		return pool;
	if (make_cell() && !(pool = make_pool(false)) && errno == EAGAIN)
		pool = make_pool(true);
	if (!pool) {
		atomic_store(&failure, errno);
		atomic_store(&next_try_ns, wire_clock_ns(CLOCK_MONOTONIC_COARSE) + RETRY_NS);
		return pool_current();
	}
	/* Threads that start together each make one, so that none has to wait for another. */
	if (!atomic_compare_exchange_strong(atomic_load(&weft_pool_cell), &winner, pool)) {
		discard(pool);
		return winner;
	}
	release_descriptors(atomic_exchange(&latest, pool));
	if (__atomic_load_n(process_name, __ATOMIC_SEQ_CST))
		copy_name(pool->shared->name, process_name);
	weft_pool_lose(0);
	return pool;
}

void weft_pool_disown(void)
{
	release_descriptors(atomic_exchange(&latest, NULL));
	atomic_store(atomic_load(&weft_pool_cell), NULL); /* an emulator may not have wiped it */
	atomic_store(&unplaced_lost, 0);
	atomic_store(&abandoned_epoch, 0);
}

void weft_pool_unload(void)
{
	struct pool *pool = pool_current();

	atomic_store(&next_try_ns, INT64_MAX);
	if (pool) {
		atomic_store(&pool->shared->unloaded, 1);
		munmap(pool->shared, pool->size);
	}
	weft_pool_disown();
	atomic_store(&weft_pool_cell, &no_pool);
}

int weft_pool_error(void)
{
	return atomic_load(&failure);
}

void weft_pool_abandon(struct pool *pool)
{
	struct pool *expected = pool;
	uint64_t lost = 0;

	atomic_store(&abandoned_epoch, pool->epoch);
	if (!atomic_compare_exchange_strong(atomic_load(&weft_pool_cell), &expected, NULL))
		return;
	for (uint32_t i = 0; i < atomic_load(&pool->shared->chunks_used); i++) {
		const struct wire_slot *slot = &pool_slots(pool)[i];
		uint8_t state = atomic_load(&pool_states(pool)[i]);

		if (state == WIRE_WRITING || state == WIRE_FULL)
			lost += (__atomic_load_n(&slot->chunk.commit, __ATOMIC_RELAXED) >> 32) -
				(slot->taken >> 32) + slot->chunk.lost - slot->taken_lost;
	}
	weft_pool_lose(lost);
	/* It stays mapped, since other threads may be in the middle of an event. */
	madvise(pool_at(pool, pool->layout.chunks), atomic_load(&pool->usable_chunks), MADV_REMOVE);
}

static void raise_to(_Atomic uint32_t *value, uint32_t least)
{
	uint32_t seen = atomic_load(value);

	while (seen < least && !atomic_compare_exchange_weak(value, &seen, least))
		;
}

bool weft_pool_extend(struct pool *pool, _Atomic uint32_t *usable, uint32_t offset, uint32_t wanted,
		      uint32_t size)
{
	if (wanted <= atomic_load(usable))
		return true;
	if (wanted > size)
		return false;
	wanted = wire_align(wanted + wanted / 2, PAGE_MAX);
	wanted = wanted < size ? wanted : size;
	if (mprotect(pool_at(pool, offset), wanted, PROT_READ | PROT_WRITE) < 0)
		return false;
	raise_to(usable, wanted);
	return true;
}

int weft_pool_claim(struct pool *pool)
{
	_Atomic uint8_t *states = pool_states(pool);
	uint32_t count = WIRE_BACKLOG_CHUNKS + atomic_load(&pool->threads);

	count = count < pool->layout.chunk_count ? count : pool->layout.chunk_count;
	for (uint32_t i = 0; i < count; i++) {
		/* Eight at a time: a full pool is searched again and again. */
		uint64_t word = atomic_load_explicit((_Atomic uint64_t *)&states[i & ~7u],
						     memory_order_relaxed);
		uint8_t expected = WIRE_FREE;

		if (!((word - 0x0101010101010101) & ~word & 0x8080808080808080)) {
			i |= 7;
			continue;
		}
		if (atomic_load_explicit(&states[i], memory_order_relaxed) != WIRE_FREE)
			continue;
		if (!weft_pool_extend(pool, &pool->usable_chunks, pool->layout.chunks,
				      (i + 1) * WIRE_CHUNK_SIZE,
				      pool->layout.chunk_count * WIRE_CHUNK_SIZE))
			return -1;
		/* Acquire: pairs with the daemon's release of WIRE_FREE, after its last read. */
		if (atomic_compare_exchange_strong(&states[i], &expected, WIRE_CLAIMED)) {
			raise_to(&pool->shared->chunks_used, i + 1);
			return (int)i;
		}
	}
	return -1;
}

void weft_pool_lose(uint64_t events)
{
	atomic_fetch_add(&unplaced_lost, events);

	struct pool *pool = pool_current();
	if (pool)
		atomic_fetch_add(&pool->shared->lost, atomic_exchange(&unplaced_lost, 0));
}

void weft_process_name(const char *name)
{
	char label[WIRE_LABEL_SIZE];

	encoder_label(label, sizeof(label), name);
	copy_name(process_name, label);

	struct pool *pool = pool_current();
	if (pool)
		copy_name(pool->shared->name, label);
}

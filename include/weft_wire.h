/* weft_wire.h - what libweft and weftd share: the state page, the greeting, the pool and its
 * records. docs/protocol.md tells how they are used. All integers are in the host's order.
 * A released layout changes only by giving meaning to reserved bytes and unused numbers. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <weft_site.h>

#define WIRE_MAGIC 0x74666577u	       /* "weft" */
#define WIRE_MAGIC_NO_POOL 0x21666577u /* "wef!" */
#define WIRE_VERSION 1u

#define WIRE_CLIENTS_DIR "/clients"
#define WIRE_STATE_FILE WIRE_CLIENTS_DIR "/state"
#define WIRE_EVENTS_SOCKET WIRE_CLIENTS_DIR "/events.sock"
#define WIRE_TEXT_SOCKET WIRE_CLIENTS_DIR "/text.sock"
#define WIRE_OWN_CATEGORY "weft" /* passes every filter */
/* A function whose name the reader looks up in the entry's file: in this category, a name of this
 * prefix, its address in the file as 16 hex digits, and the file's build id in hex. */
#define WIRE_FUNCTION_CATEGORY "function"
#define WIRE_FUNCTION_PREFIX "@"

enum {
	WIRE_CHUNK_SIZE = 32768,
	WIRE_BACKLOG_CHUNKS = 2048, /* how many a pool may use, besides one for each thread */
	WIRE_WAKE_CHUNKS = 16,
	WIRE_DEPTH_MAX = 250,
	WIRE_LABEL_SIZE = 64,
	WIRE_TEXT_MAX = 4096, /* longer strings are cut, and end in an ellipsis */
	WIRE_NAME_MAX = 1024,
	WIRE_KEY_MAX = 63,
	WIRE_ARGS_MAX = 64,
	WIRE_ARG_BYTES_MAX = 16384,
	WIRE_FEATURE_MAX = 1 << 20,
	WIRE_HIT_SHARDS = 32,
};

/* The state page. */

enum wire_clock {
	WIRE_CLOCK_MONOTONIC,
	WIRE_CLOCK_COUNTER, /* the TSC, or cntvct */
};

struct wire_config {
	uint64_t daemon_id; /* differs for each run of the daemon; 0 once it has stopped */
	uint32_t clock_era; /* changes when ticks stop being comparable with earlier ones */
	uint8_t clock;
	uint8_t writers_wait; /* for room in a full pool, while the daemon makes progress */
	uint8_t has_captures; /* for the next daemon, should this one die */
	uint8_t has_recorder; /* likewise: the first of `filters` is the flight recorder's */
	uint8_t reserved[48];
	/* For each consumer its lowest level plus 1, its category filter and a NUL; then a NUL. An
	 * event is recorded if any of them wants it. With FILTER_SCOPED in the level, a decimal uid
	 * and a comma come before the filter, which is only for that user. The last bytes are
	 * always NUL. */
	char filters[8000];
};

struct wire_state {
	uint32_t magic, version;
	uint64_t page_id;
	_Atomic uint32_t generation; /* above 1; its lowest bit picks the config */
	uint8_t reserved[44];
	_Atomic uint32_t heartbeat;	/* changes as the daemon works, if writers wait */
	_Atomic uint32_t ticked_unix_s; /* falls behind once the daemon is killed or stopped */
	uint8_t reserved_too[56];
	struct wire_config configs[2];
};

/* The first packet on the events socket. It carries the pool's descriptor, unless the program has
 * closed that. Any later packet asks the daemon to drain the pool.
 * With WIRE_MAGIC_NO_POOL it is the only packet, and `pool_id` is the errno that says why. */
struct wire_hello {
	uint32_t magic, version;
	uint64_t pool_id;
};

/* The pool: this header, then the regions of wire_layout(). */

struct wire_pool {
	uint32_t magic, version;
	uint64_t pool_id;
	uint64_t image;		 /* the same for all pools of a process, until it calls exec */
	int64_t created_unix_ns; /* this moment on two clocks shows a time namespace's offset */
	int64_t created_monotonic_ns;
	int32_t pid, parent_pid; /* in its own namespace */
	_Atomic uint64_t lost;	 /* events dropped by threads that had no chunk */
	_Atomic uint32_t chunks_used, names_reserved, names_written, hits_used;
	_Atomic uint32_t sealed; /* chunks since the daemon last set this to 0 */
	_Atomic uint32_t triggers;
	_Atomic uint64_t sequence;   /* the latest given to a chunk */
	_Atomic uint32_t hit_shards; /* a bit for each that has been added to */
	_Atomic uint32_t unloaded;   /* not 0 once its copy of the library is gone */
	uint64_t page_id;	     /* of the state page whose daemons it is meant for */
	_Atomic uint64_t
		fetched_by; /* the daemon's: its id, if it took the pool without being sent it */
	uint8_t reserved[80];
	char name[WIRE_LABEL_SIZE];
};

enum wire_chunk_state {
	WIRE_FREE,
	WIRE_CLAIMED, /* its slot is being filled in */
	WIRE_WRITING,
	WIRE_FULL,
	WIRE_TRIMMING,
};

enum wire_chunk_flag {
	WIRE_CHUNK_TIMED = 1,	   /* some record has a time of its own */
	WIRE_CHUNK_LAST = 2,	   /* its thread has exited */
	WIRE_CHUNK_NAMED = 4,	   /* by weft_thread_name(), so the kernel's name does not count */
	WIRE_CHUNK_ROW = 8,	   /* no thread, but a row called `name` */
	WIRE_CHUNK_APART = 16,	   /* a row too, if its process also has a pool */
	WIRE_CHUNK_HOST_TID = 128, /* the daemon's: it has put `tid` into its own namespace */
};

/* What is known about a chunk besides its records. Only `commit` is ordered with those. */
struct wire_chunk {
	uint64_t commit;   /* events << 32 | bytes */
	uint64_t sequence; /* from 1, within the pool */
	uint32_t thread;   /* tells apart threads with one tid */
	int32_t tid;
	uint32_t clock_era;
	uint8_t flags;
	uint8_t kept_depth; /* while dropping, the thread ended its spans from this depth on */
	uint16_t reserved;
	uint64_t lost; /* events that the thread dropped while it held this chunk */
	/* In ticks, or 0: with losses, the last drop for want of room; without, when it filled up.
	 */
	uint64_t until;
	char name[WIRE_LABEL_SIZE];
};

struct wire_slot {
	struct wire_chunk chunk;
	uint64_t taken, taken_lost; /* the daemon's: the `commit` and `lost` that it has stored */
};

/* Offsets and counts follow from the pool's size alone. */
struct wire_layout {
	uint32_t states, slots, names, hits, chunks;
	uint32_t names_size, hit_count, chunk_count;
};

#define WIRE_POOL_MIN (UINT32_C(1) << 20)
#define WIRE_POOL_MAX (UINT32_C(1) << 30)

/* `size` is a power of two between those. Each shard has its own array of `hit_count` sums. */
static inline struct wire_layout wire_layout(uint32_t size)
{
	const uint32_t page = 65536; /* the largest in use */
	uint32_t most_chunks = size / WIRE_CHUNK_SIZE;
	uint32_t table = size / 64 > page ? size / 64 : page;
	struct wire_layout layout = { .states = sizeof(struct wire_pool), .names_size = table };

	layout.slots = (layout.states + most_chunks + 127) & ~127u;
	layout.names =
		(layout.slots + most_chunks * (uint32_t)sizeof(struct wire_slot) + page - 1) &
		~(page - 1);
	layout.hits = layout.names + table;
	layout.hit_count = 2 * table / WIRE_HIT_SHARDS / sizeof(uint64_t);
	layout.chunks = layout.hits + 2 * table;
	layout.chunk_count = (size - layout.chunks) / WIRE_CHUNK_SIZE;
	return layout;
}

/* The names table: entries of a multiple of 8 bytes. An entry's id is 1 + its offset / 8. */

enum wire_kind {
	/* Below these are the values of enum weft_kind. */
	WIRE_KIND_TRIGGER = 32,
	WIRE_KIND_CHAIN_OUT,
	WIRE_KIND_CHAIN_IN,
	WIRE_KIND_TRACK,    /* the strings are its device, name and label */
	WIRE_KIND_METADATA, /* the name is its key, and one argument follows */
	WIRE_KIND_FEATURE,  /* `number` bytes follow */
	/* Only the daemon's own sources write the rest. */
	WIRE_KIND_BEGIN, /* of a span that the reader pairs, in order of time */
	WIRE_KIND_END,
	WIRE_KIND_NESTED_BEGIN, /* async, paired by id and by track or else category, not by name */
	WIRE_KIND_NESTED_END,
	WIRE_KIND_NESTED_INSTANT,
	WIRE_KIND_FLOW_TO_NEXT, /* a WEFT_KIND_FLOW_IN that belongs to the next span to begin */
};

/* The value of a WIRE_KIND_CHAIN_OUT or _IN, from as much of the ids as HiTrace's form carries. */
static inline uint64_t wire_call_id(uint64_t chain_low, uint64_t span)
{
	return (chain_low << 4 >> 4) * UINT64_C(0x9e3779b97f4a7c15) ^ (span << 38 >> 38);
}

struct wire_entry {
	uint32_t size; /* written first */
	uint8_t kind;  /* written last; 0 until then */
	uint8_t level;
	uint8_t scope;
	uint8_t reserved;
	uint32_t next;	 /* the library's own hash chain */
	uint32_t index;	 /* a hit counter's place in each shard */
	uint32_t number; /* a line, or a track's sort index */
	int32_t other;	 /* a device's sort index */
	/* Then category, name, file and unit, each with a NUL; then each key with a NUL. */
};

#define WIRE_ENTRY_ALIGN 8u
#define WIRE_ENTRY_STRINGS 4

/* Records: each starts with a 32-bit word, and is a multiple of 4 bytes long.
 *
 * If the word's lowest bit is set it is a whole record, the end of the innermost span, and the rest
 * of it is the time. Otherwise it is id << 8 | flags | type, and there follow: a 32-bit time; a
 * 64-bit value if WIRE_HAS_VALUE; a 32-bit length and that many bytes of arguments if
 * WIRE_HAS_ARGS. Times are ticks since the latest WIRE_TIME, which starts every chunk. */
enum wire_record {
	WIRE_SHORT_END = 1,
	WIRE_BEGIN = 1 << 1,
	WIRE_END = 2 << 1,   /* an id of 1 says that an outer span's end cut it short */
	WIRE_EVENT = 3 << 1, /* the entry's kind says which */
	WIRE_REAL = 4 << 1,  /* the same, with a double for its value */
	WIRE_TIME = 5 << 1,
	WIRE_OPEN = 6 << 1,    /* an earlier span: the value is its start, and the time that start's
				  era or 0 */
	WIRE_CHAIN = 7 << 1,   /* the thread's chain from here on: four words as its "arguments" */
	WIRE_REPAIR = 8 << 1,  /* the id is an enum wire_repair */
	WIRE_KERNEL = 16 << 1, /* only in the store: its "arguments" are the kernel's events */

	WIRE_TYPE_MASK = 31 << 1,
	WIRE_HAS_VALUE = 1 << 6,
	WIRE_HAS_ARGS = 1 << 7,
};

enum wire_repair {
	WIRE_STRAY_END,
	WIRE_TOO_DEEP,
};

#define WIRE_TIME_BITS 31
#define WIRE_CHAIN_SIZE 32u

/* An argument is a byte of enum weft_type; with WIRE_OWN_KEY, a byte of length and the key (else
 * a value takes the entry's next key); then a 16-bit length and a text, or 64 bits. */
#define WIRE_OWN_KEY 0x80u

struct wire_view {
	uint32_t type, id, time, size, args_len;
	uint64_t value;
	const char *args;
};

static inline uint32_t wire_align(uint32_t size, uint32_t to)
{
	return (size + to - 1) & ~(to - 1);
}

/* Reads the record at the start of `len` untrusted bytes. Returns false if it does not fit. */
static inline bool wire_read(const char *bytes, uint32_t len, struct wire_view *view)
{
	uint32_t word;

	if (len < 4)
		return false;
	memcpy(&word, bytes, 4);
	if (word & WIRE_SHORT_END) {
		*view = (struct wire_view){ .type = WIRE_END, .time = word >> 1, .size = 4 };
		return true;
	}
	*view = (struct wire_view){ .type = word & WIRE_TYPE_MASK, .id = word >> 8, .size = 8 };
	view->size += (word & WIRE_HAS_VALUE ? 8 : 0) + (word & WIRE_HAS_ARGS ? 4 : 0);
	if (len < view->size)
		return false;
	memcpy(&view->time, bytes + 4, 4);
	if (word & WIRE_HAS_VALUE)
		memcpy(&view->value, bytes + 8, 8);
	if (word & WIRE_HAS_ARGS) {
		memcpy(&view->args_len, bytes + view->size - 4, 4);
		if (view->args_len > len || wire_align(view->args_len, 4) > len - view->size)
			return false;
		view->args = bytes + view->size;
		view->size += wire_align(view->args_len, 4);
	}
	return true;
}

struct wire_arg {
	uint32_t type, key_len, text_len;
	const char *key; /* or NULL */
	const char *text;
	uint64_t bits;
};

/* Reads the argument at the start of `len` untrusted bytes. Returns its size, or 0. */
static inline uint32_t wire_read_arg(const char *bytes, uint32_t len, struct wire_arg *arg)
{
	uint32_t at = 1;
	uint16_t text_len;

	if (len < 3)
		return 0;
	*arg = (struct wire_arg){ .type = (uint8_t)bytes[0] & ~WIRE_OWN_KEY };
	if ((uint8_t)bytes[0] & WIRE_OWN_KEY) {
		arg->key_len = (uint8_t)bytes[1];
		arg->key = bytes + 2;
		at = 2 + arg->key_len;
	}
	if (arg->type != WEFT_TYPE_TEXT && arg->type != WEFT_TYPE_NAME) {
		if (at + 8 > len)
			return 0;
		memcpy(&arg->bits, bytes + at, 8);
		return at + 8;
	}
	if (at + 2 > len)
		return 0;
	memcpy(&text_len, bytes + at, 2);
	arg->text = bytes + at + 2;
	arg->text_len = text_len;
	return at + 2 + text_len > len ? 0 : at + 2 + text_len;
}

/* Clocks. */

static inline int64_t wire_clock_ns(clockid_t clock)
{
	struct timespec now = { 0, 0 };

	clock_gettime(clock, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#if defined(__x86_64__)
#define WIRE_COUNTER_SOURCE "tsc" /* the kernel's name for it */
static inline uint64_t wire_counter(void)
{
	return __builtin_ia32_rdtsc();
}

/* Keeps a later wire_counter() from running ahead of the loads that led here. */
static inline void wire_await_loads(void)
{
	__builtin_ia32_lfence();
}
#elif defined(__aarch64__)
#define WIRE_COUNTER_SOURCE "arch_sys_counter"
static inline uint64_t wire_counter(void)
{
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}

static inline void wire_await_loads(void)
{
	__asm__ volatile("isb" ::: "memory");
}
#else
#define WIRE_COUNTER_SOURCE "none"
static inline uint64_t wire_counter(void)
{
	return (uint64_t)wire_clock_ns(CLOCK_MONOTONIC);
}

static inline void wire_await_loads(void)
{
}
#endif

static inline uint64_t wire_counter_ordered(void)
{
	wire_await_loads();
	return wire_counter();
}

_Static_assert(sizeof(struct wire_config) == 8064, "released layout");
_Static_assert(sizeof(struct wire_state) == 128 + 2 * 8064, "released layout");
_Static_assert(sizeof(struct wire_hello) == 16, "released layout");
_Static_assert(sizeof(struct wire_pool) == 256, "released layout");
_Static_assert(sizeof(struct wire_slot) == 128, "released layout");
_Static_assert(sizeof(struct wire_entry) == 24, "released layout");

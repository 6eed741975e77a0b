/* record.h - the kernel's events as the store holds them. Any thread.
 *
 * They lie in ordinary chunks, as the "arguments" of WIRE_KERNEL records, which other readers of
 * chunks step over. Each is a byte of kind, the ns since the one before, and that kind's numbers
 * and texts; all numbers are varints. A chunk describes each thread and module before it first
 * refers to one, by its position from 1, so that it means the same whatever else is evicted. */
#pragma once
#include "base/varint.h"
#include "trace/stored.h"

#define KERNEL_UID UINT32_MAX /* owns them; as no caller has it, only admins see them */
#define KERNEL_NUMBERS_MAX 6
#define KERNEL_VARINT_MAX 10
#define KERNEL_TEXT_MAX 4096
#define KERNEL_FIELDS_MAX ((size_t)1 + (size_t)(3 + KERNEL_NUMBERS_MAX) * KERNEL_VARINT_MAX)

/* Each is a source of the store, so a flood of switches does not push out the others. It is also
 * the `thread` of that source's chunks. */
enum kernel_lane {
	KERNEL_LANE_CPUS,
	KERNEL_LANE_LIVES,
	KERNEL_LANE_COUNTERS,
	KERNEL_LANE_STACKS,
	KERNEL_LANES
};

enum kernel_kind {
	KERNEL_PADDING, /* only this byte */
	KERNEL_THREAD,	/* texts: its name, and its process's */
	KERNEL_MODULE,	/* texts: its path, and its build id if that is known */
	KERNEL_SWITCH,
	KERNEL_WAKEUP,
	KERNEL_IRQ, /* at its end; text: its name */
	KERNEL_SOFTIRQ,
	KERNEL_SAMPLE, /* text: a module and an offset for each frame, root first */
	KERNEL_COUNTER,
	KERNEL_START, /* of a process; texts, as far as known: its command line, and its program */
	KERNEL_COMMAND, /* the same again, after exec */
	KERNEL_EXIT,	/* and at its end */
	KERNEL_LOST,
	KERNEL_RESUMED, /* a CPU that was offline is watched again */
	KERNEL_KINDS
};

enum kernel_counter {
	COUNTER_CPU_TIME,
	COUNTER_RSS,
	COUNTER_MINOR_FAULTS,
	COUNTER_MAJOR_FAULTS,
	COUNTER_THROTTLED,
	COUNTER_READ,
	COUNTER_WRITTEN,
	COUNTER_DISK_READ,
	COUNTER_DISK_WRITTEN,
	COUNTER_CPU_PRESSURE,
	COUNTER_MEMORY_PRESSURE,
	COUNTER_IO_PRESSURE,
	KERNEL_COUNTERS
};

#define KERNEL_CATEGORY "kernel" /* of the counters */

/* What dumps and trigger rules call each counter. */
extern const struct kernel_label {
	const char *name, *unit;
} kernel_counters[KERNEL_COUNTERS];

/* Thread 0 is none: the idle thread, an interrupt, or the host. */
struct kernel_record {
	enum kernel_kind kind;
	int64_t ts_ns; /* CLOCK_BOOTTIME */
	union {
		uint64_t numbers[KERNEL_NUMBERS_MAX];
		struct {
			uint64_t tid, pid, inner_tid, parent_pid;
			uint64_t born_ns, image_ns; /* its process's fork and latest exec, or 0 */
		} thread;
		struct {
			uint64_t inode; /* or 0 */
		} module;
		struct {
			uint64_t thread, other, cpu, id, priority; /* as in struct event */
		} sched;
		struct {
			uint64_t cpu, number, dur_ns, is_handled;
		} irq;
		struct {
			uint64_t thread, cpu;
		} sample;
		struct {
			uint64_t thread, which, value;
		} counter;
		struct {
			uint64_t thread, start_ns;
			uint64_t last_seen_ns; /* if its exit was missed */
		} life;
		struct {
			uint64_t count;
		} lost;
		struct {
			uint64_t cpu;
		} resumed;
	};
	struct str texts[2];
};

static const struct kernel_shape {
	uint8_t numbers, texts;
	uint8_t events; /* what it counts as; the store wants four bytes or more for each */
} kernel_shapes[KERNEL_KINDS] = {
	[KERNEL_THREAD] = { 6, 2, 0 },	[KERNEL_MODULE] = { 1, 2, 0 },
	[KERNEL_SWITCH] = { 5, 0, 1 },	[KERNEL_WAKEUP] = { 5, 0, 1 },
	[KERNEL_IRQ] = { 4, 1, 2 },	[KERNEL_SOFTIRQ] = { 4, 1, 2 },
	[KERNEL_SAMPLE] = { 2, 1, 1 },	[KERNEL_COUNTER] = { 3, 0, 1 },
	[KERNEL_START] = { 3, 2, 1 },	[KERNEL_COMMAND] = { 3, 2, 0 },
	[KERNEL_EXIT] = { 3, 2, 1 },	[KERNEL_LOST] = { 1, 0, 0 },
	[KERNEL_RESUMED] = { 1, 0, 0 },
};

static inline bool kernel_is_sched(enum kernel_kind kind)
{
	return kind == KERNEL_SWITCH || kind == KERNEL_WAKEUP;
}

static inline bool kernel_take_number(struct str *bytes, uint64_t *number)
{
	uint64_t value = 0;

	if (LIKELY(bytes->len && !(*bytes->text & 0x80))) {
		*number = (uint8_t)*bytes->text;
		*bytes = (struct str){ bytes->text + 1, bytes->len - 1 };
		return true;
	}
	for (size_t i = 0; i < bytes->len && i < KERNEL_VARINT_MAX; i++) {
		value |= (uint64_t)(bytes->text[i] & 0x7f) << 7 * i;
		if (!(bytes->text[i] & 0x80)) {
			*bytes = (struct str){ bytes->text + i + 1, bytes->len - i - 1 };
			*number = value;
			return true;
		}
	}
	return false;
}

/* Writes at most KERNEL_FIELDS_MAX bytes and the texts, cut to size, and returns the end. A record
 * from before `*last_ns` is moved up to it. */
char *kernel_put(char *at, const struct kernel_record *record, int64_t *last_ns);

/* Reads one chunk's bytes, which it does not trust. Set `rest` to them, and all else to zero. */
struct kernel_reader {
	struct str rest, batch;
	int64_t last_ns;
	bool is_malformed;
};

/* Returns false at the end, or at what cannot be read. */
bool kernel_read(struct kernel_reader *reader, struct kernel_record *record);

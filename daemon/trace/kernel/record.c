#include "trace/kernel/record.h"

const struct kernel_label kernel_counters[KERNEL_COUNTERS] = {
	[COUNTER_CPU_TIME] = { "cpu.time", "ns" },
	[COUNTER_RSS] = { "mem.rss", "bytes" },
	[COUNTER_MINOR_FAULTS] = { "mem.faults.minor", "" },
	[COUNTER_MAJOR_FAULTS] = { "mem.faults.major", "" },
	[COUNTER_THROTTLED] = { "cgroup.throttled", "ns" },
	[COUNTER_READ] = { "io.read", "bytes" },
	[COUNTER_WRITTEN] = { "io.written", "bytes" },
	[COUNTER_DISK_READ] = { "io.disk.read", "bytes" },
	[COUNTER_DISK_WRITTEN] = { "io.disk.written", "bytes" },
	[COUNTER_CPU_PRESSURE] = { "pressure.cpu", "%" },
	[COUNTER_MEMORY_PRESSURE] = { "pressure.memory", "%" },
	[COUNTER_IO_PRESSURE] = { "pressure.io", "%" },
};

/* Switches and wake-ups are nearly all records, so each way has a copy made for their shape. */
#define SCHED_SHAPE kernel_shapes[KERNEL_SWITCH]
#define SPECIALISED inline __attribute__((always_inline))

static SPECIALISED char *put(char *at, const struct kernel_record *record, int64_t *last_ns,
			     struct kernel_shape shape)
{
	int64_t ts_ns = MAX(record->ts_ns, *last_ns);

	*at++ = (char)record->kind;
	at = varint_put(at, ts_ns - *last_ns);
	*last_ns = ts_ns;
#pragma GCC unroll 5
	for (unsigned i = 0; i < shape.numbers; i++)
		at = varint_put(at, record->numbers[i]);
	for (unsigned i = 0; i < shape.texts; i++) {
		size_t len = MIN(record->texts[i].len, KERNEL_TEXT_MAX);

		at = varint_put(at, len);
		if (len)
			at = mempcpy(at, record->texts[i].text, len);
	}
	return at;
}

char *kernel_put(char *at, const struct kernel_record *record, int64_t *last_ns)
{
	return LIKELY(kernel_is_sched(record->kind))
		       ? put(at, record, last_ns, SCHED_SHAPE)
		       : put(at, record, last_ns, kernel_shapes[record->kind]);
}

static bool next_batch(struct kernel_reader *reader)
{
	struct wire_view view;

	if (!wire_read(reader->rest.text, reader->rest.len, &view)) {
		reader->is_malformed = reader->rest.len;
		return false;
	}
	reader->rest = (struct str){ reader->rest.text + view.size, reader->rest.len - view.size };
	if (view.type == WIRE_KERNEL)
		reader->batch = (struct str){ view.args, view.args_len };
	return true;
}

static SPECIALISED bool take_fields(struct str *bytes, struct kernel_record *record,
				    struct kernel_shape shape)
{
	uint64_t len;

#pragma GCC unroll 5
	for (unsigned i = 0; i < shape.numbers; i++)
		if (!kernel_take_number(bytes, &record->numbers[i]))
			return false;
	for (unsigned i = 0; i < shape.texts; i++) {
		if (!kernel_take_number(bytes, &len) || len > bytes->len)
			return false;
		record->texts[i] = (struct str){ bytes->text, len };
		*bytes = (struct str){ bytes->text + len, bytes->len - len };
	}
	return true;
}

bool kernel_read(struct kernel_reader *reader, struct kernel_record *record)
{
	struct str bytes;
	uint64_t since_ns;

	while (!reader->batch.len || *reader->batch.text == KERNEL_PADDING)
		if (!next_batch(reader))
			return false;

	enum kernel_kind kind = record->kind = (uint8_t)*reader->batch.text;
	bytes = (struct str){ reader->batch.text + 1, reader->batch.len - 1 };
	reader->is_malformed =
		kind >= KERNEL_KINDS || !kernel_take_number(&bytes, &since_ns) ||
		since_ns > (uint64_t)(TIME_LIMIT - reader->last_ns) ||
		!(LIKELY(kernel_is_sched(kind)) ? take_fields(&bytes, record, SCHED_SHAPE)
						: take_fields(&bytes, record, kernel_shapes[kind]));
	if (reader->is_malformed)
		return false;
	reader->batch = bytes;
	record->ts_ns = reader->last_ns += (int64_t)since_ns;
	return true;
}

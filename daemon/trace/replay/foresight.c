#include "trace/replay/foresight.h"

#include "base/file.h"

#define HALF (FORESIGHT_WINDOW / 2)
#define ENTRY_BYTES sizeof(uint32_t)

enum note_kind {
	NOTE_END,
	NOTE_LEAVING,
	NOTE_REACHING
};

_Static_assert(FORESIGHT_FLAGS < 1 << FORESIGHT_FLAG_BITS, "flags share a word with a duration");

void foresight_init(struct foresight *foresight)
{
	*foresight = (struct foresight){ .fd = -1 };
	foresight->window = mem_zero(FORESIGHT_WINDOW * ENTRY_BYTES);
	sorter_init(&foresight->notes);
}

void foresight_free(struct foresight *foresight)
{
	file_close(&foresight->fd);
	sorter_free(&foresight->notes);
	buf_free(&foresight->record);
	buf_free(&foresight->fate.end_args);
	free(foresight->fate.leaving.items);
	free(foresight->fate.reaching.items);
	free(foresight->window);
}

static void check(struct foresight *foresight, int r)
{
	if (r < 0 && !foresight->error)
		foresight->error = r;
}

/* Half stays, so that only long spans find their entry gone when they end. */
static void slide(struct foresight *foresight)
{
	if (foresight->fd < 0 && !foresight->error) {
		foresight->fd = file_scratch(file_scratch_dir());
		check(foresight, foresight->fd);
	}
	if (!foresight->error)
		check(foresight, file_write(foresight->fd, foresight->window, HALF * ENTRY_BYTES));
	memcpy(foresight->window, foresight->window + HALF, HALF * ENTRY_BYTES);
	foresight->base += HALF;
}

static char *start_note(struct foresight *foresight, enum note_kind kind, size_t size)
{
	return pack_number(buf_reserve(&foresight->record, 4 * PACKED_MAX + size), kind);
}

static void add_note(struct foresight *foresight, uint64_t ordinal, const char *end)
{
	struct str bytes = { foresight->record.data, end - foresight->record.data };

	check(foresight, sorter_add(&foresight->notes, (int64_t)ordinal, 0, bytes));
}

void foresight_put_end(struct foresight *foresight, uint64_t ordinal, int64_t dur_ns,
		       unsigned flags, struct str args)
{
	uint64_t end = (uint64_t)dur_ns << FORESIGHT_FLAG_BITS | flags;

	while (UNLIKELY(ordinal >= foresight->base + FORESIGHT_WINDOW))
		slide(foresight);
	if (LIKELY(ordinal >= foresight->base && end <= UINT32_MAX && !args.len)) {
		foresight->window[ordinal - foresight->base] = end;
		return;
	}

	char *at = start_note(foresight, NOTE_END, args.len);

	add_note(foresight, ordinal, pack_str(pack_number(at, end), args));
}

void foresight_put_arrow(struct foresight *foresight, uint64_t ordinal, bool leaving,
			 const struct arrow *arrow)
{
	char *at = start_note(foresight, leaving ? NOTE_LEAVING : NOTE_REACHING, 0);

	at = pack_number(pack_number(at, arrow->id), arrow->out_ns);
	add_note(foresight, ordinal, pack_number(at, arrow->in_ns - arrow->out_ns));
}

static void next_note(struct foresight *foresight)
{
	int r = sorter_next(&foresight->notes, &foresight->note);

	check(foresight, r);
	foresight->noted = r > 0 ? (uint64_t)foresight->note->key : UINT64_MAX;
}

static void load_window(struct foresight *foresight, uint64_t ordinal)
{
	foresight->base = ordinal - ordinal % HALF;
	check(foresight, file_read_at(foresight->fd, foresight->window, HALF * ENTRY_BYTES,
				      (off_t)(foresight->base * ENTRY_BYTES)));
}

int foresight_open(struct foresight *foresight, int64_t from_ns, int64_t to_ns)
{
	foresight->from_ns = from_ns;
	foresight->to_ns = to_ns;
	if (foresight->base) {
		slide(foresight);
		slide(foresight);
		load_window(foresight, 0);
	}
	check(foresight, sorter_open(&foresight->notes));
	if (!foresight->error)
		next_note(foresight);
	return foresight->error;
}

static void set_end(struct fate *fate, uint64_t end)
{
	fate->dur_ns = (int64_t)(end >> FORESIGHT_FLAG_BITS);
	fate->flags = end & FORESIGHT_FLAGS;
}

static void apply_note(struct foresight *foresight)
{
	struct fate *fate = &foresight->fate;
	const char *at = foresight->note->bytes.text;
	enum note_kind kind = (enum note_kind)unpack_number(&at);

	if (kind == NOTE_END) {
		set_end(fate, unpack_number(&at));

		struct str args = unpack_str(&at);

		buf_add(&fate->end_args, args.text, args.len);
		return;
	}

	struct arrow_ids *ids = kind == NOTE_LEAVING ? &fate->leaving : &fate->reaching;
	uint64_t id = unpack_number(&at);
	int64_t out_ns = (int64_t)unpack_number(&at);
	int64_t in_ns = out_ns + (int64_t)unpack_number(&at);

	if (out_ns >= foresight->from_ns && in_ns <= foresight->to_ns)
		ARRAY_PUSH(*ids, id);
}

const struct fate *foresight_get(struct foresight *foresight, uint64_t ordinal, bool with_end)
{
	struct fate *fate = &foresight->fate;

	fate->end_args.len = fate->leaving.len = fate->reaching.len = 0;
	if (with_end) {
		if (UNLIKELY(ordinal - foresight->base >= HALF && foresight->fd >= 0))
			load_window(foresight, ordinal);
		set_end(fate, foresight->window[ordinal - foresight->base]);
	}
	for (; UNLIKELY(foresight->noted <= ordinal); next_note(foresight))
		if (foresight->noted == ordinal)
			apply_note(foresight);
	return fate;
}

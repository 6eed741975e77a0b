/* format.h - the file formats: one row of formats.def each. One thread. */
#pragma once
#include "format/reader.h"
#include "format/writer.h"
#include "trace/replay/replay.h"

#define FORMAT_HEAD_BYTES ((size_t)64 * 1024)

struct format {
	const char *name;	/* for --format */
	const char *extensions; /* without dots, separated by spaces */
	const char *viewer;	/* how to open it: "open it at https://ui.perfetto.dev" */
	/* The file is made through writer_path(), so it cannot be compressed. */
	bool needs_path;
	bool is_binary; /* and so never written to a terminal */

	/* Each of these may be NULL. The sink borrows `writer`. */
	struct sink *(*new_sink)(struct writer *writer);
	/* Do these first bytes, at most 64 KiB and already decompressed, start such a file? */
	bool (*recognises)(struct str head);
	/* Adds the file's events to `input`. On failure it calls reader_fail(). */
	int (*read)(struct reader *reader, struct input *input);
};

#define FORMAT(name) extern const struct format format_##name;
#include "format/formats.def"
#undef FORMAT

extern const struct format *const format_table[]; /* ends with NULL */

/* Picks the format to write by `name`, or if that is NULL by the extension of `path`, in any
 * letter case; Perfetto's if it has none. Logs what the choices are and returns NULL otherwise. */
const struct format *format_for_output(const char *name, const char *path, bool *gzip);

/* Adds the file at `path` ("-" is standard input) to `trace` as a new input, telling its format
 * from its content. Logs the cause of a failure. */
int format_read(struct trace *trace, const char *path, struct progress *progress);

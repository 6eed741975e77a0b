/* files.c - a capture that becomes a series of files.
 * A file is written whole and then named, so every one that can be seen is complete. Until its
 * time comes, drafts of it are written under its name. */
#include <unistd.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/common/export.h"
#include "cli/common/load.h"
#include "cli/record/record.h"
#include "cli/record/series.h"
#include "format/format.h"
#include "trace/replay/carry.h"

/* A draft is the whole file so far, so they come less often as it grows, to spare the disk. */
#define DRAFT_BYTES_PER_S (512 * KIB)
#define DRAFT_NS (400 * NS_PER_MS)
/* Bytes of a file for each byte of the capture, until one has been written. They err high. */
#define BINARY_SWELL 3.0
#define TEXT_SWELL 24.0
#define FILL 0.9	    /* of --rotate-size, since the next file may swell more than the last */
#define PROCESSES_MAX 20000 /* in a file; they take memory, however few their events */
#define MEASURED_BYTES (16 * KIB)

enum edition {
	EDITION_DRAFT,
	EDITION_FILE, /* the next file has the spans that are still open */
	EDITION_LAST,
};

struct files {
	struct recording recording;
	const struct format *format;
	bool gzip;
	struct series series;
	struct carry carry;
	double swell;
	bool has_piece, has_failed;
	/* The file under way. */
	char *path;
	int64_t drafted_ns;
	uint64_t drafted_events;
	int64_t draft_bytes;
	bool follows_gap;
};

static int write_trace(struct files *files, struct trace *trace, enum edition edition,
		       struct replay *result, uint64_t *bytes)
{
	struct filter filter = { .carry = edition == EDITION_FILE ? &files->carry : NULL };
	struct writer *writer;
	int r = writer_open(&writer, files->path, files->gzip);

	if (r < 0)
		return r;
	writer->is_urgent = true;

	struct sink *sink = files->format->new_sink(writer);
	r = replay_run(trace, &filter, sink, NULL, result);
	sink->free(sink);
	if (r == 0 && (result->events || result->counts.lost))
		r = writer_commit(writer, bytes);
	writer_free(writer);
	return r;
}

static int64_t expected_bytes(const struct files *files)
{
	return (int64_t)((double)reel_size(files->recording.reel) * files->swell);
}

/* Leaves *bytes at 0 if there was nothing to write. */
static int write_edition(struct files *files, enum edition edition, uint64_t *bytes)
{
	int64_t size = reel_size(files->recording.reel);
	struct trace *trace = trace_new();
	struct replay result;
	int r = record_read_reel(&files->recording, trace);

	if (files->follows_gap)
		trace_note(
			trace,
			"the daemon was away before this file, and events are missing there; the count of lost events is an upper bound, since it has all that programs wrote meanwhile, wanted here or not");
	if (r == 0) {
		trace->inputs.items[0]->is_cut = edition == EDITION_FILE;
		r = carry_into(&files->carry, trace);
	}
	if (r == 0)
		r = write_trace(files, trace, edition, &result, bytes);
	if (r == 0 && *bytes && size >= MEASURED_BYTES)
		files->swell = (double)*bytes / (double)size;
	if (r == 0 && *bytes && edition != EDITION_DRAFT) {
		log_info("wrote %s (%s): %s events", files->path, units_size((int64_t)*bytes).text,
			 units_count(result.events).text);
		load_tell_notes(trace);
		export_tell_loss(&result);
	}
	trace_free(trace);
	return r;
}

static void begin_file(struct files *files)
{
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME), period_ns = record_options.rotate_ns;
	int64_t *due_ns = &files->recording.due_ns;

	free(files->path);
	files->path = series_next_path(&files->series);
	files->drafted_events = files->draft_bytes = 0;
	/* Files that end by their time keep to one beat. */
	if (period_ns)
		*due_ns = *due_ns <= now_ns && now_ns < *due_ns + period_ns ? *due_ns + period_ns
									    : now_ns + period_ns;
}

/* What cannot be written is counted as lost in the next file that can. */
static void end_file(struct files *files, enum edition edition)
{
	struct reel *reel = files->recording.reel;
	uint64_t bytes = 0;

	/* Room is made first, so that the cap holds while the file is being written. */
	series_prune(&files->series, record_options.total_bytes - expected_bytes(files), 1);

	int r = write_edition(files, edition, &bytes);
	if (!bytes && files->draft_bytes)
		unlink(files->path);
	if (r < 0) {
		log_error(
			"cannot write %s: %s; %s events are lost (make room, or lower --total-size)",
			files->path, strerror(-r), units_count(reel_events(reel)).text);
		files->has_failed = true;
		carry_open(&files->carry);
	} else if (bytes) {
		series_add(&files->series, files->path, (int64_t)bytes);
		series_prune(&files->series, record_options.total_bytes, 1);
		files->follows_gap = false;
	}
	carry_advance(&files->carry);
	reel_clear(reel, r < 0);
	begin_file(files);
}

static void write_draft(struct files *files)
{
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);
	int64_t pause_ns = MAX(DRAFT_NS, expected_bytes(files) * (NS_PER_S / DRAFT_BYTES_PER_S));
	uint64_t events = reel_events(files->recording.reel), bytes = 0;

	if (events == files->drafted_events || now_ns - files->drafted_ns < pause_ns)
		return;
	files->drafted_ns = now_ns;
	if (write_edition(files, EDITION_DRAFT, &bytes) < 0 || !bytes)
		return;
	files->drafted_events = events;
	files->draft_bytes = (int64_t)bytes;
	series_prune(&files->series, record_options.total_bytes - files->draft_bytes, 0);
}

static int64_t reel_bytes_of_a_file(const struct files *files)
{
	return (int64_t)((double)record_options.rotate_bytes * FILL / MAX(files->swell, FILL));
}

static void begin(struct recording *recording)
{
	begin_file(CONTAINER_OF(recording, struct files, recording));
}

static bool is_due(const struct recording *recording)
{
	return !recording->is_complete &&
	       ((recording->due_ns && units_now_ns(CLOCK_BOOTTIME) >= recording->due_ns) ||
		reel_processes(recording->reel) > PROCESSES_MAX);
}

static int add(struct recording *recording, int fd)
{
	struct files *files = CONTAINER_OF(recording, struct files, recording);
	bool must_cut = is_due(recording), has_more;
	int status = record_wind(recording, fd, reel_bytes_of_a_file(files), must_cut, &has_more);

	files->has_piece |= !status;
	for (; has_more; must_cut = false) {
		end_file(files, EDITION_FILE);
		status = record_wind(recording, -1, reel_bytes_of_a_file(files), false, &has_more);
	}
	if (status || recording->is_complete)
		return status;
	if (must_cut)
		end_file(files, EDITION_FILE);
	else
		write_draft(files);
	return EXIT_DONE;
}

/* The next daemon numbers its processes anew, so its events need a file of their own. */
static int interrupt(struct recording *recording)
{
	struct files *files = CONTAINER_OF(recording, struct files, recording);

	files->carry.has_gap = true;
	if (files->has_piece)
		end_file(files, EDITION_FILE);
	files->carry.has_gap = false;
	files->follows_gap = true;
	return EXIT_DONE;
}

static int finish(struct recording *recording)
{
	struct files *files = CONTAINER_OF(recording, struct files, recording);

	if (!files->has_piece)
		return EXIT_FAILED;
	end_file(files, EDITION_LAST);
	if (reel_events(recording->reel))
		end_file(files, EDITION_LAST); /* a small one, to count the loss */
	if (!files->series.files.len && !files->has_failed)
		log_warning("no file was written: %s", export_request.why_empty);
	return files->has_failed ? EXIT_FAILED : EXIT_DONE;
}

static void files_free(struct recording *recording)
{
	struct files *files = CONTAINER_OF(recording, struct files, recording);

	series_free(&files->series);
	carry_free(&files->carry);
	free(files->path);
	free(files);
}

static int check_folder(struct files *files, const char *path)
{
	struct writer *trial = NULL;
	int r = series_open(&files->series, path);

	files->path = series_next_path(&files->series);
	if (r == 0)
		r = writer_open(&trial, files->path, false);
	writer_free(trial);
	if (r < 0)
		log_error("cannot write %s: %s (choose a folder that you can write to, with -o)",
			  files->path, strerror(-r));
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

int record_files_new(struct recording **out)
{
	struct files *files = MEM_NEW(struct files);
	int status = export_choose("weft.pftrace", &files->format, &files->gzip);

	files->recording = (struct recording){ .begin = begin,
					       .add = add,
					       .interrupt = interrupt,
					       .finish = finish,
					       .free = files_free };
	if (!status)
		status = check_folder(files, export_request.path);
	if (status) {
		files_free(&files->recording);
		return status;
	}
	files->swell = files->format->is_binary || files->gzip ? BINARY_SWELL : TEXT_SWELL;
	*out = &files->recording;
	return EXIT_DONE;
}

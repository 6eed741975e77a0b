/* single.c - a capture that becomes one file. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/common/export.h"
#include "cli/common/live.h"
#include "cli/common/load.h"
#include "cli/record/record.h"
#include "trace/replay/iterations.h"

/* A process is known to have iterations only from its first step, so the others wait this long for
 * one that is behind. */
#define STRAGGLER_NS NS_PER_S

struct single {
	struct recording recording;
	struct iterations iterations;
	int64_t all_over_ns; /* since when every known process has been through, or 0 */
	bool has_piece;
};

static int follow_steps(struct single *single, int fd)
{
	struct iterations *iterations = &single->iterations;
	struct trace *trace = trace_new();
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);

	/* The piece before the first step stays: threads are not all drained at one moment. */
	if (!iterations->begun)
		reel_clear(single->recording.reel, false);

	int status = live_load(trace, fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (!status && iterations_follow(iterations, trace) < 0) {
		log_error("cannot read the steps (make room in %s, or set TMPDIR)",
			  file_scratch_dir());
		status = EXIT_FAILED;
	}
	trace_free(trace);
	if (iterations->busy || !iterations->begun)
		single->all_over_ns = 0;
	else if (!single->all_over_ns)
		single->all_over_ns = now_ns;
	else
		single->recording.is_complete |=
			now_ns - single->all_over_ns > STRAGGLER_NS * 9 / 10;
	return status;
}

static int add(struct recording *recording, int fd)
{
	struct single *single = CONTAINER_OF(recording, struct single, recording);
	int followed = record_options.iterations ? follow_steps(single, fd) : EXIT_DONE;
	int status = record_wind(recording, fd, INT64_MAX, false, NULL);

	single->has_piece |= !status;
	return followed ? followed : status;
}

static void tell_iterations(const struct iterations *iterations)
{
	if (!iterations->begun)
		export_request.why_empty =
			iterations->ranks.len
				? "no process reached the first iteration"
				: "no process stepped that loop (call WEFT_STEP in it)";
	else if (iterations->ended < iterations->ranks.len)
		log_warning("%zu of %zu processes had not been through all the iterations",
			    iterations->ranks.len - iterations->ended, iterations->ranks.len);
	if (iterations->from_step && iterations->latest_first_step > iterations->from_step)
		log_warning("step %" PRId64
			    " had passed, so the capture starts as late as step %" PRId64,
			    iterations->from_step, iterations->latest_first_step);
}

static int finish(struct recording *recording)
{
	struct single *single = CONTAINER_OF(recording, struct single, recording);
	struct filter filter = { 0 };

	if (!single->has_piece)
		return EXIT_FAILED;

	struct trace *trace = trace_new();
	int r = record_read_reel(recording, trace);
	if (r == 0 && record_options.iterations) {
		r = iterations_cut(&single->iterations, trace, &filter);
		tell_iterations(&single->iterations);
	}
	if (r < 0)
		log_error("cannot read the capture back: %s (make room in %s, or set TMPDIR)",
			  strerror(-r), file_scratch_dir());

	load_tell_notes(trace);

	int status = r < 0 ? EXIT_FAILED : export_trace(trace, &filter);
	trace_free(trace);
	return status;
}

static void single_free(struct recording *recording)
{
	struct single *single = CONTAINER_OF(recording, struct single, recording);

	iterations_free(&single->iterations);
	free(single);
}

int record_single_new(struct recording **out)
{
	int status = export_prepare("weft.pftrace");

	if (status)
		return status;

	struct single *single = MEM_NEW(struct single);
	single->recording = (struct recording){ .add = add, .finish = finish, .free = single_free };
	single->iterations = (struct iterations){ .loop = record_options.loop,
						  .from_step = record_options.from_step,
						  .warmup = record_options.warmup_iterations,
						  .count = record_options.iterations };
	*out = &single->recording;
	return EXIT_DONE;
}

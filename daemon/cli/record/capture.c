/* capture.c - when a capture starts and ends, and its way here from the daemon.
 * It is fetched twice a second, which is all that the daemon's death can take with it. */
#include <signal.h>

#include "base/control.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/common/export.h"
#include "cli/common/offers.h"
#include "cli/common/selection.h"
#include "cli/record/record.h"
#include "trace/decode/snapshot_load.h"

#define PIECE_NS (500 * NS_PER_MS)
#define RECONNECT_NS (50 * NS_PER_MS)

struct capture {
	struct recording *recording;
	int *control_fd;
	struct child *child; /* or NULL */
	bool is_stopped;
	bool was_overflowing;
	bool is_warming_up;
};

/* How far the daemon had got at the last cut. A later daemon counts all since then as lost. */
static int64_t position;

static int64_t now(void)
{
	return units_now_ns(CLOCK_BOOTTIME);
}

/* In slices, since a timeout does not count the time in which the host is suspended. */
static void wait_until(struct capture *capture, int64_t until_ns)
{
	do {
		int64_t wait_ns = MAX(0, MIN(until_ns - now(), PIECE_NS));

		capture->is_stopped |= capture->child ? child_wait_for(capture->child, wait_ns)
						      : child_wait_for_stop(wait_ns);
	} while (!capture->is_stopped && now() < until_ns);
}

static int request_capture(int fd)
{
	cJSON *request = record_request(), *reply = NULL;

	json_add_wide(request, "position", position);

	int status = control_call(fd, request, &reply, NULL);
	if (!position)
		position = json_get_int(reply, "position", 0);
	cJSON_Delete(reply);
	return status;
}

static int cut(struct capture *capture, bool goes_on, int *fd)
{
	cJSON *request = control_request("cut"), *reply;

	cJSON_AddBoolToObject(request, "go_on", goes_on);
	cJSON_AddBoolToObject(request, "warm_up", capture->is_warming_up);

	int status = control_call(*capture->control_fd, request, &reply, fd);
	if (status)
		return status;

	const char *overflow = json_get_text(reply, "overflow", NULL);
	if (overflow && !capture->was_overflowing)
		log_warning("events are being lost: %s", overflow);
	capture->was_overflowing = overflow;
	position = json_get_int(reply, "position", 0);
	capture->recording->sweep_ns = goes_on ? json_get_int(reply, "sweep_ns", 0) : 0;
	cJSON_Delete(reply);
	return EXIT_DONE;
}

/* The wall clock may be stepped, so it is read once. */
static int64_t start_time(void)
{
	static int64_t start_ns;

	if (!start_ns && record_options.start_ns)
		start_ns = MAX(1, now() + record_options.start_ns - units_now_ns(CLOCK_REALTIME));
	return start_ns;
}

static int stopped_early(const struct capture *capture)
{
	log_error("nothing was recorded: %s before the capture's start (see --start and --warmup)",
		  capture->child ? "the command ended" : "it was stopped");
	return EXIT_FAILED;
}

/* Programs record, so that the spans which reach into the capture are known, but none is kept. */
static int warm_up(struct capture *capture)
{
	int64_t until_ns = start_time() ? start_time() : now() + record_options.warmup_ns;
	int status = EXIT_DONE;

	capture->is_warming_up = true;
	while (!status && now() < until_ns) {
		int fd = -1;

		wait_until(capture, MIN(until_ns, now() + PIECE_NS));
		status = capture->is_stopped ? stopped_early(capture) : cut(capture, true, &fd);
		file_close(&fd);
	}
	capture->is_warming_up = false;
	return status;
}

static int resume(struct capture *capture, int64_t end_ns)
{
	char dir[DIR_PATH_SIZE];
	int64_t lost_ns = now();
	int status = capture->recording->interrupt(capture->recording);

	file_close(capture->control_fd);
	if (status || (status = control_find_dir(dir)))
		return status;
	log_info("waiting for the daemon to come back");
	while (*capture->control_fd < 0) {
		wait_until(capture, MIN(end_ns, now() + RECONNECT_NS));
		if (capture->is_stopped || now() >= end_ns)
			return EXIT_NO_DAEMON;
		*capture->control_fd = control_try_connect(dir);
	}
	status = request_capture(*capture->control_fd);
	if (!status)
		log_warning("recording again, after a gap of %s",
			    units_duration(now() - lost_ns).text);
	return status == EXIT_NO_DAEMON ? EXIT_DONE : status;
}

static int follow(struct capture *capture)
{
	struct recording *recording = capture->recording;
	int64_t cut_ns = now(), duration_ns = MIN(record_options.duration_ns, TIME_LIMIT);
	int64_t end_ns = duration_ns ? cut_ns + duration_ns : TIME_NEVER;
	int status = EXIT_DONE, fd;

	if (recording->begin)
		recording->begin(recording);
	while (!status && !recording->is_complete) {
		int64_t due_ns = recording->due_ns ? recording->due_ns : TIME_NEVER;

		wait_until(capture, MIN(MIN(cut_ns + PIECE_NS, due_ns), end_ns));
		cut_ns = now();

		bool goes_on = !capture->is_stopped && cut_ns < end_ns;
		recording->is_complete = !goes_on;
		status = cut(capture, goes_on, &fd);
		if (!status)
			status = recording->add(recording, fd);
		else if (status == EXIT_NO_DAEMON && goes_on && recording->interrupt &&
			 !capture->child)
			status = resume(capture, end_ns);
	}
	return status;
}

int record_capture(struct recording *recording, int *control_fd, struct child *child)
{
	struct capture capture = { recording, control_fd, child };

	signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error like a full disk */

	int status = warm_up(&capture);
	if (!status)
		status = follow(&capture);
	file_close(control_fd);
	return status;
}

static void announce(void)
{
	const char *hint = export_request.is_unattended ? "" : "; Ctrl-C ends it early";

	if (record_options.iterations)
		log_info("recording %s iterations%s", units_count(record_options.iterations).text,
			 hint);
	else if (record_options.duration_ns)
		log_info("recording for %s%s", units_duration(record_options.duration_ns).text,
			 hint);
	else
		log_info("recording until Ctrl-C");
}

/* It connects once beforehand, so that a missing daemon is found out now. */
static int wait_for_start(void)
{
	struct capture capture = { 0 };
	int64_t begin_ns = start_time() - record_options.warmup_ns;
	int fd;

	if (begin_ns <= now())
		return EXIT_DONE;

	int status = control_connect(&fd);
	if (status)
		return status;
	close(fd);
	log_info("starting in %s", units_duration(start_time() - now()).text);
	wait_until(&capture, begin_ns);
	return capture.is_stopped ? stopped_early(&capture) : EXIT_DONE;
}

int record_running(struct recording *recording)
{
	int fd = -1;

	export_request.why_empty =
		"no program that was chosen, and that you may see, emitted an event in those categories meanwhile";
	child_hold_signals();

	int status = wait_for_start();
	if (!status)
		status = control_connect(&fd);
	if (!status)
		status = request_capture(fd);
	if (!status) {
		announce();
		status = record_capture(recording, &fd, NULL);
	}
	file_close(&fd);
	child_release_signals();
	if (!status && selection.categories)
		offers_check_filter(selection.categories);

	int written = recording->finish(recording);
	return status ? status : written;
}

int record_wind(struct recording *recording, int fd, int64_t bytes, bool must_cut, bool *has_more)
{
	int r = fd < 0 ? 0 : reel_load(recording->reel, fd, recording->sweep_ns);

	if (r == 0)
		r = reel_wind(recording->reel, bytes, must_cut);
	if (r < 0)
		log_error(
			"cannot read the daemon's capture: %s (restart the daemon, if weft was upgraded)",
			strerror(-r));
	if (has_more)
		*has_more = r > 0;
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

int record_read_reel(struct recording *recording, struct trace *trace)
{
	int fd = reel_snapshot(recording->reel), error = reel_take_error(recording->reel);

	if (error)
		log_warning("events were lost: cannot write to %s: %s (make room, or set TMPDIR)",
			    file_scratch_dir(), strerror(-error));
	return fd < 0 ? fd : snapshot_load(trace, fd);
}

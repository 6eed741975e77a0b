/* record_capture.c - takes a capture from a daemon, and writes it. */
#include "base/control.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/export.h"
#include "cli/live.h"
#include "cli/record.h"

int record_take(int control_fd, int *snapshot_fd)
{
	cJSON *reply;
	int status = control_call(control_fd, control_request("cut"), &reply, snapshot_fd);

	if (status)
		return status;
	if (json_get(reply, "overflow"))
		log_warning("the recording stopped early: %s (make room in %s, or set TMPDIR)",
			    json_get_text(reply, "overflow", ""), file_scratch_dir());
	cJSON_Delete(reply);
	return EXIT_DONE;
}

int record_write(int snapshot_fd)
{
	struct trace *trace = trace_new();
	int status = live_load(trace, snapshot_fd);

	if (!status)
		status = export_trace(trace, NULL);
	trace_free(trace);
	return status;
}

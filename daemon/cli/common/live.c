#include "cli/common/live.h"

#include "base/control.h"
#include "base/log.h"
#include "trace/decode/snapshot_load.h"

static const char *why_empty(const cJSON *reply)
{
	if (!json_get_bool(reply, "recording"))
		return "recording is stopped (start it with 'weft start')";
	if (*json_get_text(reply, "categories", ""))
		return "no program has emitted an event in the categories being recorded (see 'weft categories')";
	return "no program that you may see has emitted an event since the buffer was last empty ('weft doctor --pid N' says why)";
}

static cJSON *snapshot_request(int64_t since_ns, uint32_t newest, bool living)
{
	cJSON *request = control_request("snapshot");

	json_add_wide(request, "since_ns", since_ns);
	json_add_int(request, "newest", newest);
	cJSON_AddBoolToObject(request, "living", living);
	return request;
}

int live_sample(int64_t since_ns, uint32_t newest, bool living, int *fd)
{
	return control_ask(snapshot_request(since_ns, newest, living), NULL, fd);
}

int live_snapshot(int *fd, const char **if_empty)
{
	cJSON *reply;
	int status = control_ask(snapshot_request(0, 0, false), &reply, fd);

	if (status)
		return status;
	*if_empty = why_empty(reply);
	cJSON_Delete(reply);
	return EXIT_DONE;
}

int live_load(struct trace *trace, int fd)
{
	int r = snapshot_load(trace, fd);

	if (r == -EBADMSG)
		log_error(
			"cannot read the daemon's snapshot (restart the daemon, if weft was upgraded)");
	else if (r < 0)
		log_error("cannot read the daemon's snapshot: %s (its buffer is intact; try again)",
			  strerror(-r));
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

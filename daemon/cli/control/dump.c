/* dump.c - `weft dump`: writes the daemon's buffer to a file. */
#include "cli/command.h"
#include "cli/common/export.h"
#include "cli/common/load.h"
#include "cli/control/incident.h"

static bool has_incident;

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)export_options },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	/* weftd passes the buffer on standard input, and with it what fired a trigger. */
	{ "snapshot", 0, OPTION_FLAG, &load_snapshot_from_stdin, NULL },
	{ "incident", 0, OPTION_FLAG, &has_incident, NULL },
	{ 0 },
};

static int run(int argc UNUSED, char **argv UNUSED)
{
	struct trace *trace = NULL;
	int status = export_prepare("weft.pftrace");

	export_request.is_unattended = load_snapshot_from_stdin;
	if (!status)
		status = load_trace(&trace, 0, NULL);
	if (!status && has_incident)
		status = incident_apply(trace, &load_filter);
	if (!status)
		status = export_trace(trace, &load_filter);
	trace_free(trace);
	return status;
}

const struct command command_dump = {
	.usage = { .command = "weft dump",
		   .summary = "write the recent past to a file; recording goes on",
		   .details =
			   "The file is weft.pftrace unless -o names another. The buffer is left as it is.",
		   .examples =
			   "weft dump -o slow.pftrace --last 10s\nweft dump -o - --format json --pid 4711 | gzip > one.json.gz",
		   .options = options },
	.run = run,
};

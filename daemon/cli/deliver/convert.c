/* convert.c - `weft convert`: any format to any format, with several inputs on one timeline. */
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/export.h"
#include "cli/common/load.h"

struct offset {
	struct str path; /* empty for the last input */
	int64_t ns;
};

static ARRAY(struct offset) offsets;

static const char *parse_offset(const char *text, UNUSED void *target)
{
	const char *equals = strrchr(text, '=');
	const char *amount = equals ? equals + 1 : text;
	struct offset offset = { .path = { text, equals ? equals - text : 0 } };

	if (units_parse_duration(amount + (*amount == '-' || *amount == '+'), &offset.ns) < 0)
		return "a duration, perhaps after a file's name, such as -1.5ms or b.json=20us";
	offset.ns *= *amount == '-' ? -1 : 1;
	ARRAY_PUSH(offsets, offset);
	return NULL;
}

/* Returns the position of the input that `path` names, in full or by its last part, or -1. */
static int find_input(struct str path, int count, char **paths)
{
	int found = -1, matches = 0;

	if (!path.len)
		return count - 1;
	for (int i = 0; i < count; i++) {
		if (str_equal(path, str_from(paths[i])))
			return i;
		if (str_equal(path, str_from(basename(paths[i])))) {
			found = i;
			matches++;
		}
	}
	return matches == 1 ? found : -1;
}

static int check_operands(int count, char **paths)
{
	if (!count || !export_request.path) {
		log_error("%s (as in 'weft convert in.json -o out.pftrace')",
			  count ? "name the output with -o" : "name a file to convert");
		return EXIT_USAGE;
	}
	for (size_t i = 0; i < offsets.len; i++) {
		if (find_input(offsets.items[i].path, count, paths) < 0) {
			log_error("--offset names '%.*s', which is not an input (give its path "
				  "as in the list of inputs)",
				  STR_FORMAT(offsets.items[i].path));
			return EXIT_USAGE;
		}
	}
	return EXIT_DONE;
}

static int run(int count, char **paths)
{
	struct trace *trace;

	int status = check_operands(count, paths);
	if (!status)
		status = export_prepare(NULL);
	if (!status)
		status = load_trace(&trace, count, paths);
	if (status)
		return status;

	for (size_t i = 0; i < offsets.len; i++) {
		int input = find_input(offsets.items[i].path, count, paths);

		trace->inputs.items[input]->correction_ns += offsets.items[i].ns;
	}
	status = export_trace(trace, &load_filter);
	trace_free(trace);
	return status;
}

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)export_options },
	{ "offset", 0, OPTION_CUSTOM, NULL, "[FILE=]DURATION",
	  "add this to the times of FILE, or of the last input; may be negative", parse_offset },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	{ 0 },
};

const struct command command_convert = {
	.usage = {
		.command = "weft convert",
		.operands = "IN... -o OUT",
		.summary = "convert, cut or merge trace files",
		.details = "An input's format is told from its content; '-' is standard input.\n"
			   "Several inputs are merged on one wall clock, with their pids kept apart.",
		.examples = "weft convert pytorch.json.gz -o pytorch.pftrace\n"
			    "weft convert huge.json --from 10s --to 12s -o part.json\n"
			    "weft convert a.pftrace b.pftrace --offset b.pftrace=-1.5ms -o both.pftrace",
		.options = options,
	},
	.run = run,
};

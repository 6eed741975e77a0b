/* main.c - `weft`: finds the command, parses its options and runs it. */
#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/command.h"

static const struct entry {
	const char *name;
	const struct command *command;
} entries[] = {
#define COMMAND(name) { #name, &command_##name },
#include "cli/commands.def"
#undef COMMAND
	{ 0 },
};

static void print_help(FILE *out)
{
	fputs("weft: trace many processes on one timeline\n\n"
	      "Usage: weft COMMAND [OPTION...]\n\nCommands:\n",
	      out);
	for (const struct entry *entry = entries; entry->name; entry++)
		fprintf(out, "  %-12s %s\n", entry->name, entry->command->usage.summary);
	fputs("\n'weft COMMAND --help' gives a command's options, and 'weft --version' the version.\n\n"
	      "Example:\n  weft record -o out.pftrace -- ./server\n",
	      out);
}

static int run(int argc, char **argv)
{
	struct suggestion suggestion = { .typed = argv[0] };

	for (const struct entry *entry = entries; entry->name; entry++) {
		if (!strcasecmp(entry->name, argv[0])) {
			int first = options_parse(&entry->command->usage, argc, argv);

			return entry->command->run(argc - first, argv + first);
		}
		text_suggest(&suggestion, entry->name);
	}
	text_suggest(&suggestion, "--help");
	text_suggest(&suggestion, "--version");
	if (suggestion.best)
		log_error("unknown command '%s' (did you mean '%s'?)", argv[0], suggestion.best);
	else if (*argv[0] == '-')
		log_error("a command must come before '%s' (see 'weft --help')", argv[0]);
	else
		log_error("unknown command '%s' (see 'weft --help')", argv[0]);
	return EXIT_USAGE;
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version")) {
		puts(PACKAGE_STRING);
		return EXIT_DONE;
	}
	if (strcmp(argv[1], "help") != 0 && strcmp(argv[1], "--help") != 0 &&
	    strcmp(argv[1], "-h") != 0)
		return run(argc - 1, argv + 1);
	if (argc > 2)
		return run(2, (char *[]){ argv[2], "--help", NULL });
	print_help(stdout);
	return EXIT_DONE;
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout)) {
		log_error("cannot write to standard output: %s", strerror(errno));
		return status ? status : EXIT_FAILED;
	}
	return status;
}

#include "base/options.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

enum {
	OPTIONS_MAX = 64,
	LONG_BASE = 256, /* getopt returns this plus the index for an option with no letter */
};

struct table {
	const struct option_spec *specs[OPTIONS_MAX];
	struct option longs[OPTIONS_MAX + 1];
	char letters[2 * OPTIONS_MAX + 3];
	size_t len;
};

static const struct option_spec help_options[] = {
	{ "help", 'h', OPTION_FLAG, NULL, NULL, "show this help" },
	{ 0 },
};

/* NOLINTNEXTLINE(misc-no-recursion): groups nest only as deep as our own tables */
static void collect(struct table *table, const struct option_spec *spec)
{
	for (; spec && spec->type != OPTION_END; spec++) {
		if (spec->type == OPTION_GROUP) {
			collect(table, spec->target);
			continue;
		}
		assert(table->len < OPTIONS_MAX);

		bool valued = spec->type != OPTION_FLAG;
		int code = spec->letter ? spec->letter : LONG_BASE + (int)table->len;
		if (spec->letter)
			sprintf(strchr(table->letters, '\0'), "%c%s", code, valued ? ":" : "");
		table->longs[table->len] = (struct option){ spec->name, valued, NULL, code };
		table->specs[table->len++] = spec;
	}
}

static void print_help(const struct usage *usage, const struct table *table)
{
	printf("%s: %s\n\nUsage: %s [OPTION...]%s%s\n", usage->command, usage->summary,
	       usage->command, usage->operands ? " " : "", usage->operands ? usage->operands : "");
	if (usage->details)
		printf("\n%s\n", usage->details);
	puts("\nOptions:");
	for (size_t i = 0; i < table->len; i++) {
		const struct option_spec *spec = table->specs[i];
		char form[64];

		if (!spec->help)
			continue;
		snprintf(form, sizeof(form), "--%s %s", spec->name, spec->value ? spec->value : "");
		printf(spec->letter ? "  -%c, " : "  %c   ", spec->letter ? spec->letter : ' ');
		printf("%-26s %s\n", form, spec->help);
	}
	puts("\nExample:");
	for (const char *line = usage->examples; *line; line += *line == '\n') {
		int len = (int)strcspn(line, "\n");

		printf("  %.*s\n", len, line);
		line += len;
	}
}

static void refuse_option(const struct usage *usage, const struct table *table, const char *word)
{
	char typed[64];
	struct suggestion suggestion = { .typed = typed };
	const char *name = word + strspn(word, "-");

	snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(name, "="), name);
	for (size_t i = 0; i < table->len; i++)
		if (table->specs[i]->help)
			text_suggest(&suggestion, table->specs[i]->name);
	if (suggestion.best)
		log_error("unknown option '%s' (did you mean '--%s'?)", word, suggestion.best);
	else
		log_error("unknown option '%s' (see '%s --help')", word, usage->command);
	exit(EXIT_USAGE);
}

const char *options_set(const struct option_spec *option, const char *text)
{
	switch (option->type) {
	case OPTION_FLAG:
		*(bool *)option->target = true;
		return NULL;
	case OPTION_TEXT:
		*(const char **)option->target = text;
		return NULL;
	case OPTION_COUNT:
		return units_parse_count(text, option->target) ? "a whole number, such as 10"
							       : NULL;
	case OPTION_SIZE:
		return units_parse_size(text, option->target) ? "a size, such as 64M or 1G" : NULL;
	case OPTION_DURATION:
		return units_parse_duration(text, option->target)
			       ? "a duration with its unit, such as 500ms, 1.5s or 2m"
			       : NULL;
	default:
		return option->parse(text, option->target);
	}
}

static bool apply(const struct usage *usage, const struct table *table, int code)
{
	size_t i = 0;

	while (table->longs[i].val != code)
		i++;
	if (table->specs[i] == help_options) {
		print_help(usage, table);
		exit(fflush(stdout) ? EXIT_FAILED : EXIT_DONE);
	}

	const char *wanted = options_set(table->specs[i], optarg);
	if (wanted)
		log_error("--%s cannot be '%s' (give %s)", table->specs[i]->name, optarg, wanted);
	return !wanted;
}

/* After an unknown letter with more behind it, as in "-last", getopt is still in that word. */
static const char *refused_word(int argc, char **argv)
{
	const char *next = optind < argc ? argv[optind] : "";
	bool is_within = optopt > 0 && optopt < LONG_BASE && next[0] == '-' && next[1] != '-' &&
			 strchr(next, optopt);

	return argv[is_within ? optind : optind - 1];
}

/* Returns -1 after a bad value. */
static int parse(const struct usage *usage, int argc, char **argv)
{
	struct table table = { 0 };

	snprintf(table.letters, sizeof(table.letters), "%s:", usage->runs_command ? "+" : "");
	collect(&table, usage->options);
	collect(&table, help_options);

	/* A last word such as "-- a comment" is text, SQL perhaps, and no option. */
	const char *last = argv[argc - 1];
	int words = argc - (!strncmp(last, "--", 2) && strchr(" \t\r\n", last[2]) && last[2]);

	optind = 0;
	for (int code; (code = getopt_long(words, argv, table.letters, table.longs, NULL)) != -1;) {
		if (code == '?')
			refuse_option(usage, &table, refused_word(words, argv));
		if (code == ':') {
			log_error("%s needs a value (see '%s --help')", argv[optind - 1],
				  usage->command);
			exit(EXIT_USAGE);
		}
		if (!apply(usage, &table, code))
			return -1;
	}
	if (optind < argc && !usage->operands) {
		if (strchr(table.letters, 'o') && strchr(argv[optind], '.'))
			log_error("unexpected argument '%s' (did you mean '-o %s'?)", argv[optind],
				  argv[optind]);
		else
			log_error("unexpected argument '%s' (see '%s --help')", argv[optind],
				  usage->command);
		exit(EXIT_USAGE);
	}
	return optind;
}

int options_parse(const struct usage *usage, int argc, char **argv)
{
	int first = parse(usage, argc, argv);

	if (first < 0)
		exit(EXIT_USAGE);
	return first;
}

bool options_parse_again(const struct usage *usage, int argc, char **argv)
{
	return parse(usage, argc, argv) >= 0;
}

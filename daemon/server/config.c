#include "server/config.h"

#include <ctype.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

#if HAVE_DECL_INI_MAX_LINE
#define LINE_MAX_BYTES 4096
#else
#define LINE_MAX_BYTES (INI_MAX_LINE - 8)
#endif
#define HEADING_MAX 48 /* inih cuts a longer one short */
#define SECTIONS_MAX 1000
#define BLANKS " \t"

static const struct config_kind *const kinds[] = {
#define SECTION(name) &config_##name,
#include "server/sections.def"
#undef SECTION
};

struct parser {
	struct config *config;
	struct config_error *error;
	unsigned line;
	struct config_section open; /* `kind` is NULL while none is */
	unsigned open_line;
};

/* Returns 0, which is also how a handler tells inih that it failed. */
static PRINTF(2, 3) int fail(struct parser *parser, const char *format, ...)
{
	va_list arguments;

	if (parser->error->line)
		return 0;
	parser->error->line = parser->line;
	va_start(arguments, format);
	vsnprintf(parser->error->message, sizeof(parser->error->message), format, arguments);
	va_end(arguments);
	return 0;
}

/* A lasting copy, without the blanks and quotes around it. */
static char *keep(struct parser *parser, const char *text)
{
	size_t len = strlen(text += strspn(text, BLANKS));

	while (len && strchr(BLANKS, text[len - 1]))
		len--;

	bool quoted = len >= 2 && strchr("\"'", *text) && text[len - 1] == *text;
	return ARRAY_PUSH(parser->config->texts,
			  quoted ? mem_copy(text + 1, len - 2) : mem_copy(text, len));
}

static void close_section(struct parser *parser)
{
	struct config_section section = parser->open;
	unsigned line = parser->line;

	if (!section.kind)
		return;
	section.values = mem_copy(section.kind->draft, section.kind->size);
	ARRAY_PUSH(parser->config->sections, section);
	parser->open.kind = NULL;

	const char *wrong = section.kind->check && !parser->error->line
				    ? section.kind->check(section.values, section.name)
				    : NULL;
	parser->line = parser->open_line;
	if (wrong)
		fail(parser, "%s", wrong);
	parser->line = line;
}

static int open_section(struct parser *parser, const struct config_kind *kind, const char *name)
{
	if (kind->is_named && !*name)
		return fail(parser, "this section needs a name (write [%s NAME])", kind->word);
	if (!kind->is_named && *name)
		return fail(parser, "this section takes no name (write [%s])", kind->word);
	if (parser->config->sections.len >= SECTIONS_MAX)
		return fail(parser, "there are more than %d sections (remove some)", SECTIONS_MAX);
	for (size_t i = 0; i < parser->config->sections.len; i++) {
		const struct config_section *other = &parser->config->sections.items[i];

		if (other->kind == kind && !strcmp(other->name, name))
			return fail(parser, "there is a section [%s%s%s] already (join the two)",
				    kind->word, *name ? " " : "", name);
	}
	if (kind->defaults)
		memcpy(kind->draft, kind->defaults, kind->size);
	else
		memset(kind->draft, 0, kind->size);
	parser->open = (struct config_section){ kind, name };
	parser->open_line = parser->line;
	return 1;
}

static int on_heading(void *context, const char *heading, const char *key UNUSED,
		      const char *value UNUSED)
{
	struct parser *parser = context;
	char *rest = keep(parser, heading), *word = strsep(&rest, BLANKS);
	struct suggestion suggestion = { .typed = word };

	close_section(parser);
	if (strlen(heading) > HEADING_MAX)
		return fail(parser, "the heading is longer than %d bytes (shorten the name)",
			    HEADING_MAX);
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		if (!strcasecmp(kinds[i]->word, word))
			return open_section(parser, kinds[i], keep(parser, rest ? rest : ""));
		text_suggest(&suggestion, kinds[i]->word);
	}
	if (suggestion.best)
		return fail(parser, "unknown section [%s] (did you mean [%s]?)", word,
			    suggestion.best);
	return fail(parser, "unknown section [%s] (see 'man weftd.conf')", word);
}

/* NOLINTNEXTLINE(misc-no-recursion): groups nest only as deep as our own tables */
static const struct option_spec *find_option(const struct option_spec *spec,
					     struct suggestion *suggestion)
{
	for (const struct option_spec *found; spec->type != OPTION_END; spec++) {
		if (spec->type == OPTION_GROUP) {
			if ((found = find_option(spec->target, suggestion)))
				return found;
		} else if (!strcmp(spec->name, suggestion->typed)) {
			return spec;
		} else {
			text_suggest(suggestion, spec->name);
		}
	}
	return NULL;
}

static const char *set_flag(bool *flag, const char *text)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t i = 0; i < COUNT_OF(words); i++) {
		if (!strcasecmp(words[i], text)) {
			*flag = i % 2;
			return NULL;
		}
	}
	return "yes or no";
}

static int on_pair(void *context, const char *heading UNUSED, const char *typed, const char *text)
{
	struct parser *parser = context;
	char *key = keep(parser, typed + strspn(typed, "-")), *value = keep(parser, text);
	struct suggestion suggestion = { .typed = key };

	for (char *c = key; *c; c++)
		*c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
	if (!parser->open.kind)
		open_section(parser, &config_daemon, "");

	const struct config_kind *kind = parser->open.kind;
	const struct option_spec *spec = find_option(kind->options, &suggestion);
	if (!spec && suggestion.best)
		return fail(parser, "[%s] has no key '%.64s' (did you mean '%s'?)", kind->word,
			    typed, suggestion.best);
	if (!spec)
		return fail(parser, "[%s] has no key '%.64s' (see 'man weftd.conf')", kind->word,
			    typed);

	const char *wanted = spec->type == OPTION_FLAG ? set_flag(spec->target, value)
						       : options_set(spec, value);
	return wanted ? fail(parser, "%s cannot be '%.64s' (give %s)", key, value, wanted) : 1;
}

/* inih gets one line at a time, so that none continues another and none is split. It reports a
 * heading only with a key, so each is given one. */
static void parse_line(struct parser *parser, struct str line)
{
	if (line.len > LINE_MAX_BYTES) {
		fail(parser, "the line is longer than %d bytes (shorten it)", LINE_MAX_BYTES);
		return;
	}
	if (memchr(line.text, '\0', line.len)) {
		fail(parser, "this is not UTF-8 text (save the file as UTF-8)");
		return;
	}

	char *text = mem_printf("%.*s\n=", STR_FORMAT(line));
	bool is_heading = text[strspn(text, BLANKS)] == '[';

	if (!is_heading)
		text[line.len] = '\0';
	if ((is_heading && !strchr(text, ']')) ||
	    ini_parse_string(text, is_heading ? on_heading : on_pair, parser) != 0)
		fail(parser,
		     "cannot read '%.64s' (write 'key = value', '[section]' or '# comment')",
		     TEXT_SAFE(line));
	free(text);
}

struct config *config_parse(struct str text, struct config_error *error)
{
	struct parser parser = { MEM_NEW(struct config), error };
	size_t at = str_starts(text, STR("\xef\xbb\xbf")) ? 3 : 0;

#if HAVE_DECL_INI_MAX_LINE
	ini_max_line = LINE_MAX_BYTES + 8;
	ini_inline_comment_prefixes = ";#";
#endif
	error->line = 0;
	while (at < text.len && !error->line) {
		size_t end = at;

		while (end < text.len && text.text[end] != '\n' && text.text[end] != '\r')
			end++;
		parser.line++;
		parse_line(&parser, (struct str){ text.text + at, end - at });
		at = end + 1 +
		     str_starts((struct str){ text.text + end, text.len - end }, STR("\r\n"));
	}
	close_section(&parser);
	if (!error->line)
		return parser.config;
	config_free(parser.config);
	return NULL;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (size_t i = 0; i < config->sections.len; i++) {
		struct config_section *section = &config->sections.items[i];

		if (section->kind->release)
			section->kind->release(section->values);
		free(section->values);
	}
	for (size_t i = 0; i < config->texts.len; i++)
		free(config->texts.items[i]);
	free(config->sections.items);
	free(config->texts.items);
	free(config);
}

const void *config_get(const struct config *config, const struct config_kind *kind)
{
	for (size_t i = 0; i < config->sections.len; i++)
		if (config->sections.items[i].kind == kind)
			return config->sections.items[i].values;
	return kind->defaults;
}

void config_apply(const struct config *config, struct server *server)
{
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (kinds[i]->apply)
			kinds[i]->apply(server, config);
}

#include "format/format.h"

#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"

const struct format *const format_table[] = {
#define FORMAT(name) &format_##name,
#include "format/formats.def"
#undef FORMAT
	NULL,
};

static bool has_word(const char *words, struct str word)
{
	while (words && *words) {
		size_t len = strcspn(words, " ");

		if (len == word.len && !strncasecmp(words, word.text, len))
			return true;
		words += len + (words[len] == ' ');
	}
	return false;
}

static const struct format *find_writable(struct str word)
{
	for (const struct format *const *format = format_table; *format; format++)
		if ((*format)->new_sink &&
		    (has_word((*format)->name, word) || has_word((*format)->extensions, word)))
			return *format;
	return NULL;
}

static bool take_gz(struct str *name)
{
	bool found = name->len >= 3 && !strncasecmp(name->text + name->len - 3, ".gz", 3);

	name->len -= found ? 3 : 0;
	return found;
}

static struct str extension_of(struct str path)
{
	for (size_t i = path.len; i > 0 && path.text[i - 1] != '/'; i--)
		if (path.text[i - 1] == '.')
			return (struct str){ path.text + i, path.len - i };
	return (struct str){ 0 };
}

static void log_choices(struct str word, bool named)
{
	struct buf choices = { 0 };
	char *typed = mem_copy(word.text, word.len), meant[64] = "";
	struct suggestion suggestion = { .typed = typed };

	for (const struct format *const *format = format_table; *format; format++) {
		if (!(*format)->new_sink)
			continue;

		char *extension =
			mem_copy((*format)->extensions, strcspn((*format)->extensions, " "));
		size_t distance = suggestion.best ? suggestion.distance : SIZE_MAX;

		buf_printf(&choices, "%s%s (.%s)", choices.len ? ", " : "", (*format)->name,
			   extension);
		text_suggest(&suggestion, extension);
		text_suggest(&suggestion, (*format)->name);
		if (suggestion.best && suggestion.distance < distance)
			snprintf(meant, sizeof(meant), "did you mean '%s'? ", suggestion.best);
		free(extension);
	}
	log_error(named ? "unknown format '%s' (%sthe formats are %s)"
			: "no format has the extension '.%s' (%schange it, or give --format: %s)",
		  typed, meant, buf_text(&choices));
	free(typed);
	buf_free(&choices);
}

const struct format *format_for_output(const char *name, const char *path, bool *gzip)
{
	struct str file = str_from(path);
	struct str word = str_from(name && *name == '.' ? name + 1 : name);

	*gzip = take_gz(&file);
	*gzip |= take_gz(&word);
	if (!name)
		word = extension_of(file);

	const struct format *format = find_writable(word.len || name ? word : STR("pftrace"));
	if (!format) {
		log_choices(word, name);
	} else if (*gzip && format->needs_path) {
		log_error("a %s file cannot be compressed (leave out '.gz')", format->name);
		return NULL;
	}
	return format;
}

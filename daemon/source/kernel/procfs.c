#include "source/kernel/procfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "format/scan.h"

#define FLAG_KERNEL_THREAD 0x00200000
#define PLAIN_CHARACTERS "%+,-./:=@_"

bool procfs_number(const char *text, const char *key, uint64_t *number)
{
	for (const char *at = text; (at = strstr(at, key)); at++) {
		if (at == text || at[-1] == '\n' || at[-1] == ' ') {
			*number = strtoull(at + strlen(key), NULL, 10);
			return true;
		}
	}
	return false;
}

static void unescape_name(struct str name, struct procfs_status *status)
{
	size_t len = 0;

	for (size_t i = 0; i < name.len && len < sizeof(status->name) - 1; i++) {
		bool is_escaped = name.text[i] == '\\' && i + 1 < name.len;

		i += is_escaped;
		status->name[len++] =
			(char)(is_escaped && name.text[i] == 'n' ? '\n' : name.text[i]);
	}
	status->name[len] = '\0';
}

/* The kernel escapes a newline in the name, so that cannot pass for another line. */
void procfs_parse_status(const char *text, struct procfs_status *status)
{
	for (struct str rest = str_from(text); rest.len;) {
		struct str line = scan_field(&rest, '\n');

		if (scan_word(&line, STR("Name:\t"))) {
			unescape_name(line, status);
		} else if (scan_word(&line, STR("Tgid:\t"))) {
			int32_t pid; /* 0 for a thread that is being reaped */

			if (scan_id(&line, &pid) && pid)
				status->pid = pid;
		} else if (scan_word(&line, STR("PPid:\t"))) {
			scan_id(&line, &status->parent_pid);
		} else if (scan_word(&line, STR("NSpid:\t"))) {
			while (scan_past(&line, STR("\t")))
				scan_id(&line, &status->inner_tid);
			return;
		}
	}
}

bool procfs_parse_stat(const char *text, uint64_t counts[KERNEL_COUNTERS])
{
	const char *after_name = strrchr(text, ')');
	uint64_t flags, minor, major, user, system, pages;

	if (!after_name ||
	    sscanf(after_name,
		   ") %*c %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64 " %*s %" SCNu64 " %*s %" SCNu64
		   " %" SCNu64 " %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64,
		   &flags, &minor, &major, &user, &system, &pages) != 6 ||
	    flags & FLAG_KERNEL_THREAD)
		return false;
	counts[COUNTER_MINOR_FAULTS] = minor;
	counts[COUNTER_MAJOR_FAULTS] = major;
	counts[COUNTER_CPU_TIME] = (user + system) * (NS_PER_S / sysconf(_SC_CLK_TCK));
	counts[COUNTER_RSS] = pages * getpagesize();
	return true;
}

/* Lines of "NUMBER:CONTROLLERS:PATH". The unified hierarchy has what no other has taken. */
char *procfs_cpu_cgroup(const char *text)
{
	struct str unified = STR("");

	for (struct str rest = str_from(text); rest.len;) {
		struct str path = scan_field(&rest, '\n');

		scan_field(&path, ':');

		struct str controllers = scan_field(&path, ':');
		if (!controllers.len)
			unified = path;
		while (controllers.len)
			if (str_equal(scan_field(&controllers, ','), STR("cpu")))
				return mem_printf("/cpu%.*s", STR_FORMAT(path));
	}
	return mem_printf("%.*s", STR_FORMAT(unified));
}

static bool is_plain(struct str word)
{
	for (size_t i = 0; i < word.len; i++) {
		char c = word.text[i], lower = (char)(c | 0x20);

		if (!(c & 0x80) && !scan_is_digit(c) && (lower < 'a' || lower > 'z') &&
		    !strchr(PLAIN_CHARACTERS, c))
			return false;
	}
	return word.len;
}

char *procfs_command(struct str words, size_t limit)
{
	struct buf out = { 0 };

	while (words.len && out.len <= limit) {
		struct str word = scan_field(&words, '\0');
		bool is_quoted = !is_plain(word);

		buf_add(&out, " ", out.len > 0);
		buf_add(&out, "'", is_quoted);
		for (size_t i = 0; i < word.len; i++)
			if (word.text[i] == '\'')
				buf_add(&out, "'\\''", 4);
			else
				buf_add(&out, &word.text[i], 1);
		buf_add(&out, "'", is_quoted);
	}
	if (out.len > limit) {
		out.len = limit - 3;
		buf_add(&out, "...", 3);
	}
	return out.len ? buf_text(&out) : NULL;
}

#include "trace/kernel/sources.h"

#include <stdio.h>
#include <strings.h>

#define SEPARATORS ", \t"

static const char *const names[] = { "sched", "irq", "mem", "io", "stacks" };

static bool is(struct str word, const char *name)
{
	return word.len == strlen(name) && !strncasecmp(word.text, name, word.len);
}

const char *kernel_sources_option(const char *text, void *sources)
{
	static const char *const right = "some of sched,irq,mem,io,stacks, or else all or none";
	unsigned chosen = 0;
	bool has_none = false;

	for (struct str word; *(text += strspn(text, SEPARATORS)); text += word.len) {
		unsigned these = 0;

		word = (struct str){ text, strcspn(text, SEPARATORS) };
		for (size_t i = 0; i < COUNT_OF(names); i++)
			these |= is(word, names[i]) || is(word, "all") ? 1u << i : 0;
		if (!these && !is(word, "none"))
			return right;
		has_none |= !these;
		chosen |= these;
	}
	if (has_none == (chosen != 0))
		return right;
	*(unsigned *)sources = chosen;
	return NULL;
}

struct kernel_sources_text kernel_sources_text(unsigned sources)
{
	struct kernel_sources_text out = { "none" };
	int len = 0;

	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (sources & 1u << i)
			len += sprintf(out.text + len, "%s%s", len ? "," : "", names[i]);
	return out;
}

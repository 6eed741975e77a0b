#include "cli/common/meter.h"

#include <stdio.h>
#include <unistd.h>

#include "base/units.h"

#define QUIET_NS (400 * NS_PER_MS)
#define REDRAW_NS (100 * NS_PER_MS)
#define BAR "===================="

static int draw(struct progress *progress, double done)
{
	struct meter *meter = CONTAINER_OF(progress, struct meter, progress);
	int64_t now_ns = units_now_ns(CLOCK_MONOTONIC);
	const int width = sizeof(BAR) - 1;

	if (now_ns < meter->next_ns)
		return 0;
	done = done > 0 ? MIN(done, 1) : 0;
	fprintf(stderr, "\rweft: %s [%-*.*s] %3d%%", meter->label, width, (int)(done * width), BAR,
		(int)(done * 100));
	meter->next_ns = now_ns + REDRAW_NS;
	meter->drawn = true;
	return 0;
}

struct meter meter_start(const char *label)
{
	const char *terminal = getenv("TERM");
	bool visible = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));

	return (struct meter){
		.progress = { draw },
		.label = label,
		.next_ns = visible ? units_now_ns(CLOCK_MONOTONIC) + QUIET_NS : TIME_NEVER,
	};
}

void meter_clear(struct meter *meter)
{
	if (meter->drawn)
		fputs("\r\033[K", stderr);
	meter->drawn = false;
}

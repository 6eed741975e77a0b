/* sources.h - the kernel's sources, as --kernel names them. Any thread. */
#pragma once
#include "base/str.h"

enum kernel_source {
	KERNEL_SOURCE_SCHED = 1 << 0,
	KERNEL_SOURCE_IRQ = 1 << 1,
	KERNEL_SOURCE_MEM = 1 << 2,
	KERNEL_SOURCE_IO = 1 << 3,
	KERNEL_SOURCE_STACKS = 1 << 4,
};

#define KERNEL_SOURCES_HELP "the kernel's side too: sched,irq,mem,io,stacks, or all or none"

/* An option's parser: sets the unsigned at `sources`, or returns what a right list looks like. */
const char *kernel_sources_option(const char *text, void *sources);

struct kernel_sources_text {
	char text[32];
};

/* "sched,irq", or "none". */
struct kernel_sources_text kernel_sources_text(unsigned sources);

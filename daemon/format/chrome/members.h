/* members.h - for the reader: what the keys beside "traceEvents" mean to a trace. One thread. */
#pragma once
#include "trace/trace.h"

/* Takes the clock, the summary and the metadata out of `members`. */
void chrome_apply_members(struct input *input, cJSON *members);

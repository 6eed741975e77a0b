/* metadata.h - brings the key-values of several files into one trace. One thread. */
#pragma once
#include "trace/trace.h"

/* Moves every member out of the object `members`. The first value of a key keeps that key; others
 * that differ go to "merged_metadata". */
void metadata_merge(struct input *input, cJSON *members);

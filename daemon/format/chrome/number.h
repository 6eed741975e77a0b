/* number.h - numbers from their decimal text, with no detour through a double. Any thread. */
#pragma once
#include "trace/args.h"

/* Sets `arg` to the ARG_INT, ARG_UINT or ARG_REAL that all of `text` spells, or returns false. */
bool chrome_parse_number(struct str text, struct arg *arg);
/* Microseconds, to the nearest nanosecond. Refuses what lies beyond TIME_LIMIT. */
bool chrome_parse_time(struct str text, int64_t *ns);
/* An id as 64 bits: decimal, or hex after 0x. Any other text is hashed. */
uint64_t chrome_id_bits(struct str id);

/* fields.h - the parts of an event that file formats carry as ordinary arguments:
 * finished=false, truncated=true, chain_id, span_id and parent_span_id (unpadded hex). */
#pragma once
#include "trace/event.h"

/* For writers: appends those arguments for `flags` and `chain`, which may be NULL. */
void fields_to_args(struct buf *args, unsigned flags, const struct chain *chain);

/* For readers: takes those arguments out of `args`. Returns the flags that they meant, and
 * fills `chain`, or zeroes it if there was none. */
unsigned fields_from_args(struct buf *args, struct chain *chain);

#define FIELDS_HEX_MAX 32

/* An id as those arguments have it. The text lies in `room`. */
struct str fields_hex(char room[FIELDS_HEX_MAX], uint64_t high, uint64_t low);

/* Accepts a chain id in hex, or a whole W3C traceparent. Returns 0 or -EINVAL. */
int fields_parse_chain(struct str text, struct chain *chain);

const char *fields_level_name(enum level level);
int fields_parse_level(struct str text, enum level *level); /* any case; 0 or -EINVAL */
/* The same, as the `parse` of a command-line option whose target is an enum level. */
const char *fields_level_option(const char *text, void *target);

/* builder.h - for the reader: turns the fields of each JSON event into weft's events. One thread.
 */
#pragma once
#include "format/chrome/parse.h"
#include "trace/trace.h"

struct chrome_builder;

struct chrome_builder *chrome_builder_new(struct input *input);
/* Says that weft wrote the file, so that its order settles every tie. */
void chrome_builder_trust_order(struct chrome_builder *builder);
/* Counts an event that it cannot use. Returns 0, or what input_add() failed with. */
int chrome_builder_add(struct chrome_builder *builder, const struct chrome_fields *fields);
/* Were there objects, but none that was an event? */
bool chrome_builder_found_nothing(const struct chrome_builder *builder);
/* Notes what was left out, and adds what belongs with the metadata to `members`. */
int chrome_builder_finish(struct chrome_builder *builder, cJSON *members);
void chrome_builder_free(struct chrome_builder *builder);

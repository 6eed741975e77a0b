/* lines_private.h - what lines.c (framing, filters, markers) and lines_json.c share.
 * Each function that returns text returns NULL, or why the line is refused. */
#pragma once
#include "source/lines.h"

struct emitter_thread *lines_thread(struct lines *lines);

/* Writes the event if it is wanted; an end is wanted if its begin was. A span's begin and end have
 * the kinds WIRE_KIND_BEGIN and WIRE_KIND_END. An empty category becomes LINES_CATEGORY. */
const char *lines_emit(struct lines *lines, struct emitter_thread *thread,
		       struct emitter_event *event);

const char *lines_take_json(struct lines *lines, struct str line);

/* arrows.h - for the writer: flow events, placed so that a viewer binds each to the right slice. */
#pragma once
#include "format/chrome/output.h"

void chrome_write_flow(struct chrome_sink *self, const struct event *event);

/* schema.h - the words and numbers in a database that its writer and its reader agree on. */
#pragma once
#include "format/sqlite/sqlite.h"

#define SCHEMA_APPLICATION "weft" /* the bytes of its application_id */

/* trace_streamer's `datatype` of an argument. Its `kind` is an enum arg_type. */
enum data_type {
	DATA_INT,
	DATA_STRING,
	DATA_DOUBLE,
	DATA_BOOLEAN,
};

extern const char *const schema_track_kinds[TRACK_CPU + 1];
extern const char *const schema_handoff_kinds[EVENT_WAKEUP + 1]; /* NULL for the other events */

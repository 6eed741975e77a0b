/* answer.h - what report, diff and explain share: how they name places and print instances. */
#pragma once
#include <stdio.h>

#include "analysis/stats.h"

/* Logs a replay's failure, if `r` is one. Returns the exit status. */
int answer_status(int r);

/* Prints "server 12, io-3 14": the process and the track, each with its id. */
void answer_print_place(const struct track *track);
/* Adds "process", "pid", "thread" and "tid", and that text as "where". */
void answer_add_place(cJSON *object, const struct track *track);

/* Prints ": key=value, ..." if there are any, and a newline. */
void answer_end_line(struct str args);
/* Adds each argument as a member. */
void answer_add_args(cJSON *object, struct str args);

/* Prints where and when a span ran and its arguments, and ends the line. */
void answer_print_instance(const struct span_instance *instance, const struct replay *replay);
/* The same and its name, as a new object. */
cJSON *answer_instance(const struct span_instance *instance, const struct replay *replay);

/* Writes a JSON object one piece at a time, so that a long list is never held whole.
 * Start with { .out = file }. The text is also safe inside an HTML script element. */
struct answer_json {
	FILE *out;
	bool has_member, has_row, in_list;
};

/* Each takes the value that it is given. `key` needs no escaping. */
void answer_json_member(struct answer_json *json, const char *key, cJSON *value);
void answer_json_list(struct answer_json *json, const char *key);
void answer_json_row(struct answer_json *json, cJSON *row);
void answer_json_text_row(struct answer_json *json, const char *row); /* borrows valid JSON */
void answer_json_end(struct answer_json *json);

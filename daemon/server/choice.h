/* choice.h - which processes a capture is of. Loop thread only.
 * It goes by labels, and only narrows what the caller may see anyway. */
#pragma once
#include "base/json.h"
#include "trace/store/store.h"

struct choice;

/* From a request's "pids", "processes" and "units". With none of them it has every process. */
struct choice *choice_new(const cJSON *request);
void choice_free(struct choice *choice);

bool choice_has(struct choice *choice, const struct source *source);

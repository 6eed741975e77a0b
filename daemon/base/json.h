/* json.h - the parts of cJSON that need care: 64-bit integers and untrusted text. */
#pragma once
#include <cJSON.h>

#include "base/str.h"

/* Written exactly, as a number. A reader that uses doubles is exact below 2^53 only ... */
void json_add_int(cJSON *object, const char *key, int64_t value);
/* ... so ids and absolute times go as decimal strings. */
void json_add_wide(cJSON *object, const char *key, int64_t value);
/* Any bytes; they are repaired to UTF-8. */
cJSON *json_new_str(struct str value);
void json_add_str(cJSON *object, const char *key, struct str value);
/* Appends a new object to `array` and lends it. */
cJSON *json_add_row(cJSON *array);

/* These accept a NULL `object`, and give NULL, false or `fallback` for an absent or mistyped key.
 */
cJSON *json_get(const cJSON *object, const char *key);
const char *json_get_text(const cJSON *object, const char *key, const char *fallback);
int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback); /* either form */
bool json_get_bool(const cJSON *object, const char *key);

/* Prints one document and a newline on standard output. */
void json_print(const cJSON *document);
/* Appends one document, on one line, and a newline. */
void json_append_line(struct buf *out, const cJSON *document);

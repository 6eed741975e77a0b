/* json_text.h - checks the JSON that other formats carry as text. Any thread. */
#pragma once
#include "base/str.h"

/* cJSON accepts more than JSON, and what is kept as JSON is written out again as it is. */
bool json_text_is_valid(struct str text);

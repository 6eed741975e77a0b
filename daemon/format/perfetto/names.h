/* names.h - numbers distinct strings from 1, without keeping them. One thread. */
#pragma once
#include "base/map.h"
#include "base/str.h"

#define NAMES_MAX 65536

/* All zeros is an empty table; release it with map_free(). */
struct names {
	struct map map;
};

/* Returns 0 for a new string once the table holds NAMES_MAX. */
uint32_t names_number(struct names *names, struct str text);

/* layout.h - where the running kernel puts the fields of its tracepoints. Loop thread only.
 * libtraceevent reads the descriptions, and is loaded only when one is first asked for. */
#pragma once
#include "base/str.h"

#define LAYOUT_FIELDS_MAX 6

struct layout_field {
	uint16_t offset, size;
};

struct layout {
	uint64_t id;
	struct layout_field fields[LAYOUT_FIELDS_MAX];
};

struct layout_request {
	const char *system, *name;
	const char *fields[LAYOUT_FIELDS_MAX]; /* those that are wanted, in any order */
};

/* Fills one layout for each request. Returns -ELIBACC without libtraceevent, -EPROTO if a field is
 * missing, or the reason why tracefs cannot be read. */
int layouts_read(struct layout *layouts, const struct layout_request *requests, size_t count);

/* These give 0 or nothing if the field lies outside `raw`. */
static inline uint64_t layout_number(struct str raw, struct layout_field field)
{
	uint64_t wide;
	uint32_t narrow;
	uint16_t half;

	if (UNLIKELY((size_t)field.offset + field.size > raw.len))
		return 0;
	if (field.size == sizeof(narrow))
		return *(uint32_t *)memcpy(&narrow, raw.text + field.offset, sizeof(narrow));
	if (field.size == sizeof(half))
		return *(uint16_t *)memcpy(&half, raw.text + field.offset, sizeof(half));
	if (field.size == sizeof(wide))
		return *(uint64_t *)memcpy(&wide, raw.text + field.offset, sizeof(wide));
	return (uint8_t)raw.text[field.offset];
}

/* An array of characters, or one word that says where a string lies. */
struct str layout_text(struct str raw, struct layout_field field);

/* str.h - borrowed byte strings, and a growable buffer to build them in. Any thread. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/mem.h"

/* Any bytes, with no terminating NUL promised. `text` may be NULL when `len` is 0. */
struct str {
	const char *text;
	size_t len;
};

#define STR(literal) ((struct str){ "" literal, sizeof(literal) - 1 })
/* The arguments for printf's "%.*s". */
#define STR_FORMAT(s) (int)(s).len, (s).len ? (s).text : ""

static inline struct str str_from(const char *text)
{
	return (struct str){ text, text ? strlen(text) : 0 };
}

static inline bool str_equal(struct str a, struct str b)
{
	return a.len == b.len && (!a.len || !memcmp(a.text, b.text, a.len));
}

static inline bool str_starts(struct str s, struct str prefix)
{
	return s.len >= prefix.len && str_equal((struct str){ s.text, prefix.len }, prefix);
}

/* The caller frees .text, which is NUL-terminated. */
static inline struct str str_copy(struct str s)
{
	return (struct str){ mem_copy(s.text, s.len), s.len };
}

uint64_t str_hash(struct str s, uint64_t seed);

/* All zeros is an empty buffer. */
struct buf {
	char *data;
	size_t len;
	size_t capacity;
};

/* Returns the end of the buffer, with room for `size` more bytes; the caller advances .len. */
static inline char *buf_reserve(struct buf *buf, size_t size)
{
	if (UNLIKELY(buf->len + size >= buf->capacity)) {
		buf->capacity = MAX(buf->len + size + 1, 2 * buf->capacity);
		buf->data = mem_resize(buf->data, buf->capacity);
	}
	return buf->data + buf->len;
}

static inline void buf_add(struct buf *buf, const void *bytes, size_t size)
{
	if (size)
		memcpy(buf_reserve(buf, size), bytes, size);
	buf->len += size;
}

static inline struct str buf_str(const struct buf *buf)
{
	return (struct str){ buf->data, buf->len };
}

/* Terminates the contents with a NUL and lends them. */
static inline char *buf_text(struct buf *buf)
{
	*buf_reserve(buf, 0) = '\0';
	return buf->data;
}

PRINTF(2, 3) void buf_printf(struct buf *buf, const char *format, ...);
void buf_free(struct buf *buf);

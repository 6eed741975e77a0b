#include "base/str.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/map.h"

uint64_t str_hash(struct str s, uint64_t seed)
{
	uint64_t hash = map_mix(seed + s.len);
	uint64_t word = 0;

	for (; s.len >= sizeof(word); s.text += sizeof(word), s.len -= sizeof(word)) {
		memcpy(&word, s.text, sizeof(word));
		hash = map_mix(hash ^ word);
	}
	word = 0;
	for (size_t i = 0; i < s.len; i++)
		word = word << 8 | (uint8_t)s.text[i];
	return map_mix(hash ^ word);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	for (size_t room = 128;;) {
		va_list arguments;

		va_start(arguments, format);
		int len = vsnprintf(buf_reserve(buf, room), room, format, arguments);
		va_end(arguments);
		if (len < 0)
			return;
		if ((size_t)len < room) {
			buf->len += len;
			return;
		}
		room = (size_t)len + 1;
	}
}

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

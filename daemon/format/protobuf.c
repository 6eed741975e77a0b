#include "format/protobuf.h"

char *pb_put_close_long(char *start, char *end)
{
	char length[PB_FIELD_MAX];
	size_t size = end - start;
	size_t extra = varint_put(length, size) - length - 1;

	memmove(start + extra, start, size);
	memcpy(start - 1, length, extra + 1);
	return end + extra;
}

char *pb_put_repaired(char *at, uint32_t tag, struct str text)
{
	struct buf repaired = { 0 };

	text_add_utf8(&repaired, text);
	at = mempcpy(pb_put(at, tag, repaired.len), repaired.data, repaired.len);
	buf_free(&repaired);
	return at;
}

void pb_add_text(struct buf *buf, uint32_t tag, struct str text)
{
	char *room = buf_reserve(buf, PB_FIELD_MAX + PB_TEXT_GROWTH * text.len);

	buf->len += pb_put_text(room, tag, text) - room;
}

bool pb_next_tagged(struct pb *pb, uint32_t tag, struct pb_field *field)
{
	while (pb_next(pb, field))
		if (field->tag == tag)
			return true;
	return false;
}

struct pb_field pb_find(struct str message, uint32_t tag)
{
	struct pb_field found = { 0 };

	pb_for_each (field, message)
		if (field.tag == tag)
			found = field;
	return found;
}

uint64_t pb_get(struct str message, uint32_t tag)
{
	return pb_find(message, tag).value;
}

struct str pb_get_str(struct str message, uint32_t tag)
{
	struct pb_field field = pb_find(message, tag);

	return pb_str(&field);
}

bool pb_is_valid(struct str message)
{
	struct pb pb = pb_over(message);
	struct pb_field field;

	while (pb_next(&pb, &field))
		continue;
	return !pb.broken;
}

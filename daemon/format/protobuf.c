#include "format/protobuf.h"

void pb_close_long(struct buf *buf, size_t start)
{
	char length[PB_FIELD_MAX];
	size_t size = buf->len - start;
	size_t extra = varint_put(length, size) - length - 1;

	buf_reserve(buf, extra);
	memmove(buf->data + start + extra, buf->data + start, size);
	memcpy(buf->data + start - 1, length, extra + 1);
	buf->len += extra;
}

void pb_add_text(struct buf *buf, uint32_t tag, struct str text)
{
	size_t start = pb_open(buf, tag);
	char *to = buf_reserve(buf, text.len);
	size_t ascii = 0;

	for (; ascii < text.len && (signed char)text.text[ascii] > 0; ascii++)
		to[ascii] = text.text[ascii];
	buf->len += ascii;
	if (ascii < text.len)
		text_add_utf8(buf, (struct str){ text.text + ascii, text.len - ascii });
	pb_close(buf, start);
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

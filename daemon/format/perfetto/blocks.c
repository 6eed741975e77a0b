#include "format/perfetto/blocks.h"

#include <isa-l/igzip_lib.h>

#include "base/units.h"
#include "format/perfetto/schema.h"

#define DEFLATED_MAX ((size_t)500 * 1000) /* the schema wants such a packet under 512 KB */
#define INFLATED_MAX ((size_t)64 * MIB)	  /* producers write less than 1 MiB */
#define INFLATE_STEP ((size_t)512 * KIB)

struct str perfetto_pack_block(struct buf *room, struct str packets)
{
	struct isal_zstream stream;

	if (packets.len >= INFLATED_MAX)
		return packets;
	room->len = 0;

	size_t packet = pb_open(room, TRACE_PACKET);
	size_t block = pb_open(room, PACKET_COMPRESSED);
	isal_deflate_stateless_init(&stream);
	stream.level = 1;
	stream.gzip_flag = IGZIP_ZLIB;
	stream.end_of_stream = true;
	stream.next_in = (uint8_t *)packets.text;
	stream.avail_in = packets.len;
	stream.next_out = (uint8_t *)buf_reserve(room, DEFLATED_MAX);
	stream.avail_out = DEFLATED_MAX;
	if (isal_deflate_stateless(&stream) != COMP_OK)
		return packets;
	room->len += stream.total_out;
	pb_close(room, block);
	pb_close(room, packet);
	return room->len < packets.len ? buf_str(room) : packets;
}

bool perfetto_unpack_block(struct buf *out, struct str deflated)
{
	struct inflate_state state;
	int r;

	out->len = 0;
	if (!deflated.len)
		return false;
	isal_inflate_init(&state);
	state.crc_flag = str_starts(deflated, STR("\x1f\x8b")) ? ISAL_GZIP : ISAL_ZLIB;
	state.next_in = (uint8_t *)deflated.text;
	state.avail_in = deflated.len;
	do {
		state.next_out = (uint8_t *)buf_reserve(out, INFLATE_STEP);
		state.avail_out = INFLATE_STEP;
		r = isal_inflate(&state);
		out->len += INFLATE_STEP - state.avail_out;
	} while (r == ISAL_DECOMP_OK && !state.avail_out && out->len < INFLATED_MAX);
	/* What a damaged block inflates to may be wrong anywhere. */
	if (r != ISAL_DECOMP_OK)
		out->len = 0;
	return r == ISAL_DECOMP_OK && state.block_state == ISAL_BLOCK_FINISH;
}

/* blocks.h - Perfetto's own compression: a run of whole packets, deflated, in one packet.
 * Any thread. */
#pragma once
#include "base/str.h"

/* Returns such a packet, built in `room`; or `packets` itself, if that would be too large. */
struct str perfetto_pack_block(struct buf *room, struct str packets);

/* Replaces `out` with as much as can be inflated from untrusted bytes. Returns false unless that is
 * all of them. */
bool perfetto_unpack_block(struct buf *out, struct str deflated);

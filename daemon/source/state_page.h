/* state_page.h - the daemon's end of the page that tells every client what to record.
 * Loop thread only. */
#pragma once
#include <weft_wire.h>

/* Maps the page in `dir`, making it if there is none. It is never replaced or truncated while it is
 * sound, because clients of an earlier daemon are still watching it. */
int state_page_open(struct wire_state **out, const char *dir);
void state_page_close(struct wire_state *page); /* accepts NULL */

/* Clients follow `config` from their next event on. */
void state_page_publish(struct wire_state *page, const struct wire_config *config);

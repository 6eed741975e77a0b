/* capture.h - a caller's own recording, beside the flight recorder. Loop thread only.
 * It spools every event from its start to a file, whatever the buffer evicts meanwhile. */
#pragma once

struct capture;

void capture_free(struct capture *capture); /* accepts NULL */

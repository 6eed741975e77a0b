/* stall.h - breaks the waits that a peer can force on the loop. Loop thread only.
 * Dropping the last descriptor of a socket with SO_LINGER waits for as long as its owner chose, and
 * the kernel drops those that a peer sends unasked. Only a signal ends that wait. */
#pragma once

/* Call it once a second. While those calls come, no signal does. */
void stall_tick(void);
/* Signals come steadily from now on, for a daemon that is closing its connections. */
void stall_expect(void);

/* peer.h - who is at the other end of a TCP connection on loopback. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

/* True if the kernel says that it is a user other than root, this process's, and the one who logged
 * in or typed sudo to run it. */
bool peer_is_stranger(int fd, uid_t *uid);

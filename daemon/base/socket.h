/* socket.h - Unix sockets that carry descriptors. Any thread. Errors are -errno. */
#pragma once
#include <sys/socket.h>
#include <sys/types.h>

/* Sends `passed_fd` along, unless it is negative. Never raises SIGPIPE. */
ssize_t socket_send(int fd, const void *bytes, size_t size, int passed_fd);

/* If a descriptor comes along and *passed_fd is negative, it is stored there. Any other is closed.
 * `passed_fd` may be NULL. Returns -EMFILE if the one that was wanted could not be received. */
ssize_t socket_receive(int fd, void *bytes, size_t size, int *passed_fd);

/* Who connected, as the kernel saw them then. */
int socket_peer(int fd, struct ucred *peer);

#include "base/socket.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

union room_for_one {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t socket_send(int fd, const void *bytes, size_t size, int passed_fd)
{
	union room_for_one control = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ (void *)bytes, size },
				  .msg_iovlen = 1 };

	if (passed_fd >= 0) {
		control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS };
		memcpy(control.bytes + CMSG_LEN(0), &passed_fd, sizeof(passed_fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}

	ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);
	return sent < 0 ? -errno : sent;
}

ssize_t socket_receive(int fd, void *bytes, size_t size, int *passed_fd)
{
	union room_for_one control;
	bool wanted = passed_fd && *passed_fd < 0;
	/* With no more room than this, the kernel itself closes any further descriptors. */
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = wanted ? CMSG_LEN(sizeof(int)) : 0 };
	ssize_t len = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);

	if (len < 0)
		return -errno;
	if (!wanted)
		return len;

	struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(passed_fd, control.bytes + CMSG_LEN(0), sizeof(int));
	return *passed_fd < 0 && message.msg_flags & MSG_CTRUNC ? -EMFILE : len;
}

int socket_peer(int fd, struct ucred *peer)
{
	socklen_t size = sizeof(*peer);

	*peer = (struct ucred){ .uid = (uid_t)-1 };
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) < 0 ? -errno : 0;
}

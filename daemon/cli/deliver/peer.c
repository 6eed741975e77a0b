#include "cli/deliver/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

/* TCP has no SO_PEERCRED, so this looks up the socket whose addresses are ours, swapped. */
static bool find_owner(int fd, uid_t *uid)
{
	struct sockaddr_in here = { 0 }, there = { 0 };

	if (getsockname(fd, (struct sockaddr *)&here, &(socklen_t){ sizeof(here) }) < 0 ||
	    getpeername(fd, (struct sockaddr *)&there, &(socklen_t){ sizeof(there) }) < 0)
		return false;

	struct {
		struct nlmsghdr head;
		struct inet_diag_req_v2 body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
		{ .sdiag_family = AF_INET,
		  .sdiag_protocol = IPPROTO_TCP,
		  .id = { there.sin_port,
			  here.sin_port,
			  { there.sin_addr.s_addr },
			  { here.sin_addr.s_addr },
			  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
	};
	struct {
		struct nlmsghdr head;
		struct inet_diag_msg body;
	} reply = { 0 };
	int diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	bool found = diag >= 0 && send(diag, &request, sizeof(request), 0) > 0 &&
		     recv(diag, &reply, sizeof(reply), 0) == sizeof(reply) &&
		     reply.head.nlmsg_type == SOCK_DIAG_BY_FAMILY;

	file_close(&diag);
	*uid = reply.body.idiag_uid;
	return found;
}

static bool names(const char *number, uid_t uid)
{
	int64_t value;

	return number && !units_parse_count(number, &value) && value == uid;
}

bool peer_is_stranger(int fd, uid_t *uid)
{
	struct buf login = { 0 };

	if (!find_owner(fd, uid) || !*uid || *uid == geteuid() || names(getenv("SUDO_UID"), *uid))
		return false;

	bool has_logged_in =
		!file_load("/proc/self/loginuid", KIB, &login) && names(buf_text(&login), *uid);
	buf_free(&login);
	return !has_logged_in;
}

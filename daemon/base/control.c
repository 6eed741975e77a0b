#include "base/control.h"

#include <sys/socket.h>

#include "base/file.h"
#include "base/log.h"
#include "base/socket.h"

#define PATIENCE_S 20

int control_find_dir(char dir[DIR_PATH_SIZE])
{
	if (dir_resolve(dir, getenv("WEFT_DIR")) == 0)
		return EXIT_DONE;
	log_error("WEFT_DIR is too long for a socket's path (choose one of at most %d bytes)",
		  DIR_MAX);
	return EXIT_FAILED;
}

void control_refuse_dir(const char *dir, int error)
{
	if (error == -EPERM)
		log_error("refusing %s: another user owns it or what is in it, or can write to it "
			  "(remove it, or set WEFT_DIR to a directory of your own)",
			  dir);
	else
		log_error("cannot use %s: %s (set WEFT_DIR to a directory of your own)", dir,
			  strerror(-error));
}

int control_make_own(const char *dir, mode_t mode)
{
	uid_t owner = 0;
	mode_t mask = umask(0);
	int made = file_make_dirs(dir, mode);

	umask(mask);

	int r = dir_check(dir, &owner);
	return r == -ENOENT && made < 0 ? made : r == 0 && owner != geteuid() ? -EPERM : r;
}

int control_make_dir(const char *dir)
{
	/* Root's daemon serves everybody. Anybody else's is their own, unless it is given a
	 * directory. */
	int r = control_make_own(dir, geteuid() == 0 ? 0755 : 0700);

	if (r < 0)
		control_refuse_dir(dir, r);
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

struct sockaddr_un control_address(const char *dir, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	dir_join(address.sun_path, dir, name);
	return address;
}

int control_dial(const char *dir, const char *name, int patience_s)
{
	struct sockaddr_un address = control_address(dir, name);
	struct timeval patience = { .tv_sec = patience_s };
	struct ucred peer = { .uid = (uid_t)-1 };
	uid_t owner = 0;
	int r = dir_check(dir, &owner);

	if (r < 0)
		return r;

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	r = connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -errno
									  : socket_peer(fd, &peer);
	if (r == 0 && (peer.uid == owner || peer.uid == 0))
		return fd;
	close(fd);
	return r < 0 ? r : -EPERM;
}

int control_try_connect(const char *dir)
{
	return control_dial(dir, CONTROL_SOCKET, PATIENCE_S);
}

int control_connect(int *fd)
{
	char dir[DIR_PATH_SIZE];
	int status = control_find_dir(dir);

	if (status)
		return status;

	int r = control_try_connect(dir);
	if (r == -EPERM || r == -EACCES) {
		control_refuse_dir(dir, r);
		return EXIT_FAILED;
	}
	if (r < 0) {
		log_error("cannot reach %s" CONTROL_SOCKET
			  ": %s (start the daemon with 'weft start')",
			  dir, strerror(-r));
		return EXIT_NO_DAEMON;
	}
	*fd = r;
	return EXIT_DONE;
}

cJSON *control_request(const char *name)
{
	cJSON *request = cJSON_CreateObject();

	cJSON_AddStringToObject(request, "request", name);
	return request;
}

static int send_request(int fd, const cJSON *request)
{
	struct buf line = { 0 };
	ssize_t sent = 0;

	json_append_line(&line, request);
	for (size_t done = 0; done < line.len && (sent >= 0 || sent == -EINTR);
	     done += MAX(sent, 0))
		sent = socket_send(fd, line.data + done, line.len - done, -1);
	buf_free(&line);
	/* A daemon that refuses us hangs up at once, but leaves its reason to be read. */
	return sent < 0 && sent != -EPIPE && sent != -ECONNRESET ? (int)sent : 0;
}

static int receive_line(int fd, struct buf *line, int *passed_fd)
{
	enum {
		STEP = 65536
	};

	while (!line->len || line->data[line->len - 1] != '\n') {
		ssize_t len = socket_receive(fd, buf_reserve(line, STEP), STEP, passed_fd);

		/* A reset is reported once, ahead of what was sent before it. */
		if (len <= 0 && len != -EINTR && len != -ECONNRESET)
			return len ? (int)len : -ECONNRESET;
		line->len += MAX(len, 0);
	}
	return 0;
}

int control_call(int fd, cJSON *request, cJSON **reply, int *passed_fd)
{
	struct buf line = { 0 };
	int received_fd = -1, status = EXIT_FAILED;
	int r = send_request(fd, request);

	cJSON_Delete(request);
	if (r == 0)
		r = receive_line(fd, &line, &received_fd);

	cJSON *answer = r < 0 ? NULL : cJSON_ParseWithLength(line.data, line.len);
	if (r == -EAGAIN) {
		log_error("the daemon has not answered in %d s (is it stopped or overloaded?)",
			  PATIENCE_S);
		status = EXIT_NO_DAEMON;
	} else if (r < 0) {
		log_error("lost the daemon: %s (see its log, and start it again with 'weft start')",
			  strerror(-r));
		status = EXIT_NO_DAEMON;
	} else if (json_get(answer, "error")) {
		log_error("%s", json_get_text(answer, "error", ""));
	} else if (!answer || (passed_fd && received_fd < 0)) {
		log_error(
			"the daemon's reply makes no sense (restart it, so that it is the same version as weft)");
	} else {
		if (json_get(answer, "warning"))
			log_warning("%s", json_get_text(answer, "warning", ""));
		status = EXIT_DONE;
	}
	buf_free(&line);
	if (!status && passed_fd)
		*passed_fd = received_fd;
	else
		file_close(&received_fd);
	if (!status && reply)
		*reply = answer;
	else
		cJSON_Delete(answer);
	return status;
}

int control_ask(cJSON *request, cJSON **reply, int *passed_fd)
{
	int fd;
	int status = control_connect(&fd);

	if (status) {
		cJSON_Delete(request);
		return status;
	}
	status = control_call(fd, request, reply, passed_fd);
	close(fd);
	return status;
}

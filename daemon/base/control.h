/* control.h - the control socket: where it is, and the caller's end of it. One thread.
 * A request is one line of JSON with a "request" key. Its reply is one line too, has "error" if it
 * failed, and may bring a descriptor. docs/protocol.md lists the requests. */
#pragma once
#include <sys/un.h>
#include <weft_dir.h>

#include "base/json.h"

#define CONTROL_SOCKET "/control.sock"
#define CONTROL_REQUEST_MAX 16384

/* Fills in the runtime directory. Returns an exit status, having logged any failure. */
int control_find_dir(char dir[DIR_PATH_SIZE]);
/* Logs why dir_check() refused `dir` with `error`. */
void control_refuse_dir(const char *dir, int error);
/* Makes the runtime directory if need be, and checks that it is the caller's. Returns an exit
 * status. */
int control_make_dir(const char *dir);
/* The same for any directory, with this mode if it is new. It logs nothing and returns -errno. */
int control_make_own(const char *dir, mode_t mode);
struct sockaddr_un control_address(const char *dir, const char *name);

/* Returns a connected descriptor, or -errno; -EPERM if another user planted the directory or
 * socket. */
int control_try_connect(const char *dir);
/* The same for any stream socket of the daemon's. Each call on it waits at most `patience_s`. */
int control_dial(const char *dir, const char *name, int patience_s);
/* control_try_connect() for the runtime directory, but it logs a failure and returns an exit
 * status. */
int control_connect(int *fd);

cJSON *control_request(const char *name);

/* Sends `request`, which it deletes, and waits for the reply. The caller owns *reply and
 * *passed_fd; either pointer may be NULL. Returns an exit status, having logged any failure. */
int control_call(int fd, cJSON *request, cJSON **reply, int *passed_fd);
/* The same, on a connection of its own. */
int control_ask(cJSON *request, cJSON **reply, int *passed_fd);

/* service.h - the service manager's plain protocols: inherited sockets, readiness and the watchdog.
 * Loop thread only. Without a manager they do nothing. libsystemd would add its own five libraries
 * to an idle daemon's memory for the sake of two variables and a datagram. */
#pragma once

/* Returns the listening socket at `path` that the manager passed, non-blocking; -ENOENT if there is
 * none, or -EPROTOTYPE if it is of another type. */
int service_socket(const char *path, int type);
/* Keeps the passed sockets from the daemon's children. Call it first. */
void service_init(void);

/* `state` is as in sd_notify(3): "READY=1". */
void service_notify(const char *state);
/* Call it once a second: the watchdog needs no wake-up of its own. */
void service_tick(void);

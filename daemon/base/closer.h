/* closer.h - closes descriptors that peers have sent, each on a thread that can be left behind:
 * a file system in user space is asked at every close, and need never answer. One thread. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#define CLOSER_USER_MAX 16

/* Takes `fd`, which came from that user and is no shared memory, and returns at once. */
void closer_close(int fd, uid_t uid);
/* Accept no descriptor from a user for whom this is false. */
bool closer_has_room(uid_t uid);
/* Frees the descriptors' numbers, once their files are closed. Call it now and then. */
void closer_reap(void);
/* Call it before starting a program, which would otherwise have to close them too. It waits only
 * for the threads to get going. */
void closer_settle(void);

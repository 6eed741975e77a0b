/* state.h - finds the daemon's state page and reads it. Any thread, and signal handlers. */
#pragma once
#include <weft_dir.h>
#include <weft_wire.h>

/* A state page that was found trustworthy. It stays mapped for good: any thread may be reading. */
struct state_link {
	const struct wire_state *page;
	uid_t owner;
	char dir[DIR_PATH_SIZE];
};

/* The daemon's settings at one generation. */
struct settings {
	const struct state_link *link;
	uint32_t generation;
	uint64_t daemon_id; /* 0 if there is no daemon */
	uint32_t clock_era;
	uint8_t clock;
	bool writers_wait;
	bool recording; /* anything at all */
	bool wanted;	/* the category that was asked about */
};

/* `category` may be NULL. Makes no system call. */
struct settings weft_state_read(const char *category);

/* Looks for a page, or for one that has replaced the present one, unless it just did. */
void weft_state_look(void);

/* The same, if the daemon has stopped showing signs of life: its directory may have been made anew.
 * Until then it makes no system call. */
void weft_state_look_if_silent(void);
/* Forgets the page, which the caller is about to unmap. */
void weft_state_unload(void);

/* Notes WEFT_DIR, which the program may have wiped by the time of its first event. */
void weft_state_load(void);

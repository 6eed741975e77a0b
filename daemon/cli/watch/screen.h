/* screen.h - the whole terminal, for as long as a view runs. Whatever ends or suspends the program,
 * short of SIGKILL, the terminal is put back first. */
#pragma once
#include "base/str.h"

/* Besides the keys that are characters. */
enum screen_event {
	SCREEN_TIMEOUT = 256,
	SCREEN_REDRAW,
	SCREEN_HANGUP,
	SCREEN_UP,
	SCREEN_DOWN,
	SCREEN_LEFT,
	SCREEN_RIGHT,
};

/* Are standard input and output a terminal that can be drawn on? */
bool screen_is_there(void);
void screen_open(void);
void screen_close(void); /* harmless if it is not open */

struct screen_size {
	int rows, columns;
};

struct screen_size screen_size(void);
/* Replaces all that is shown. Lines that are too long are cut off. */
void screen_draw(struct str lines);
/* Returns a key or an enum screen_event, by `until_ns` on CLOCK_MONOTONIC. */
int screen_wait(int64_t until_ns);

/* serve.h - serves one file over HTTP on loopback, to one web origin. One thread.
 * Other web pages can reach the port, so the file's path is a random secret. Other users can read
 * that on the browser's command line, so they are refused by their uid. */
#pragma once
#include <stdbool.h>

struct serve {
	int listener;
	int port;
	char path[128];
	const char *origin; /* the caller sets this ... */
	int file;	    /* ... and this, which is borrowed */
};

/* Port 0 picks a free one. `name` ends the path, and names the file to the viewer. */
int serve_listen(struct serve *serve, int port, const char *name);
/* Returns once the file has been sent whole, or with `forever` only on an error. */
int serve_run(struct serve *serve, bool forever);

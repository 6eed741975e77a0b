/* textsock_private.h - what textsock.c (connections) and textsock_script.c (directives) share. */
#pragma once
#include "source/textsock.h"

struct text_stream {
	struct lines lines;
	struct textsock *text;
	struct list link;
	struct ucred peer;
	struct textsock_user *user;
	struct charge charge;
	struct watch *socket;
	struct author *author;
	bool holds_row;
	bool is_background;  /* when its span began */
	bool is_delegate;    /* it writes for its caller */
	const char *refused; /* the latest reason since "@sync" */

	/* While it is a running `weft span`. */
	struct buf begin; /* the line */
	int64_t begun_ns;
	struct text_stream *outer, *inner; /* on its row */
};

void textsock_obey(struct lines *lines, struct str directive);
/* Gives up its row. If it is a running span, that ends unfinished. */
void textsock_leave_row(struct text_stream *stream);

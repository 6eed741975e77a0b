/* report.h - the three forms of `weft report`, made from the same statistics. */
#pragma once
#include "cli/common/answer.h"

struct report {
	struct stats stats;
	const struct filter *filter;
	size_t rows;		     /* the most that any list shows */
	ARRAY(const char *) caveats; /* what the figures leave out */
};

void report_print_text(const struct report *report);
void report_add_json(const struct report *report, struct answer_json *json);
/* Replays the trace again for the pictures. Returns 0 or -errno. */
int report_write_html(struct report *report, FILE *out);

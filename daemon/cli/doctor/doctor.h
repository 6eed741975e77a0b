/* doctor.h - what the two halves of `weft doctor` share. */
#pragma once
#include <weft_dir.h>

#include "base/json.h"

enum verdict {
	VERDICT_OK,
	VERDICT_NOTE,
	VERDICT_PROBLEM,
};

struct doctor {
	char dir[DIR_PATH_SIZE];
	int control_fd; /* negative if there is no daemon */
	cJSON *status;	/* or NULL */
	cJSON *findings;
	unsigned problems;
};

/* `check` is a fixed word, for scripts. A problem gives the next step in parentheses. */
PRINTF(4, 5)
void doctor_say(struct doctor *doctor, const char *check, enum verdict verdict, const char *format,
		...);

/* Reports the daemon's refusals of one process, or with 0 of any. Returns how many there are. */
unsigned doctor_check_refusals(struct doctor *doctor, pid_t pid);
void doctor_check_process(struct doctor *doctor, pid_t pid);
/* For a live process that the daemon does not list: looks for the cause in /proc. */
void doctor_explain_absence(struct doctor *doctor, pid_t pid);

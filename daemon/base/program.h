/* program.h - how `weft` and `weftd` find each other. */
#pragma once

/* The path of the program `name` in the running program's own folder. The caller frees it. */
char *program_beside(const char *name);
/* From now on program_beside() gives this version of `name`, even if an upgrade replaces or removes
 * it: a later one might not read this one's snapshots. */
void program_pin(const char *name);

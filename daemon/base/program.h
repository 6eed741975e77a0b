/* program.h - how `weft` and `weftd` find each other. */
#pragma once

/* The path of the program `name` in the running program's own folder. The caller frees it. */
char *program_beside(const char *name);

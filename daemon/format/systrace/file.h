/* file.h - the two halves of the systrace format's row. */
#pragma once
#include "format/format.h"

struct sink *systrace_new_sink(struct writer *writer);

/* sink.h - writes a replay as Chrome JSON, one event a line. One thread. */
#pragma once
#include "format/writer.h"
#include "trace/replay/replay.h"

struct sink *chrome_new_sink(struct writer *writer);

/* perfetto.c - Perfetto's protobuf format; docs/perfetto.md describes the mapping. */
#include "format/perfetto/decoder.h"
#include "format/perfetto/encoder.h"

const struct format format_perfetto = {
	.name = "perfetto",
	.extensions = "pftrace perfetto-trace perfetto_trace pb",
	.viewer = "open it with 'weft view FILE', or at https://ui.perfetto.dev",
	.is_binary = true,
	.new_sink = perfetto_new_sink,
	.recognises = perfetto_recognises,
	.read = perfetto_read,
};

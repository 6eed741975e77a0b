/* sample SEED EVENTS THREADS NAMES: prints a random trace of the whole event model, as protobuf. */
#include <stdio.h>

#include "../unit/sample_trace.h"

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;

	struct sample_shape shape = { atoi(argv[2]), atoi(argv[3]), atoi(argv[4]), true, true };
	struct trace *trace = sample_trace(atoi(argv[1]), shape);
	struct buf bytes = sample_write(trace, &format_perfetto);
	bool written = fwrite(bytes.data, 1, bytes.len, stdout) == bytes.len;

	buf_free(&bytes);
	trace_free(trace);
	return !written;
}

/* Any file is refused or read, and what was read survives being written and read again. */
#include "format/dprof.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct dprof_run first = { 0 }, second = { 0 };
	struct buf once = { 0 }, twice = { 0 };

	if (dprof_read(&first, (struct str){ (const char *)data, size })) {
		dprof_write(&once, &first);
		if (!dprof_read(&second, buf_str(&once)))
			abort();
		dprof_write(&twice, &second);
		if (!str_equal(buf_str(&once), buf_str(&twice)))
			abort();
	}
	dprof_free(&first);
	dprof_free(&second);
	buf_free(&once);
	buf_free(&twice);
	return 0;
}

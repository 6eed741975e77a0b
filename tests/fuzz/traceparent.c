/* Any text is a chain or none, and a chain comes back whole from both of its forms. */
#include <stdlib.h>

/* NOLINTNEXTLINE(bugprone-suspicious-include): fuzzers link only the daemon's archive */
#include "../../client/transit.c"

static void check_same(weft_chain a, weft_chain b)
{
	if (a.high != b.high || a.low != b.low || a.span != b.span || a.parent != b.parent ||
	    a.flags != b.flags)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *copy = strndup((const char *)data, size), text[WEFT_TRACEPARENT_SIZE];
	unsigned char bytes[WEFT_CHAIN_BYTES];
	weft_chain chain = weft_chain_from_traceparent(copy);

	free(copy);
	weft_chain_to_traceparent(chain, text);
	check_same(chain, weft_chain_from_traceparent(text));
	if (size >= sizeof(bytes)) {
		chain = weft_chain_from_bytes(data);
		weft_chain_to_bytes(chain, bytes);
		check_same(chain, weft_chain_from_bytes(bytes));
	}
	return 0;
}

/* chain.h - what chain.c and transit.c share. */
#pragma once
#include <weft.h>

/* New ids are no wider than HiTrace's bytes can carry. */
#define CHAIN_ID_BITS 60
#define CHAIN_SPAN_BITS 26
#define CHAIN_LOW(value, bits) ((value) & ((UINT64_C(1) << (bits)) - 1))
#define CHAIN_NONE ((weft_chain){ 0 })

static inline bool chain_is_some(weft_chain chain)
{
	return chain.high || chain.low;
}

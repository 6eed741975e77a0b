/* transit.c - a chain's two forms between processes: HiTrace's bytes and W3C's traceparent. */
#include <endian.h>
#include <string.h>

#include "chain.h"

#define FLAG_BITS 12
/* A chain's first span is 0, which a traceparent may not hold. */
#define ROOT_IN_TRACEPARENT UINT64_MAX

/* From the low bit: valid (1), version (3), chain (60); then flags (12), span (26), parent (26). */
void weft_chain_to_bytes(weft_chain chain, unsigned char bytes[WEFT_CHAIN_BYTES])
{
	uint64_t words[2] = {
		htobe64(chain.low << 4 | chain_is_some(chain)),
		htobe64(CHAIN_LOW(chain.flags, FLAG_BITS) |
			CHAIN_LOW(chain.span, CHAIN_SPAN_BITS) << FLAG_BITS |
			chain.parent << (FLAG_BITS + CHAIN_SPAN_BITS)),
	};

	memcpy(bytes, words, sizeof(words));
}

weft_chain weft_chain_from_bytes(const unsigned char bytes[WEFT_CHAIN_BYTES])
{
	uint64_t words[2];

	memcpy(words, bytes, sizeof(words));

	uint64_t first = be64toh(words[0]), second = be64toh(words[1]);
	if (!(first & 1) || !(first >> 4))
		return CHAIN_NONE;
	return (weft_chain){ .low = first >> 4,
			     .span = CHAIN_LOW(second >> FLAG_BITS, CHAIN_SPAN_BITS),
			     .parent = second >> (FLAG_BITS + CHAIN_SPAN_BITS),
			     .flags = (uint32_t)CHAIN_LOW(second, FLAG_BITS) };
}

/* Spreads the digits over the bytes of one word, and turns them all into letters at once. */
static void put_hex32(char *text, uint64_t word)
{
	const uint64_t ones = 0x0101010101010101;

	word = (word | word << 16) & 0x0000ffff0000ffff;
	word = (word | word << 8) & 0x00ff00ff00ff00ff;
	word = (word | word << 4) & 15 * ones;
	word = htobe64(word + '0' * ones + ('a' - '9' - 1) * ((word + 6 * ones) >> 4 & ones));
	memcpy(text, &word, sizeof(word));
}

static void put_hex(char *text, uint64_t value)
{
	put_hex32(text, value >> 32);
	put_hex32(text + 8, (uint32_t)value);
}

void weft_chain_to_traceparent(weft_chain chain, char text[WEFT_TRACEPARENT_SIZE])
{
	text[0] = '\0';
	if (!chain_is_some(chain))
		return;
	memcpy(text, "00-hhhhhhhhhhhhhhhhllllllllllllllll-ssssssssssssssss-01",
	       WEFT_TRACEPARENT_SIZE);
	put_hex(text + 3, chain.high);
	put_hex(text + 19, chain.low);
	put_hex(text + 36, chain.span ? chain.span : ROOT_IN_TRACEPARENT);
	if (chain.flags & WEFT_CHAIN_UNSAMPLED)
		text[WEFT_TRACEPARENT_SIZE - 2] = '0';
}

/* Takes `digits` hex digits off *text, and then `separator` unless that is NUL. */
static bool take_hex(const char **text, int digits, char separator, uint64_t *value)
{
	/* Each digit's value plus 1. A table, since digits and letters alternate at random. */
	static const uint8_t values[256] = {
		['0'] = 1, 2,  3,  4,  5,  6,	       7,  8,  9,  10, ['A'] = 11,
		12,	   13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
	};
	const char *at = *text;
	uint64_t number = 0;

	for (; digits; digits--) {
		uint64_t digit = values[(unsigned char)*at++];

		if (!digit)
			return false;
		number = number * 16 + digit - 1;
	}
	*value = number;
	*text = at + (separator != 0);
	return !separator || *at == separator;
}

weft_chain weft_chain_from_traceparent(const char *text)
{
	weft_chain chain = CHAIN_NONE;
	uint64_t version, flags;

	if (!text)
		return CHAIN_NONE;
	text += strspn(text, " \t");
	if (!take_hex(&text, 2, '-', &version) || !take_hex(&text, 16, 0, &chain.high) ||
	    !take_hex(&text, 16, '-', &chain.low) || !take_hex(&text, 16, '-', &chain.span) ||
	    !take_hex(&text, 2, 0, &flags))
		return CHAIN_NONE;

	/* Later versions may append fields. */
	bool ends = !text[strspn(text, " \t\r\n")] || (version && *text == '-');
	if (!ends || version == 0xff || !chain.span || !chain_is_some(chain))
		return CHAIN_NONE;
	chain.span = chain.span == ROOT_IN_TRACEPARENT ? 0 : chain.span;
	chain.flags = flags & 1 ? 0 : WEFT_CHAIN_UNSAMPLED;
	return chain;
}

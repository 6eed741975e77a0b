#include <linux/perf_event.h>

#include "source/kernel/arguments.h"
#include "unit.h"

#define STACK_AT 0xffff0000u
#define TEXTS_AT 256
#define LIMIT 100

static const char arguments[] = "prog\0-v";

/* Three words, the stack of `prog -v` with a long environment, and how much of that was filled. */
static struct str sample_of(uint64_t abi, size_t word_size, uint64_t filled)
{
	static struct {
		uint64_t abi, stack_at, room;
		char stack[1024];
		uint64_t filled;
	} sample;
	const uint64_t first = STACK_AT + TEXTS_AT;
	const uint64_t table[] = { 2, first, first + 5, 0, first + sizeof(arguments), 0 };

	sample = (__typeof__(sample)){ abi, STACK_AT, sizeof(sample.stack), .filled = filled };
	for (size_t i = 0; i < COUNT_OF(table); i++)
		memcpy(sample.stack + i * word_size, &table[i], word_size);
	memset(sample.stack + TEXTS_AT, 'E', sizeof(sample.stack) - TEXTS_AT - 1);
	memcpy(sample.stack + TEXTS_AT, arguments, sizeof(arguments));
	return (struct str){ (const char *)&sample, sizeof(sample) };
}

START_TEST(a_sample_gives_all_the_arguments_or_none_and_nothing_else)
{
	for (size_t size = 4; size <= 8; size += 4) {
		uint64_t abi = size == 4 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;

		for (uint64_t filled = 0; filled <= 1024; filled++) {
			struct str words;
			bool found = arguments_find(sample_of(abi, size, filled), LIMIT, &words);

			ck_assert(found == (filled >= TEXTS_AT + sizeof(arguments)));
			ck_assert(!found || (words.len == sizeof(arguments) &&
					     !memcmp(words.text, arguments, words.len)));
		}
	}
}
END_TEST

/* Linux calls the registers of an x32 program 64-bit ones, though its stack has 32-bit words. */
START_TEST(a_stack_of_another_word_size_is_never_read_into_the_environment)
{
	struct str words;

	ck_assert(!arguments_find(sample_of(PERF_SAMPLE_REGS_ABI_64, 4, 1024), LIMIT, &words));
	ck_assert(!arguments_find(sample_of(PERF_SAMPLE_REGS_ABI_32, 8, 1024), LIMIT, &words));
}
END_TEST

UNIT_SUITE(arguments, a_sample_gives_all_the_arguments_or_none_and_nothing_else,
	   a_stack_of_another_word_size_is_never_read_into_the_environment)

/* unit.h - each test file ends with UNIT_SUITE(name, test...), and main.c finds it by itself. */
#pragma once
#include <check.h>
#include <stdint.h>

#include "base/map.h"
#include "base/mem.h"

void unit_register(const char *name, const TTest *const *tests, size_t count);

#define UNIT_SUITE(name, ...)                                          \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		const TTest *const tests[] = { __VA_ARGS__ };          \
		unit_register(#name, tests, COUNT_OF(tests));          \
	}

/* For seeded property tests: the next number below `limit`. */
static inline uint64_t unit_random(uint64_t *seed, uint64_t limit)
{
	return map_mix(++*seed) % limit;
}

#include <link.h>

#include "trace/decode/symbols.h"
#include "unit.h"

#ifdef HAVE_LIBDW
#define SELF STR("/proc/self/exe")

/* What a C++ compiler calls shop::pay(int). */
int pay(int amount) __asm__("_ZN4shop3payEi");
int pay(int amount)
{
	return amount + 1;
}

static int take_bias(struct dl_phdr_info *info, size_t size UNUSED, void *bias)
{
	*(uintptr_t *)bias = info->dlpi_addr;
	return 1;
}

static struct str name_in(struct symbols *symbols, struct str path, struct str build_id)
{
	uintptr_t bias;

	dl_iterate_phdr(take_bias, &bias);
	return symbols_at_address(symbols_module(symbols, path, build_id, RIGHTS_OWN),
				  (uintptr_t)pay - bias + 1);
}

START_TEST(an_address_gets_its_demangled_name)
{
	struct symbols *symbols = symbols_new();

	ck_assert_str_eq(name_in(symbols, SELF, STR("")).text, "shop::pay(int)");
	symbols_free(symbols);
}
END_TEST

START_TEST(a_replaced_or_missing_file_gives_no_name)
{
	struct symbols *symbols = symbols_new();

	ck_assert_uint_eq(name_in(symbols, SELF, STR("another build")).len, 0);
	ck_assert_uint_eq(name_in(symbols, STR("/no/such/file"), STR("")).len, 0);
	ck_assert_uint_eq(name_in(symbols, STR("/proc/self/status"), STR("")).len, 0);
	symbols_free(symbols);
}
END_TEST

START_TEST(a_program_cannot_have_the_kernels_names_looked_up)
{
	struct symbols *symbols = symbols_new();
	struct symbols_module *kernel =
		symbols_module(symbols, STR(SYMBOLS_KERNEL), SYMBOLS_NO_ID, 4711);

	for (uint64_t at = UINT64_C(0xffffffff80000000); at; at += 1 << 20)
		ck_assert_uint_eq(symbols_at_address(kernel, at).len, 0);
	symbols_free(symbols);
}
END_TEST

UNIT_SUITE(symbols, a_program_cannot_have_the_kernels_names_looked_up,
	   an_address_gets_its_demangled_name, a_replaced_or_missing_file_gives_no_name)
#endif

/* main.c - runs every registered suite; CK_RUN_SUITE=name picks one. */
#include <dirent.h>

#include "unit.h"

enum {
	TIMEOUT_S = 60
};

static SRunner *runner;
static int descriptors_before;

static int count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int count = 0;

	ck_assert_ptr_nonnull(dir);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

static void set_up(void)
{
	descriptors_before = count_descriptors();
}

static void tear_down(void)
{
	ck_assert_msg(count_descriptors() == descriptors_before, "the test leaked a descriptor");
}

void unit_register(const char *name, const TTest *const *tests, size_t count)
{
	Suite *suite = suite_create(name);
	TCase *tcase = tcase_create(name);

	tcase_set_timeout(tcase, TIMEOUT_S);
	tcase_add_checked_fixture(tcase, set_up, tear_down);
	for (size_t i = 0; i < count; i++)
		tcase_add_test(tcase, tests[i]);
	suite_add_tcase(suite, tcase);
	if (!runner)
		runner = srunner_create(NULL);
	srunner_add_suite(runner, suite);
}

int main(void)
{
	srunner_run_all(runner, CK_ENV);

	int failed = srunner_ntests_failed(runner) || !srunner_ntests_run(runner);
	srunner_free(runner);
	return failed;
}

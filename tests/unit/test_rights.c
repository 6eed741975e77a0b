#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/rights.h"
#include "unit.h"

#define STRANGER 1234567

static bool opens(const char *path, uid_t user)
{
	int fd = rights_open(path, user);

	return fd >= 0 && close(fd) == 0;
}

START_TEST(a_file_is_opened_only_if_the_user_could_reach_and_read_it)
{
	char top[] = "/tmp/weft-rights-XXXXXX";

	ck_assert(mkdtemp(top) && !chmod(top, 0755) && !chdir(top) && !mkdir("in", 0700));
	ck_assert(!close(creat("in/file", 0600)) && !chmod("in/file", 0644));
	ck_assert(!symlink("in/file", "link") && !symlink("loop", "loop") && !symlink(top, "top"));
	ck_assert(opens("link", RIGHTS_OWN) && opens("link", geteuid()));
	ck_assert(!opens("in/file", STRANGER) && !opens("link", STRANGER));

	ck_assert(!chmod("in", 0711));
	ck_assert(opens("in/file", STRANGER) && opens("top/in/..//link", STRANGER));
	ck_assert(!opens("loop", STRANGER) && !opens("top", STRANGER) && !opens("link/", STRANGER));
	ck_assert(!chmod("in/file", 0640) && !opens("link", STRANGER));
	ck_assert(!chmod("in/file", 0604) && !opens("link", STRANGER));
	ck_assert(!remove("in/file") && !remove("in") && !remove("link") && !remove("loop") &&
		  !remove("top") && !chdir("/") && !remove(top));
}
END_TEST

UNIT_SUITE(rights, a_file_is_opened_only_if_the_user_could_reach_and_read_it)

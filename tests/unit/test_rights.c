#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/rights.h"
#include "unit.h"

#define STRANGER 1234567

static bool opens(const char *name, uid_t user)
{
	char here[PATH_MAX], *path = mem_printf("%s/%s", getcwd(here, sizeof(here)), name);
	int fd = rights_open(path, user);

	free(path);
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
	ck_assert_int_eq(rights_open("link", STRANGER), -EACCES);
	/* The mode stays 0644, but the list denies this one user. Each entry is a tag, rights and
	 * an id. */
	const uint32_t list[] = { 2,   0x60001, ~0u, 0x2,     STRANGER, 0x40004,
				  ~0u, 0x40010, ~0u, 0x40020, ~0u };
	if (!setxattr("in/file", "system.posix_acl_access", list, sizeof(list), 0))
		ck_assert(!opens("link", STRANGER) &&
			  !removexattr("in/file", "system.posix_acl_access"));
	else
		ck_assert_int_eq(errno, ENOTSUP);
	ck_assert(!chmod("in/file", 0640) && !opens("link", STRANGER));
	ck_assert(!chmod("in/file", 0604) && !opens("link", STRANGER));
	ck_assert(!remove("in/file") && !remove("in") && !remove("link") && !remove("loop") &&
		  !remove("top") && !chdir("/") && !remove(top));
}
END_TEST

UNIT_SUITE(rights, a_file_is_opened_only_if_the_user_could_reach_and_read_it)

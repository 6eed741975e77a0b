ACLOCAL_AMFLAGS = -I build-aux/m4
AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(srcdir)/include -I$(srcdir)/daemon -Idaemon
AM_CPPFLAGS += -DLIBDIR='"$(libdir)"'
AM_CPPFLAGS += $(UV_CFLAGS) $(CJSON_CFLAGS) $(ZLIB_CFLAGS) $(ISAL_CFLAGS) $(CURL_CFLAGS)
AM_CPPFLAGS += $(YAJL_CFLAGS) $(SQLITE_CFLAGS) $(INIH_CFLAGS) $(LIBDW_CFLAGS) $(LIBTRACEEVENT_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes \
	-Wno-missing-field-initializers $(TUNING_CFLAGS) $(WERROR_CFLAGS) $(SANITIZER_FLAGS)
AM_MAKEFLAGS = --no-print-directory
AM_LDFLAGS = -Wl,--as-needed $(SANITIZER_FLAGS)

bin_PROGRAMS =
lib_LTLIBRARIES =
noinst_LIBRARIES =
check_PROGRAMS =
check_LTLIBRARIES =
EXTRA_PROGRAMS =
EXTRA_DIST = bootstrap .ci/run .clang-format .clang-tidy .flake8 .mypy.ini
EXTRA_DIST += $(filter-out %.o,$(wildcard $(addprefix $(srcdir)/,*.md docs/*.* docs/*/*.*)))
CLEANFILES =
BUILT_SOURCES =
LINT_CPPFLAGS =

include include/local.am
include client/local.am
include client/python/local.am
include daemon/local.am
include systemd/local.am
include tests/local.am
include docs/local.am

dist-hook:
	chmod -R u+w $(distdir)
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +

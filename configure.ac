AC_PREREQ([2.69])
AC_INIT([weft], [0.1.0])
AC_CONFIG_SRCDIR([daemon/trace/event.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_SYS_LARGEFILE
dnl The default, cru, draws a notice from an ar that is deterministic.
: "${AR_FLAGS=cr}"
AC_SUBST([ARFLAGS], [cr])
AM_PROG_AR
LT_INIT

PKG_CHECK_MODULES([UV], [libuv >= 1.40])
PKG_CHECK_MODULES([CJSON], [libcjson])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([ISAL], [libisal])
PKG_CHECK_MODULES([YAJL], [yajl])
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.31])
PKG_CHECK_MODULES([INIH], [inih])
dnl Debian's build can take longer lines than inih's own 200 bytes.
AC_CHECK_DECLS([ini_max_line], [], [], [[#include <ini.h>]])
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
AC_PATH_PROGS([PYTHON], [python3], [python3])
AC_PATH_PROGS([PYTEST], [pytest-3 pytest])

# Only libcurl's headers are used here: `weft send` loads the library when it runs.
AC_ARG_WITH([curl], [AS_HELP_STRING([--without-curl], [leave out `weft send`])])
have_curl=no
AS_IF([test "$with_curl" != no], [PKG_CHECK_MODULES([CURL], [libcurl >= 7.66], [have_curl=yes], [:])])
AS_IF([test "$have_curl" = yes],
	[AC_DEFINE([HAVE_CURL], [1], [Define to build weft send.])
	 AC_CHECK_LIB([dl], [dlopen], [AC_SUBST([DL_LIBS], [-ldl])])],
	[test "$with_curl" = yes], [AC_MSG_ERROR([libcurl's development files were not found])],
	[AC_MSG_NOTICE([without libcurl, 'weft send' is left out; .otlp files can still be written])])
AM_CONDITIONAL([HAVE_CURL], [test "$have_curl" = yes])

dnl WEFT_LOADED_LIBRARY(option, VARIABLE, what is left out without it)
dnl Only its headers are used here: the programs load it when they first need it.
AC_DEFUN([WEFT_LOADED_LIBRARY], [
	AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [leave out $3])])
	found=no
	AS_IF([test "$with_$1" != no], [PKG_CHECK_MODULES([$2], [$1], [found=yes], [:])])
	AS_IF([test "$found" = yes], [AC_DEFINE([HAVE_$2], [1], [Define to use $1.])],
		[test "$with_$1" = yes], [AC_MSG_ERROR([$1's development files were not found])],
		[AC_MSG_NOTICE([without $1, this is left out: $3])])])
AC_SEARCH_LIBS([dlopen], [dl])
WEFT_LOADED_LIBRARY([libdw], [LIBDW], [the names of functions in stacks])
WEFT_LOADED_LIBRARY([libtraceevent], [LIBTRACEEVENT], [wake-ups, disk waits and interrupts])

AC_ARG_VAR([PYTHON], [the Python to build the weft module for])
AC_ARG_WITH([python], [AS_HELP_STRING([--without-python], [leave out the Python module])])
weft_python() { "$PYTHON" -c "import os, site, sys, sysconfig; print($[]1)" 2>&AS_MESSAGE_LOG_FD; }
PYTHON_INCLUDE=$(weft_python 'sysconfig.get_path("include") * (sys.version_info >= (3, 11))')
have_python=no
AS_IF([test "$with_python" != no && test -f "$PYTHON_INCLUDE/Python.h"], [have_python=yes],
	[test "$with_python" = yes], [AC_MSG_ERROR([the headers of Python 3.11 or later were not found])],
	[AC_MSG_NOTICE([without the headers of Python 3.11 or later, the Python module is left out])])
AM_CONDITIONAL([HAVE_PYTHON], [test "$have_python" = yes])
AC_SUBST([PYTHON_INCLUDE])
AC_SUBST([PYTHON_SUFFIX], [$(weft_python 'sysconfig.get_config_var("EXT_SUFFIX")')])
dnl Below the prefix: where this Python looks, if it looks there at all.
weft_prefix=$(test "$prefix" = NONE && prefix=$ac_default_prefix
	test "$exec_prefix" = NONE && exec_prefix=$prefix; eval echo "$exec_prefix")
weft_site=$(export weft_prefix; weft_python 'next((path for path in (
	os.path.relpath(folder, os.getenv("weft_prefix")) for folder in site.getsitepackages())
	if path.startswith("lib")), "lib/python%s/site-packages" % sysconfig.get_python_version())')
AC_SUBST([pythonsitedir], ['${exec_prefix}'/$weft_site])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

# On x86, GCC clears a struct of an event's size with `rep stos`, which is slow to start.
TUNING_CFLAGS=-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign
weft_saved_cflags=$CFLAGS
CFLAGS="$CFLAGS $TUNING_CFLAGS"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM], [], [TUNING_CFLAGS=])
CFLAGS=$weft_saved_cflags
AC_SUBST([TUNING_CFLAGS])

AC_ARG_ENABLE([sanitizers],
	[AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
	[SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all"])
AC_SUBST([SANITIZER_FLAGS])

AC_ARG_WITH([systemdsystemunitdir],
	[AS_HELP_STRING([--with-systemdsystemunitdir=DIR],
		[where the units go @<:@PREFIX/lib/systemd/system@:>@; 'no' installs none])],
	[], [with_systemdsystemunitdir=yes])
AS_IF([test "$with_systemdsystemunitdir" = yes],
	[with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AM_CONDITIONAL([WITH_SYSTEMD], [test "$with_systemdsystemunitdir" != no])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])
AC_SUBST([systemduserunitdir], ['${prefix}/lib/systemd/user'])
AC_SUBST([sysusersdir], ['${prefix}/lib/sysusers.d'])
AC_SUBST([tmpfilesdir], ['${prefix}/lib/tmpfiles.d'])

dnl Below /usr, Debian's zsh looks in a folder of another name.
AS_IF([test "$weft_prefix" = /usr && test -f /etc/debian_version],
	[weft_zsh=vendor-completions], [weft_zsh=site-functions])
AC_SUBST([zshcompletiondir], ['${datadir}/zsh/'$weft_zsh])

dnl sysconfdir may refer to a prefix that has no value yet.
weft_sysconfdir=$(test "$prefix" = NONE && prefix=$ac_default_prefix; eval echo "$sysconfdir")
AC_DEFINE_UNQUOTED([SYSCONFDIR], ["$weft_sysconfdir"], [Where weft/weftd.conf is.])

AC_CONFIG_FILES([Makefile client/weft.pc])
AC_OUTPUT

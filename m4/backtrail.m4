# BKT_REQUIRE(VARIABLE, LIBRARY, FUNCTION, HEADER, PACKAGE)
# Adds LIBRARY to VARIABLE, or notes it for BKT_REPORT_MISSING.
AC_DEFUN([BKT_REQUIRE], [
bkt_found=no
AC_CHECK_HEADER([$4], [AC_CHECK_LIB([$2], [$3], [bkt_found=yes])], [], [#include <stdio.h>])
AS_IF([test $bkt_found = yes], [$1="$$1 -l$2"], [bkt_missing="$bkt_missing
  lib$2 (Debian package $5)"])
AC_SUBST([$1])
])

# Fails once, naming every library that is missing.
AC_DEFUN([BKT_REPORT_MISSING], [
AS_IF([test -n "$bkt_missing"], [AC_MSG_ERROR([these libraries are missing:$bkt_missing])])
])

# BKT_OPTIONAL(NAME, MACRO, LIBRARY, FUNCTION, HEADER, PACKAGE, WHAT)
# Requires LIBRARY unless --without-NAME is given. MACRO is also an automake conditional.
AC_DEFUN([BKT_OPTIONAL], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [do not decode $7])])
AS_IF([test "$with_$1" != no], [
BKT_REQUIRE([REPLAY_LIBS], [$3], [$4], [$5], [$6; or use --without-$1])
AC_DEFINE([$2], [1], [Define to decode $7.])])
AM_CONDITIONAL([$2], [test "$with_$1" != no])
])

# Sets PYTHON to an interpreter that can run the tests. The first on PATH often cannot.
AC_DEFUN([BKT_FIND_PYTHON], [
AC_ARG_VAR([PYTHON], [Python 3 with pytest, pytest-xdist and pexpect, for the tests])
AC_MSG_CHECKING([for a Python that can run the tests])
for bkt_python in /usr/bin/python3 python3; do
	AS_IF([test -z "$PYTHON" && $bkt_python -c 'import pexpect, pytest, xdist' 2>/dev/null],
	      [PYTHON=$bkt_python])
done
AC_MSG_RESULT([${PYTHON:-none}])
])

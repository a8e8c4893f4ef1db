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

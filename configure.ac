AC_PREREQ([2.69])
AC_INIT([backtrail], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AS
: "${AR_FLAGS=cr}" "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_CANONICAL_HOST
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

AM_CONDITIONAL([HOST_X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([HOST_AARCH64], [test "$host_cpu" = aarch64])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes"
WARNING_CFLAGS="$WARNING_CFLAGS -Wundef -Wvla -Wwrite-strings -Wno-unused-parameter"
WARNING_CFLAGS="$WARNING_CFLAGS -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@],
					    [build with ASan and UBSan, or with TSan])])
AS_CASE([$enable_sanitizers],
	[yes], [SANITIZER_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all"],
	[thread], [SANITIZER_CFLAGS="-fsanitize=thread"],
	[no | ""], [],
	[AC_MSG_ERROR([--enable-sanitizers takes no value, or "thread"])])
AC_ARG_ENABLE([fuzzers], [AS_HELP_STRING([--enable-fuzzers], [build for libFuzzer, with clang])])
AS_IF([test "$enable_fuzzers" = yes],
      [SANITIZER_CFLAGS="$SANITIZER_CFLAGS -fsanitize=fuzzer-no-link"])
AM_CONDITIONAL([FUZZERS], [test "$enable_fuzzers" = yes])
AC_SUBST([SANITIZER_CFLAGS])

BKT_REQUIRE([REPLAY_LIBS], [elf], [elf_begin], [gelf.h], [libelf-dev])
BKT_REQUIRE([REPLAY_LIBS], [dw], [dwarf_begin_elf], [elfutils/libdw.h], [libdw-dev])
BKT_REQUIRE([REPLAY_LIBS], [capstone], [cs_open], [capstone/capstone.h], [libcapstone-dev])
BKT_REQUIRE([REPLAY_LIBS], [Zydis], [ZydisDecoderDecodeInstruction], [Zydis/Zydis.h],
	    [libzydis-dev])
BKT_REQUIRE([REPLAY_LIBS], [iberty], [cplus_demangle], [libiberty/demangle.h], [libiberty-dev])
BKT_REQUIRE([REPLAY_LIBS], [zstd], [ZSTD_compress2], [zstd.h], [libzstd-dev])
BKT_REQUIRE([REPLAY_LIBS], [xxhash], [XXH3_64bits], [xxhash.h], [libxxhash-dev])
BKT_REQUIRE([REPLAY_LIBS], [z], [crc32], [zlib.h], [zlib1g-dev])
BKT_REQUIRE([REPLAY_LIBS], [inih], [ini_parse_stream], [ini.h], [libinih-dev])
BKT_REQUIRE([REPLAY_LIBS], [json-c], [json_object_get_uint64], [json-c/json.h], [libjson-c-dev])
BKT_OPTIONAL([libipt], [HAVE_LIBIPT], [ipt], [pt_blk_alloc_decoder], [intel-pt.h], [libipt-dev],
	     [Intel PT])
BKT_OPTIONAL([opencsd], [HAVE_OPENCSD], [opencsd_c_api], [ocsd_create_dcd_tree],
	     [opencsd/c_api/opencsd_c_api.h], [libopencsd-dev], [Arm CoreSight])
AC_ARG_WITH([debuginfod], [AS_HELP_STRING([--without-debuginfod], [do not fetch symbols])])
AS_IF([test "$with_debuginfod" != no], [
AC_CHECK_HEADER([elfutils/debuginfod.h],
		[AC_SEARCH_LIBS([dlopen], [dl])
		 AC_DEFINE([HAVE_DEBUGINFOD], [1], [Define to load libdebuginfod when needed.])],
		[AS_IF([test "$with_debuginfod" = yes],
		       [AC_MSG_ERROR([libdebuginfod is missing (Debian package libdebuginfod-dev)])])])])
BKT_REQUIRE([PROGRAM_LIBS], [readline], [readline], [readline/readline.h], [libreadline-dev])
BKT_REPORT_MISSING

AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [have_cmocka=yes])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
BKT_FIND_PYTHON

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

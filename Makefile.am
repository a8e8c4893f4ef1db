ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -include config.h -I$(top_srcdir)
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(SANITIZER_CFLAGS)

# The library's objects, internals included: the program and the unit tests link these.
noinst_LTLIBRARIES = libreplay.la
libreplay_la_SOURCES =
libreplay_la_LIBADD = $(REPLAY_LIBS)

# The program without its main(), so that unit tests can link it.
noinst_LIBRARIES = libprogram.a
libprogram_a_SOURCES =

LDADD = libprogram.a libreplay.la $(PROGRAM_LIBS)
bin_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
EXTRA_DIST = .clang-format .clang-tidy .flake8 .ci/run bootstrap build-aux/count-tests.py \
	build-aux/analyser-hints.h build-aux/check-layers.py build-aux/lint README.md testsuite

include doc/Makefile.inc
include replay/Makefile.inc
include replay/api/Makefile.inc
include replay/base/Makefile.inc
include replay/compare/Makefile.inc
include replay/decode/Makefile.inc
include replay/format/Makefile.inc
include replay/history/Makefile.inc
include replay/image/Makefile.inc
include replay/values/Makefile.inc
include src/cli/Makefile.inc
include src/process/Makefile.inc
include src/recorder/Makefile.inc
include src/recorder/memory/Makefile.inc
include src/remote/Makefile.inc
include src/replayer/Makefile.inc
include src/source/Makefile.inc
include src/syscall/Makefile.inc
include src/target/Makefile.inc
include src/translate/Makefile.inc
include tests/Makefile.inc
include tests/fuzz/Makefile.inc
include testsuite/Makefile.inc
include testsuite/simulation/Makefile.inc

# Fuzz targets are found by name, and so belong to no list of sources.
dist-hook:
	cd $(srcdir) && find replay src tests -type f \( -name '*.[chS]' -o -name '*.sh' -o \
		-name '*.dict' -o -path '*/seeds/*' \) | tar -cf - -T - | \
		(cd $(abspath $(distdir)) && tar -xf - --skip-old-files)
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

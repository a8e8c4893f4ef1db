libreplay_la_SOURCES += \
	replay/api/cursor.c \
	replay/api/cursor.h \
	replay/api/error.c \
	replay/api/handle.c \
	replay/api/handle.h \
	replay/api/ring.c \
	replay/api/ring.h \
	replay/api/trace.c \
	replay/api/value_client.c \
	replay/api/value_client.h \
	replay/api/value_protocol.c \
	replay/api/value_protocol.h \
	replay/api/values.c

# A release that adds functions gives them a new node in backtrail.map, and raises both the first
# and the last number of -version-info.
lib_LTLIBRARIES = libbacktrail.la
libbacktrail_la_SOURCES =
libbacktrail_la_LIBADD = libreplay.la
libbacktrail_la_LDFLAGS = -version-info 1:0:1 \
	-Wl,--version-script=$(srcdir)/replay/api/backtrail.map
EXTRA_libbacktrail_la_DEPENDENCIES = replay/api/backtrail.map
include_HEADERS = replay/api/backtrail.h

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = backtrail.pc

backtrail.pc: replay/api/backtrail.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@prefix[@]|$(prefix)|' -e 's|@libdir[@]|$(libdir)|' \
		-e 's|@includedir[@]|$(includedir)|' -e 's|@VERSION[@]|$(VERSION)|' $< >$@

EXTRA_DIST += replay/api/backtrail.map replay/api/backtrail.pc.in
MOSTLYCLEANFILES = backtrail.pc

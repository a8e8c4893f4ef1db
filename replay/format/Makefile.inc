libreplay_la_SOURCES += \
	replay/format/export.h \
	replay/format/format.h \
	replay/format/open.c \
	replay/format/open.h \
	replay/format/save.h

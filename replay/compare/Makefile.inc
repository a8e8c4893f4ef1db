libreplay_la_SOURCES += \
	replay/compare/align.c \
	replay/compare/align.h \
	replay/compare/compare.c \
	replay/compare/compare.h \
	replay/compare/compared_code.c \
	replay/compare/compared_code.h \
	replay/compare/difference.h \
	replay/compare/reached.c \
	replay/compare/reached.h \
	replay/compare/walker.c \
	replay/compare/walker.h

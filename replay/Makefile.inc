libreplay_la_SOURCES += \
	replay/trace.c \
	replay/trace.h

libreplay_la_SOURCES += \
	replay/trace.c \
	replay/trace.h \
	replay/trace_limit.c \
	replay/trace_limit.h

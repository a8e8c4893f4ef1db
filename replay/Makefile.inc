libreplay_la_SOURCES += \
	replay/packed_files.c \
	replay/packed_files.h \
	replay/concurrency.c \
	replay/concurrency.h \
	replay/trace.c \
	replay/trace.h \
	replay/trace_limit.c \
	replay/trace_limit.h

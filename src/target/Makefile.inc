libprogram_a_SOURCES += \
	src/target/live.h
libprogram_a_SOURCES += \
	src/target/live.c \
	src/target/live.h \
	src/target/live_breakpoint.c \
	src/target/live_exclusive.c \
	src/target/live_family.c \
	src/target/live_private.h \
	src/target/live_record.c \
	src/target/live_run.c \
	src/target/live_stop.c \
	src/target/live_wait.c

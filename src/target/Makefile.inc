libprogram_a_SOURCES += \
	src/target/breakpoint.c \
	src/target/breakpoint.h \
	src/target/live.c \
	src/target/live.h \
	src/target/live_breakpoint.c \
	src/target/live_exclusive.c \
	src/target/live_family.c \
	src/target/live_private.h \
	src/target/live_record.c \
	src/target/live_run.c \
	src/target/live_stop.c \
	src/target/live_wait.c \
	src/target/location.c \
	src/target/location.h \
	src/target/motion.h \
	src/target/motion_live.c \
	src/target/motion_replay.c \
	src/target/move.c \
	src/target/move.h \
	src/target/signal_info.c \
	src/target/signal_info.h \
	src/target/stack.c \
	src/target/stack.h \
	src/target/state.c \
	src/target/target.c \
	src/target/target.h

if HOST_X86_64
libprogram_a_SOURCES += \
	src/translate/ahead.c \
	src/translate/arena.c \
	src/translate/block.h \
	src/translate/builder.c \
	src/translate/builder.h \
	src/translate/cache.c \
	src/translate/cache.h \
	src/translate/decode.c \
	src/translate/decode.h \
	src/translate/emit.c \
	src/translate/emit.h \
	src/translate/exit_runs.c \
	src/translate/exit_runs.h \
	src/translate/guest_memory.c \
	src/translate/guest_memory.h \
	src/translate/indirect.c \
	src/translate/passage.c \
	src/translate/passage.h \
	src/translate/pool.c \
	src/translate/pool.h \
	src/translate/profile.c \
	src/translate/profile.h \
	src/translate/ring_check.c \
	src/translate/runtime.S \
	src/translate/runtime.h \
	src/translate/scan.c \
	src/translate/server.c \
	src/translate/shapes.c \
	src/translate/shapes.h \
	src/translate/slot.c \
	src/translate/slot.h \
	src/translate/syscalls.c \
	src/translate/syscalls.h \
	src/translate/translate.c \
	src/translate/translation.h \
	src/translate/translator.c \
	src/translate/translator.h \
	src/translate/tune.c \
	src/translate/x86.h
endif

libprogram_a_SOURCES += src/translate/tuning.h

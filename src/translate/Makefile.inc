if HOST_X86_64
libprogram_a_SOURCES += \
	src/translate/cache/ahead.c \
	src/translate/cache/cache.c \
	src/translate/cache/cache.h \
	src/translate/cache/profile.c \
	src/translate/cache/profile.h \
	src/translate/cache/scan.c \
	src/translate/codegen/arena.c \
	src/translate/codegen/block.h \
	src/translate/codegen/builder.c \
	src/translate/codegen/builder.h \
	src/translate/codegen/emit.c \
	src/translate/codegen/emit.h \
	src/translate/codegen/indirect.c \
	src/translate/codegen/pool.c \
	src/translate/codegen/pool.h \
	src/translate/codegen/ring_check.c \
	src/translate/codegen/translate.c \
	src/translate/codegen/translation.h \
	src/translate/codegen/values.c \
	src/translate/dispatch.c \
	src/translate/enter_exit.c \
	src/translate/enter_exit.h \
	src/translate/exit_runs.c \
	src/translate/exit_runs.h \
	src/translate/guest_memory.c \
	src/translate/guest_memory.h \
	src/translate/persist/build.c \
	src/translate/persist/build.h \
	src/translate/persist/cache_file.c \
	src/translate/persist/cache_file.h \
	src/translate/persist/format.h \
	src/translate/persist/load.c \
	src/translate/persist/load.h \
	src/translate/persist/persistence.c \
	src/translate/persist/persistence.h \
	src/translate/persist/store.c \
	src/translate/persist/store.h \
	src/translate/shared_file.c \
	src/translate/shared_file.h \
	src/translate/thread_context.c \
	src/translate/thread_context.h \
	src/translate/translator.c \
	src/translate/translator.h \
	src/translate/tune.c \
	src/translate/x86/decode.c \
	src/translate/x86/decode.h \
	src/translate/x86/runtime.S \
	src/translate/x86/runtime.h \
	src/translate/x86/shapes.c \
	src/translate/x86/shapes.h \
	src/translate/x86/spares.h \
	src/translate/x86/x86.h
endif

libprogram_a_SOURCES += src/translate/tuning.h

libprogram_a_SOURCES += src/replayer/cache/probe.h src/replayer/replayer.h

if HOST_X86_64
libprogram_a_SOURCES += \
	src/replayer/cache/assembler.c \
	src/replayer/cache/assembler.h \
	src/replayer/cache/block.h \
	src/replayer/cache/branch_bias.c \
	src/replayer/cache/branch_bias.h \
	src/replayer/cache/code_cache.c \
	src/replayer/cache/code_cache.h \
	src/replayer/cache/codegen.c \
	src/replayer/cache/codegen.h \
	src/replayer/cache/generator.h \
	src/replayer/cache/insn_traits.c \
	src/replayer/cache/insn_traits.h \
	src/replayer/cache/operands.c \
	src/replayer/cache/operands.h \
	src/replayer/cache/path_hash.h \
	src/replayer/cache/probe_code.c \
	src/replayer/cache/probe_code.h \
	src/replayer/cache/results.c \
	src/replayer/cache/watch_checks.c \
	src/replayer/engine.c \
	src/replayer/engine.h \
	src/replayer/machine/batch.c \
	src/replayer/machine/batch.h \
	src/replayer/machine/machine.c \
	src/replayer/machine/machine.h \
	src/replayer/machine/path_checks.c \
	src/replayer/machine/path_checks.h \
	src/replayer/machine/replayed_thread.c \
	src/replayer/machine/replayed_thread.h \
	src/replayer/machine/watcher.c \
	src/replayer/machine/watcher.h \
	src/replayer/machine/xstate.c \
	src/replayer/machine/xstate.h \
	src/replayer/memory/byte_set.c \
	src/replayer/memory/byte_set.h \
	src/replayer/memory/foreign_bytes.c \
	src/replayer/memory/memory_state.c \
	src/replayer/memory/memory_state.h \
	src/replayer/memory/page_store.c \
	src/replayer/memory/page_store.h \
	src/replayer/memory/replay_memory.c \
	src/replayer/memory/replay_memory.h \
	src/replayer/path/history_path.c \
	src/replayer/path/history_path.h \
	src/replayer/path/path_sums.c \
	src/replayer/path/path_sums.h \
	src/replayer/playback.c \
	src/replayer/playback.h \
	src/replayer/replayer.c \
	src/replayer/sandbox/runtime.S \
	src/replayer/sandbox/runtime.h \
	src/replayer/sandbox/sandbox.c \
	src/replayer/sandbox/sandbox.h \
	src/replayer/search.c \
	src/replayer/search.h \
	src/replayer/snapshots.c \
	src/replayer/snapshots.h
else
libprogram_a_SOURCES += src/replayer/replayer_absent.c
endif

libprogram_a_SOURCES += \
	src/source/hardware/etm.c \
	src/source/hardware/hardware.c \
	src/source/hardware/hardware.h \
	src/source/hardware/raw_log.c \
	src/source/hardware/raw_log.h \
	src/source/hardware/raw_trace.c \
	src/source/hardware/raw_trace.h \
	src/source/hardware/perf_calls.c \
	src/source/hardware/perf_calls.h \
	src/source/hardware/perf_event.c \
	src/source/hardware/perf_event.h \
	src/source/hardware/pmu.c \
	src/source/hardware/pmu.h \
	src/source/hardware/aux_ring.c \
	src/source/hardware/aux_ring.h \
	src/source/settings.h \
	src/source/hardware/sideband.c \
	src/source/hardware/sideband.h \
	src/source/hardware/verdict.c \
	src/source/hardware/verdict.h \
	src/source/source.c \
	src/source/source.h \
	src/source/step.c \
	src/source/hardware/code_versions.c \
	src/source/hardware/code_versions.h \
	src/source/software_ring.c \
	src/source/software_ring.h

if HOST_X86_64
libprogram_a_SOURCES += \
	src/source/hardware/bts.c \
	src/source/hardware/pt.c \
	src/source/full/chaos.c \
	src/source/full/checkpoint.c \
	src/source/full/foreign.c \
	src/source/full/cpu_level.c \
	src/source/full/cpu_level.h \
	src/source/full/full.c \
	src/source/full/full.h \
	src/source/full/log.c \
	src/source/full/runtime_state.c \
	src/source/full/step.c \
	src/source/full/syscall.c \
	src/source/full/syscall_check.c \
	src/source/full/thread_exit.c \
	src/source/full/turn.c \
	src/source/full/window.c \
	src/source/soft/soft.c \
	src/source/soft/soft.h \
	src/source/soft/soft_address_limit.c \
	src/source/soft/soft_earlier.c \
	src/source/soft/soft_mappings.c \
	src/source/soft/soft_runtime_calls.c \
	src/source/soft/soft_sandbox.c \
	src/source/soft/soft_thread.c \
	src/source/soft/soft_watch.c
endif

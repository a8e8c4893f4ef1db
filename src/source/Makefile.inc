libprogram_a_SOURCES += \
	src/source/etm.c \
	src/source/hardware.c \
	src/source/hardware.h \
	src/source/journal.c \
	src/source/journal.h \
	src/source/perf_calls.c \
	src/source/perf_calls.h \
	src/source/perf_event.c \
	src/source/perf_event.h \
	src/source/pmu.c \
	src/source/pmu.h \
	src/source/ring.c \
	src/source/ring.h \
	src/source/settings.h \
	src/source/sideband.c \
	src/source/sideband.h \
	src/source/source.c \
	src/source/source.h \
	src/source/step.c \
	src/source/stretch_code.c \
	src/source/stretch_code.h \
	src/source/tape.c \
	src/source/tape.h

if HOST_X86_64
libprogram_a_SOURCES += \
	src/source/bts.c \
	src/source/pt.c \
	src/source/soft.c \
	src/source/soft.h \
	src/source/soft_thread.c
endif

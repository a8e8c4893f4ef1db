libprogram_a_SOURCES += \
	src/process/code_map.c \
	src/process/code_map.h \
	src/process/host.h \
	src/process/inject.c \
	src/process/inject.h \
	src/process/job_control.c \
	src/process/job_control.h \
	src/process/launch.c \
	src/process/launch.h \
	src/process/pages/page_tracker.c \
	src/process/pages/page_tracker.h \
	src/process/pages/range_set.c \
	src/process/pages/range_set.h \
	src/process/pages/userfault.c \
	src/process/pages/userfault.h \
	src/process/pages/pagemap.c \
	src/process/pages/pagemap.h \
	src/process/polling.h \
	src/process/process.c \
	src/process/process.h \
	src/process/processor.c \
	src/process/processor.h \
	src/process/procfs.c \
	src/process/procfs.h \
	src/process/resume.c \
	src/process/rseq.c \
	src/process/rseq.h \
	src/process/waiter.c \
	src/process/waiter.h \
	src/process/watchpoint.h

if HOST_X86_64
libprogram_a_SOURCES += src/process/x86_64.c src/process/x86_64_stub.S
endif

if HOST_AARCH64
libprogram_a_SOURCES += src/process/aarch64.c
endif

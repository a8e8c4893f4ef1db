# The memory side of a full recording.
libprogram_a_SOURCES += src/recorder/memory/memory_recorder.h

if HOST_X86_64
libprogram_a_SOURCES += \
	src/recorder/memory/checkpoint_queue.c \
	src/recorder/memory/checkpoint_queue.h \
	src/recorder/memory/mapped_files.c \
	src/recorder/memory/mapped_files.h \
	src/recorder/memory/mapping_list.c \
	src/recorder/memory/mapping_list.h \
	src/recorder/memory/memory_recorder.c \
	src/recorder/memory/merge.c \
	src/recorder/memory/merge.h \
	src/recorder/memory/mirror.c \
	src/recorder/memory/mirror.h \
	src/recorder/memory/mirror_calls.c \
	src/recorder/memory/foreign_memory.h \
	src/recorder/memory/mirror_foreign.c \
	src/recorder/memory/mirror_kernel.c \
	src/recorder/memory/page_copies.c \
	src/recorder/memory/page_copies.h \
	src/recorder/memory/remote_writes.c \
	src/recorder/memory/remote_writes.h \
	src/recorder/memory/spacing.c \
	src/recorder/memory/spacing.h
endif

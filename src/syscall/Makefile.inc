libprogram_a_SOURCES += \
	src/syscall/effects.c \
	src/syscall/effects.h \
	src/syscall/outputs.h \
	src/syscall/rows/all.h \
	src/syscall/rows/files.h \
	src/syscall/rows/io.h \
	src/syscall/rows/memory.h \
	src/syscall/rows/processes.h \
	src/syscall/rows/system.h \
	src/syscall/rows/x86_64.h \
	src/syscall/seccomp.c \
	src/syscall/seccomp.h \
	src/syscall/syscall.h \
	src/syscall/table.c

# These also run inside the traced process.
SYSCALL_OUTPUTS_FILES = \
	src/syscall/outputs_buffer.c \
	src/syscall/outputs_buffer.h \
	src/syscall/outputs_commands.c \
	src/syscall/outputs_ioctl.c \
	src/syscall/outputs_plan.c \
	src/syscall/outputs_rule.h \
	src/syscall/outputs_table.c \
	src/syscall/outputs_vectors.c \
	src/syscall/outputs_vectors.h

if HOST_X86_64
libprogram_a_SOURCES += $(SYSCALL_OUTPUTS_FILES)
endif

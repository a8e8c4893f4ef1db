libprogram_a_SOURCES += \
	src/syscall/effects.c \
	src/syscall/effects.h \
	src/syscall/outputs.h \
	src/syscall/seccomp.c \
	src/syscall/seccomp.h \
	src/syscall/syscall.h \
	src/syscall/table.c

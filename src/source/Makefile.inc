libprogram_a_SOURCES += \
	src/source/settings.h \
	src/source/source.c \
	src/source/source.h \
	src/source/step.c \
	src/source/tape.c \
	src/source/tape.h

if HOST_X86_64
libprogram_a_SOURCES += \
	src/source/soft.c \
	src/source/soft.h \
	src/source/soft_thread.c
endif

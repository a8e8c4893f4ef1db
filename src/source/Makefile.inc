libprogram_a_SOURCES += \
	src/source/settings.h \
	src/source/source.c \
	src/source/source.h \
	src/source/step.c \
	src/source/tape.c \
	src/source/tape.h

bin_PROGRAMS += backtrail
backtrail_SOURCES = src/cli/main.c

libprogram_a_SOURCES += \
	src/cli/cmd_export.c \
	src/cli/cmd_info.c \
	src/cli/input.c \
	src/cli/input.h \
	src/cli/number.c \
	src/cli/number.h \
	src/cli/output.c \
	src/cli/output.h \
	src/cli/signals.c \
	src/cli/signals.h \
	src/cli/subcommand.c \
	src/cli/subcommand.h

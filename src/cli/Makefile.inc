bin_PROGRAMS += backtrail
backtrail_SOURCES = src/cli/main.c

libprogram_a_SOURCES += \
	src/cli/arguments.c \
	src/cli/arguments.h \
	src/cli/cmd_debug.c \
	src/cli/cmd_export.c \
	src/cli/cmd_info.c \
	src/cli/cmd_record.c \
	src/cli/command.c \
	src/cli/command.h \
	src/cli/commands/breakpoint.c \
	src/cli/commands/call_history.c \
	src/cli/commands/code.c \
	src/cli/commands/commands.h \
	src/cli/commands/data.c \
	src/cli/commands/find.c \
	src/cli/commands/help.c \
	src/cli/commands/insn_history.c \
	src/cli/commands/list.c \
	src/cli/commands/move.c \
	src/cli/commands/paging.c \
	src/cli/commands/paging.h \
	src/cli/commands/process.c \
	src/cli/commands/record.c \
	src/cli/commands/settings.c \
	src/cli/commands/signal.c \
	src/cli/commands/stack.c \
	src/cli/commands/support.c \
	src/cli/commands/thread.c \
	src/cli/complete.c \
	src/cli/complete.h \
	src/cli/crash_report.c \
	src/cli/crash_report.h \
	src/cli/input.c \
	src/cli/input.h \
	src/cli/number.c \
	src/cli/number.h \
	src/cli/output.c \
	src/cli/output.h \
	src/cli/print.c \
	src/cli/print.h \
	src/cli/program.c \
	src/cli/program.h \
	src/cli/prompt.c \
	src/cli/prompt.h \
	src/cli/session.c \
	src/cli/session.h \
	src/cli/signals.c \
	src/cli/signals.h \
	src/cli/source_text.c \
	src/cli/source_text.h \
	src/cli/subcommand.c \
	src/cli/subcommand.h \
	src/cli/terminal.c \
	src/cli/terminal.h

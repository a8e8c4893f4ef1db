#include "src/cli/commands/support/absent.h"

#include "src/cli/prompt/session.h"

enum alternative {
	USE_GDB_EXPRESSIONS,
	USE_GDB,
	USE_FRAME,
};

static struct bkt_error *absent(struct session *session, const struct command *command,
				const char *args)
{
	static const char *const alternatives[] = {
		[USE_GDB] = "\"backtrail gdb\", which runs GDB itself",
		[USE_FRAME] = "\"frame\" and \"info registers\"",
	};

	if (command->variant != USE_GDB_EXPRESSIONS)
		return error_new(BKT_ERROR_UNSUPPORTED, "There is no \"%s\" here: use %s.",
				 command->name, alternatives[command->variant]);
	session->hint = "\"x\" and \"info registers\" show memory and registers here.";
	return error_new(
		BKT_ERROR_UNSUPPORTED,
		"There is no expression evaluator: for \"%s\", use \"backtrail gdb\", where "
		"GDB supplies one.",
		command->name);
}

#define ABSENT(name, alternative)                                                                  \
	{                                                                                          \
		name, "...", absent, NULL, NO_REPEAT | IS_ABSENT, alternative                      \
	}

const struct command absent_commands[] = {
	ABSENT("print", USE_GDB_EXPRESSIONS),
	ABSENT("call", USE_GDB_EXPRESSIONS),
	ABSENT("ptype", USE_GDB_EXPRESSIONS),
	ABSENT("whatis", USE_GDB_EXPRESSIONS),
	ABSENT("display", USE_GDB_EXPRESSIONS),
	ABSENT("condition", USE_GDB_EXPRESSIONS),
	ABSENT("set variable", USE_GDB_EXPRESSIONS),
	ABSENT("info args", USE_GDB_EXPRESSIONS),
	ABSENT("info locals", USE_GDB_EXPRESSIONS),
	ABSENT("backtrace full", USE_GDB_EXPRESSIONS),
	ABSENT("catch throw", USE_GDB),
	ABSENT("catch catch", USE_GDB),
	ABSENT("catch signal", USE_GDB),
	ABSENT("catch load", USE_GDB),
	ABSENT("commands", USE_GDB),
	ABSENT("layout", USE_GDB),
	ABSENT("tui", USE_GDB),
	ABSENT("info frame", USE_FRAME),
	{ 0 },
};

#include "src/cli/commands/table.h"

#include "replay/base/util.h"
#include "src/cli/commands/inspecting/code.h"
#include "src/cli/commands/inspecting/concurrent.h"
#include "src/cli/commands/inspecting/data.h"
#include "src/cli/commands/inspecting/list.h"
#include "src/cli/commands/inspecting/stack.h"
#include "src/cli/commands/inspecting/symbol.h"
#include "src/cli/commands/inspecting/thread.h"
#include "src/cli/commands/recording/bookmark.h"
#include "src/cli/commands/recording/call_history.h"
#include "src/cli/commands/recording/dataflow.h"
#include "src/cli/commands/recording/explain.h"
#include "src/cli/commands/recording/find.h"
#include "src/cli/commands/recording/insn_history.h"
#include "src/cli/commands/recording/record.h"
#include "src/cli/commands/recording/syscall_history.h"
#include "src/cli/commands/recording/turns.h"
#include "src/cli/commands/running/breakpoint.h"
#include "src/cli/commands/running/catchpoint.h"
#include "src/cli/commands/running/move.h"
#include "src/cli/commands/running/process.h"
#include "src/cli/commands/running/signal.h"
#include "src/cli/commands/running/watchpoint.h"
#include "src/cli/commands/support/absent.h"
#include "src/cli/commands/support/files.h"
#include "src/cli/commands/support/help.h"
#include "src/cli/commands/support/script.h"
#include "src/cli/commands/support/settings.h"
#include "src/cli/commands/support/skip.h"

static const struct {
	const char *topic;
	const struct command *commands;
} groups[] = {
	{ "running", process_commands },
	{ "running", move_commands },
	{ "running", signal_commands },
	{ "running", skip_commands },
	{ "breakpoints", breakpoint_commands },
	{ "breakpoints", watchpoint_commands },
	{ "breakpoints", catchpoint_commands },
	{ "recording", record_commands },
	{ "recording", insn_history_commands },
	{ "recording", call_history_commands },
	{ "recording", syscall_history_commands },
	{ "recording", turn_commands },
	{ "recording", find_commands },
	{ "recording", concurrent_commands },
	{ "recording", explain_commands },
	{ "recording", bookmark_commands },
	{ "recording", dataflow_commands },
	{ "stack", stack_commands },
	{ "stack", thread_commands },
	{ "data", list_commands },
	{ "data", code_commands },
	{ "data", data_commands },
	{ "data", symbol_commands },
	{ "data", file_commands },
	{ "support", absent_commands },
	{ "support", script_commands },
	{ "support", help_commands },
};

struct bkt_error *add_all_commands(struct command_table *table)
{
	table->run_prefix = help_with_prefix;
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		TRY(command_table_add(table, groups[i].topic, groups[i].commands));
	TRY(add_source_commands(table));
	return add_setting_commands(table);
}

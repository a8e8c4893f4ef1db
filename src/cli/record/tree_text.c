#include "src/cli/record/tree_text.h"

#include "replay/format/export/json.h"
#include "src/cli/prompt/program.h"
#include "src/target/signal_info.h"

enum {
	/* A compiler's command line would fill the screen. */
	COMMAND_WIDTH = 60,
	INDENT = 2,
};

#define for_each_word(word, command)                                                               \
	for (const char *(word) = (const char *)(command)->items;                                  \
	     (word) && (word) < (const char *)(command)->items + (command)->count;                 \
	     (word) += strlen(word) + 1)

static void print_command(struct output *output, const byte_vector *command)
{
	size_t room = COMMAND_WIDTH;

	for_each_word(word, command) {
		AUTO_FREE char *quoted = shell_quote(word);
		size_t length = quoted ? strlen(quoted) : 0;
		bool is_first = word == (const char *)command->items;

		if (!quoted || (length > room && !is_first)) {
			output_printf(output, " ...");
			return;
		}
		output_printf(output, " %s", quoted);
		room -= MIN(room, length + 1);
	}
}

void print_process_info(struct output *output, const struct process_info *process)
{
	bool has_cause = process->failure == FAILURE_PANIC || process->failure == FAILURE_SANITIZER;

	output_printf(output, "%d", process->pid);
	print_command(output, &process->command);
	if (process->failure == FAILURE_TIMEOUT)
		output_printf(output, ": timed out");
	else if (process->signal)
		output_printf(output, ": killed by %s", signal_text(process->signal).name);
	else if (process->status != NO_STATUS)
		output_printf(output, ": status %d", process->status);
	else if (process->file)
		output_printf(output, ": still running");
	if (has_cause || (process->failure == FAILURE_CRASH && !process->signal))
		output_printf(output, ", after a %s", failure_name(process->failure));
}

static bool is_listed(const process_info_vector *processes, int32_t pid)
{
	size_t index = vector_partition(process, processes, process->pid < pid);

	return index < processes->count && processes->items[index].pid == pid;
}

/* Pids that were used twice could make a cycle, so each process is printed once at most. */
struct bkt_error *print_process_tree(struct output *output, const process_info_vector *processes)
{
	struct row {
		size_t index;
		int indent;
	};
	AUTO_VECTOR VECTOR(struct row) stack = { 0 };
	AUTO_FREE bool *is_taken = calloc(processes->count + 1, sizeof(*is_taken));

	if (!is_taken)
		return error_no_memory();
	for (size_t i = processes->count; i-- > 0;) {
		is_taken[i] = !is_listed(processes, processes->items[i].parent);
		if (is_taken[i])
			TRY(vector_push(&stack, (struct row){ i }));
	}
	while (stack.count) {
		struct row row = stack.items[--stack.count];
		const struct process_info *process = &processes->items[row.index];

		output_printf(output, "%*s", row.indent, "");
		print_process_info(output, process);
		if (process->file)
			output_printf(output, "  [%s]", process->file);
		output_printf(output, "\n");
		for (size_t i = processes->count; i-- > 0;) {
			if (is_taken[i] || processes->items[i].parent != process->pid)
				continue;
			is_taken[i] = true;
			TRY(vector_push(&stack, (struct row){ i, row.indent + INDENT }));
		}
	}
	return NULL;
}

static void write_number(FILE *stream, const char *name, int value, bool applies)
{
	if (applies)
		fprintf(stream, ", \"%s\": %d", name, value);
	else
		fprintf(stream, ", \"%s\": null", name);
}

void write_process_tree_json(FILE *stream, const process_info_vector *processes)
{
	fputs("{\"processes\": [", stream);
	vector_for_each(process, processes) {
		fprintf(stream, "%s\n  {\"pid\": %d", process == processes->items ? "" : ",",
			process->pid);
		write_number(stream, "parent", process->parent, process->parent);
		fputs(", \"command\": [", stream);
		for_each_word(word, &process->command) {
			fputs(word == (const char *)process->command.items ? "" : ", ", stream);
			json_write_string(stream, word);
		}
		fputs("]", stream);
		write_number(stream, "status", process->status, process->status != NO_STATUS);
		write_number(stream, "signal", process->signal, process->signal);
		fputs(", \"failure\": ", stream);
		json_write_string(stream, failure_name(process->failure));
		fputs(", \"file\": ", stream);
		json_write_string(stream, process->file);
		fputs("}", stream);
	}
	fputs("\n]}\n", stream);
}

#include "replay/format/process_tree.h"

#include <inttypes.h>

enum {
	DECIMAL_BASE = 10,
	FACT_NAME_SIZE = 32,
};

static const char *const failure_names[] = {
	[FAILURE_CRASH] = "crash",
	[FAILURE_PANIC] = "panic",
	[FAILURE_SANITIZER] = "sanitizer report",
	[FAILURE_TIMEOUT] = "timeout",
	[FAILURE_STATUS] = "status",
	[FAILURE_NONE] = NULL,
};

void process_info_deinit(struct process_info *process)
{
	vector_deinit(&process->command);
	free(process->file);
}

void process_infos_deinit(process_info_vector *processes)
{
	vector_for_each(process, processes)
		process_info_deinit(process);
	vector_deinit(processes);
}

const char *failure_name(enum failure_kind failure)
{
	return failure_names[failure];
}

static unsigned rank_of(const struct process_info *process)
{
	return process->failure == FAILURE_SANITIZER ? FAILURE_PANIC : process->failure;
}

/* A job goes on after a probe that fails on purpose, so among statuses the later ones matter. */
int compare_failures(const void *left, const void *right)
{
	const struct process_info *one = left;
	const struct process_info *other = right;
	int by_order = compare_numbers(one->order, other->order);

	return compare_numbers(rank_of(one), rank_of(other))
		       ?: compare_numbers(other->depth, one->depth)
		       ?: (one->failure == FAILURE_STATUS ? -by_order : by_order);
}

/* Words are parted by spaces. A backslash comes before a space or a backslash within a word. */
static struct bkt_error *join_words(const byte_vector *words, byte_vector *ret)
{
	for (size_t i = 0; i < words->count; i++) {
		uint8_t byte = words->items[i];

		if (byte == ' ' || byte == '\\')
			TRY(vector_push(ret, '\\'));
		if (byte || i + 1 < words->count)
			TRY(vector_push(ret, byte ?: ' '));
	}
	return vector_push(ret, '\0');
}

static struct bkt_error *split_words(const char *text, byte_vector *ret)
{
	for (; *text; text++) {
		bool is_escaped = *text == '\\' && text[1];

		text += is_escaped;
		TRY(vector_push(ret, *text == ' ' && !is_escaped ? '\0' : *text));
	}
	return vector_push(ret, '\0');
}

static void name_generation(size_t generation, char name[FACT_NAME_SIZE])
{
	if (generation)
		snprintf(name, FACT_NAME_SIZE, "ancestor %zu", generation);
	else
		snprintf(name, FACT_NAME_SIZE, "process");
}

struct bkt_error *trace_set_lineage(struct trace *trace, const struct process_info *const *lineage,
				    size_t count)
{
	const struct process_info *process = lineage[0];

	for (size_t i = 0; i < count; i++) {
		AUTO_VECTOR byte_vector command = { 0 };
		char name[FACT_NAME_SIZE];

		name_generation(i, name);
		TRY(join_words(&lineage[i]->command, &command));
		TRY(trace_set_fact(trace, name, "%d %s", lineage[i]->pid, (char *)command.items));
	}
	if (process->order)
		TRY(trace_set_fact(trace, "order", "%" PRIu64, process->order));
	if (process->status != NO_STATUS)
		TRY(trace_set_fact(trace, "status", "%d", process->status));
	if (process->signal)
		TRY(trace_set_fact(trace, "signal", "%d", process->signal));
	if (failure_name(process->failure))
		TRY(trace_set_fact(trace, "failure", "%s", failure_name(process->failure)));
	return NULL;
}

static int number_fact(const struct trace *trace, const char *name, int fallback)
{
	const char *text = trace_find_fact(trace, name);

	return text ? (int)strtol(text, NULL, DECIMAL_BASE) : fallback;
}

static struct bkt_error *add_lineage(const struct trace *trace, process_info_vector *processes)
{
	size_t first = processes->count;

	for (size_t i = 0;; i++) {
		char name[FACT_NAME_SIZE];
		char *command;

		name_generation(i, name);

		const char *fact = trace_find_fact(trace, name);
		if (!fact)
			break;

		struct process_info process = { .status = NO_STATUS, .failure = FAILURE_NONE };
		process.pid = (int32_t)strtol(fact, &command, DECIMAL_BASE);
		if (i)
			vector_last(processes)->parent = process.pid;
		TRY(vector_push(processes, process));
		TRY(split_words(command + (*command == ' '), &vector_last(processes)->command));
	}
	for (size_t i = first; i < processes->count; i++)
		processes->items[i].depth = processes->count - 1 - i;
	return NULL;
}

/* A recording that was made without -f says only what its threads do. */
static struct bkt_error *add_lone_process(const struct trace *trace, process_info_vector *processes)
{
	const struct module *program = image_mapping(trace->image, trace->program).module;
	const char *path = program ? module_path(program) : "";
	struct process_info process = { .status = NO_STATUS, .failure = FAILURE_NONE };

	vector_for_each(thread, &trace->threads) {
		process.pid = (*thread)->pid;
		process.signal = process.signal ?: (*thread)->signal;
	}
	process.failure = process.signal ? FAILURE_CRASH : FAILURE_NONE;
	TRY(vector_push(processes, process));
	return vector_append(&vector_last(processes)->command, path, strlen(path) + 1);
}

struct bkt_error *process_tree_add(process_info_vector *processes, const struct trace *trace,
				   const char *file)
{
	size_t first = processes->count;
	const char *failure = trace_fact(trace, "failure");

	TRY(add_lineage(trace, processes));
	if (processes->count == first)
		TRY(add_lone_process(trace, processes));

	struct process_info *process = &processes->items[first];
	process->order = number_fact(trace, "order", 0);
	process->status = number_fact(trace, "status", NO_STATUS);
	process->signal = number_fact(trace, "signal", process->signal);
	for (enum failure_kind kind = 0; kind < FAILURE_NONE; kind++) {
		if (strcmp(failure, failure_names[kind]) == 0)
			process->failure = kind;
	}
	process->file = strdup(file);
	return process->file ? NULL : error_no_memory();
}

/* Those that have a file come first, as they know most. */
static int compare_pids(const void *left, const void *right)
{
	const struct process_info *one = left;
	const struct process_info *other = right;

	return compare_numbers(one->pid, other->pid) ?: compare_numbers(!one->file, !other->file)
					    ?: compare_numbers(one->order, other->order);
}

void process_tree_finish(process_info_vector *processes)
{
	size_t kept = 0;

	vector_sort(processes, compare_pids);
	vector_for_each(process, processes) {
		if (kept && !process->file && processes->items[kept - 1].pid == process->pid)
			process_info_deinit(process);
		else
			processes->items[kept++] = *process;
	}
	processes->count = kept;
}

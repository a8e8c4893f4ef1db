#include <inttypes.h>

#include "replay/base/hash_map.h"
#include "replay/format/export/json.h"
#include "replay/history/query/cursor.h"
#include "replay/values/saved.h"
#include "src/cli/record/tree_text.h"
#include "src/cli/subcommands/input.h"

enum {
	OPTION_JSON = 0x100,
	MAX_PRINTED_LOSSES = 10,
};

static const struct option options[] = {
	{ "json", no_argument, NULL, OPTION_JSON },
	INPUT_OPTION_ROWS,
	{ 0 },
};

static const struct {
	const char *name;
	const char *cause;
} losses[] = {
	[HISTORY_WHOLE] = { NULL, NULL },
	[HISTORY_OVERFLOWED] = { "overflow", "the trace buffer overflowed" },
	[HISTORY_INSN_LIMIT] = { "instruction-limit", "the instruction limit was reached" },
	[HISTORY_MEMORY_LIMIT] = { "memory-limit", "the memory limit was reached" },
};

struct thread_info {
	const struct trace_thread *thread;
	struct history_stats stats;
	uint64_t insns; /* Without gaps. */
	uint64_t segments;
	bool has_end;
	struct mark end; /* MARK_EXIT or MARK_KILLED. */
};

static struct bkt_error *describe_thread(const struct trace_thread *thread, struct thread_info *ret)
{
	struct history_stats stats = history_stats(thread->history);
	struct cursor end = { thread->history, stats.end };
	struct entry entry;

	*ret = (struct thread_info){
		.thread = thread,
		.stats = stats,
		.insns = stats.end - stats.first - stats.gaps - stats.unreadable,
		.segments = stats.end_segment - stats.first_segment,
	};
	TRY(cursor_read(end, &entry));
	for (size_t i = entry.event_count; i-- > 0 && !ret->has_end;) {
		TRY(cursor_event(end, i, &ret->end));
		ret->has_end = ret->end.kind == MARK_EXIT || ret->end.kind == MARK_KILLED;
	}
	return NULL;
}

struct values_info {
	struct values_stats stats;
	uint64_t insns;
	uint64_t tail; /* The instructions after the last checkpoint. */
	uint64_t slow_calls;
	uint64_t damaged_records;
};

static struct bkt_error *describe_values(const struct trace *trace, const struct observer *observer,
					 struct values_info *ret)
{
	const int decimal = 10;
	struct values *values = trace->values;
	size_t last = values_checkpoint_count(values) - 1;
	uint64_t end = values_end(values).time;

	*ret = (struct values_info){
		.stats = values_stats(values),
		.insns = end - values_checkpoint_position(values, 0).time,
		.tail = end - values_checkpoint_position(values, last).time,
		.slow_calls = strtoull(trace_fact(trace, "slow calls"), NULL, decimal),
	};
	return values_check_blocks(values, observer, &ret->damaged_records);
}

static const char *program_path(const struct trace *trace)
{
	struct module *module = image_mapping(trace->image, trace->program).module;

	return module ? module_path(module) : NULL;
}

typedef VECTOR(struct module *) module_vector;

/* Those that the history refers to, in the order in which it came to them. */
static struct bkt_error *list_modules(const struct trace *trace, module_vector *ret)
{
	CLEANUP(hash_map_deinit) struct hash_map seen = { 0 };

	for (run_id id = 1; id < run_table_end(trace->runs); id++) {
		function_id function = run_table_function(trace->runs, id);
		mapping_id mapping = image_function(trace->image, function).mapping;
		struct module *module = image_mapping(trace->image, mapping).module;

		if (!module || hash_map_get(&seen, (uintptr_t)module))
			continue;
		TRY(hash_map_put(&seen, (uintptr_t)module, true));
		TRY(vector_push(ret, module));
	}
	return NULL;
}

static void print_build_id(FILE *stream, const struct module *module)
{
	struct build_id id = module_build_id(module);

	for (size_t i = 0; i < id.size; i++)
		fprintf(stream, "%02x", id.bytes[i]);
}

static void print_json_member(FILE *stream, const char *separator, const char *name,
			      const char *value)
{
	fputs(separator, stream);
	json_write_string(stream, name);
	fputs(": ", stream);
	json_write_string(stream, value);
}

static void print_json_thread(FILE *stream, const struct thread_info *info)
{
	const struct trace_thread *thread = info->thread;

	fprintf(stream,
		"{\"id\": %" PRIu32 ", \"instructions\": %" PRIu64 ", \"gaps\": %" PRIu64
		", \"functions\": %" PRIu64 ", \"first\": %" PRIu64 ", \"last\": %" PRIu64
		", \"bytes\": %" PRIu64 ", \"pid\": %" PRId32 ", \"tid\": %" PRId32,
		thread->id, info->insns, info->stats.gaps, info->segments, info->stats.first,
		info->stats.end - 1, info->stats.stored_bytes, thread->pid, thread->tid);
	print_json_member(stream, ", ", "name", thread->name);
	print_json_member(stream, ", ", "dropped", losses[info->stats.loss].name);
	if (info->has_end)
		fprintf(stream, ", \"%s\": %" PRId32,
			info->end.kind == MARK_EXIT ? "exit_status" : "signal", info->end.value);
	fputc('}', stream);
}

static void print_json_values(FILE *stream, const struct values *values,
			      const struct values_info *info)
{
	const struct values_stats *stats = &info->stats;

	fprintf(stream,
		"{\"instructions\": %" PRIu64 ", \"checkpoints\": %zu, \"tail\": %" PRIu64
		", \"system_calls\": %" PRIu64 ", \"slow_calls\": %" PRIu64
		", \"damaged_records\": %" PRIu64 ",\n    \"bytes\": {\"events\": %" PRIu64
		", \"results\": %" PRIu64 ", \"pages\": %" PRIu64 ", \"checkpoints\": %" PRIu64
		"},\n    \"losses\": [",
		info->insns, values_checkpoint_count(values), info->tail, stats->syscalls,
		info->slow_calls, info->damaged_records, stats->event_bytes, stats->result_bytes,
		stats->page_bytes, stats->checkpoint_bytes);
	for (size_t i = 0; i < values_loss_count(values); i++) {
		struct logged_loss loss = values_loss(values, i);

		fprintf(stream, "%s{\"interval\": %zu", i ? ", " : "", loss.interval + 1);
		print_json_member(stream, ", ", "reason", loss.reason);
		fputc('}', stream);
	}
	fputs("]}", stream);
}

static struct bkt_error *print_json(FILE *stream, struct trace *trace, const module_vector *modules,
				    const struct values_info *values)
{
	print_json_member(stream, "{\n  ", "architecture", arch_of(trace->isa)->name);
	print_json_member(stream, ",\n  ", "program", program_path(trace));
	fputs(",\n  \"facts\": {", stream);
	vector_for_each(fact, &trace->facts)
		print_json_member(stream, fact == trace->facts.items ? "" : ", ", fact->name,
				  fact->value);

	fprintf(stream, "},\n  \"dropped_threads\": %" PRIu64, trace_dropped_threads(trace));
	print_json_member(stream, ",\n  ", "cut_short", trace_why_cut_short(trace));
	fputs(",\n  \"values\": ", stream);
	if (trace->values)
		print_json_values(stream, trace->values, values);
	else
		fputs("null", stream);
	fputs(",\n  \"threads\": [", stream);
	vector_for_each(thread, &trace->threads) {
		struct thread_info info;

		TRY(describe_thread(*thread, &info));
		fputs(thread == trace->threads.items ? "\n    " : ",\n    ", stream);
		print_json_thread(stream, &info);
	}

	fputs("\n  ],\n  \"modules\": [", stream);
	vector_for_each(module, modules) {
		print_json_member(stream, module == modules->items ? "\n    {" : ",\n    {", "path",
				  module_path(*module));
		fputs(", \"build_id\": \"", stream);
		print_build_id(stream, *module);

		struct bkt_error *problem = module_check_file(*module);
		fprintf(stream, "\", \"missing\": %s", problem ? "true" : "false");
		print_json_member(stream, ", ", "problem", problem ? problem->message : NULL);
		fprintf(stream, ", \"kept\": %s}",
			problem && module_uses_kept_copy(*module) ? "true" : "false");
		error_free(problem);
	}
	fputs("\n  ]\n}\n", stream);
	return NULL;
}

static void print_fact(struct output *output, const char *name, const char *value)
{
	output_styled(output, STYLE_TITLE, "%-14s", name);
	output_printf(output, " %s\n", value);
}

static void print_end(struct output *output, const struct mark *end)
{
	const char *name = sigabbrev_np(end->value);

	if (end->kind == MARK_EXIT)
		output_printf(output, "  Exited with status %d.\n", end->value);
	else if (name)
		output_styled(output, STYLE_ALERT, "  Killed by SIG%s at 0x%" PRIx64 ".\n", name,
			      end->address);
	else
		output_styled(output, STYLE_ALERT, "  Killed by signal %d at 0x%" PRIx64 ".\n",
			      end->value, end->address);
}

static void print_thread(struct output *output, const struct thread_info *info)
{
	const struct trace_thread *thread = info->thread;
	const struct history_stats *stats = &info->stats;

	output_styled(output, STYLE_TITLE, "Thread %" PRIu32, thread->id);
	if (*thread->name)
		output_printf(output, " \"%s\"", thread->name);
	if (thread->tid)
		output_printf(output, " (LWP %" PRId32 ")", thread->tid);
	output_printf(output,
		      ": %" PRIu64 " instructions in %" PRIu64 " functions (%" PRIu64 " gaps)\n",
		      info->insns, info->segments, stats->gaps);
	if (stats->loss != HISTORY_WHOLE && stats->first == stats->end)
		output_printf(output, "  All were dropped because %s.\n",
			      losses[stats->loss].cause);
	else if (stats->loss != HISTORY_WHOLE)
		output_printf(output,
			      "  Numbered %" PRIu64 " to %" PRIu64
			      "; older ones were dropped because %s.\n",
			      stats->first, stats->end - 1, losses[stats->loss].cause);
	if (info->has_end)
		print_end(output, &info->end);
}

static void print_losses(struct output *output, const struct values *values)
{
	size_t count = values_loss_count(values);

	for (size_t i = 0; i < MIN(count, MAX_PRINTED_LOSSES); i++) {
		struct logged_loss loss = values_loss(values, i);

		output_styled(output, STYLE_ALERT, "  Lost after checkpoint %zu: %s",
			      loss.interval + 1, loss.reason);
		output_printf(output, "\n");
	}
	if (count > MAX_PRINTED_LOSSES)
		output_printf(output, "  \"backtrail verify\" lists the other losses.\n");
}

static void print_values(struct output *output, const struct values *values,
			 const struct values_info *info)
{
	const struct values_stats *stats = &info->stats;

	output_styled(output, STYLE_TITLE, "\nValues");
	output_printf(output,
		      ": %" PRIu64 " instructions, %zu checkpoints, %" PRIu64
		      " system calls (%" PRIu64 " slow)\n",
		      info->insns, values_checkpoint_count(values), stats->syscalls,
		      info->slow_calls);
	output_printf(output,
		      "  %" PRIu64 " KiB of pages, %" PRIu64 " KiB of events, %" PRIu64
		      " KiB of results, %" PRIu64 " KiB of checkpoints.\n",
		      howmany(stats->page_bytes, KIB), howmany(stats->event_bytes, KIB),
		      howmany(stats->result_bytes, KIB), howmany(stats->checkpoint_bytes, KIB));
	if (info->tail)
		output_printf(output,
			      "  No checkpoint follows the last %" PRIu64
			      " instructions: only their history and events can be checked.\n",
			      info->tail);
	if (info->damaged_records)
		output_styled(output, STYLE_ALERT, "  %" PRIu64 " of their records are damaged.\n",
			      info->damaged_records);
	print_losses(output, values);
}

static struct bkt_error *print_text(struct output *output, struct trace *trace,
				    const module_vector *modules, const struct values_info *values)
{
	if (program_path(trace))
		print_fact(output, "program", program_path(trace));
	print_fact(output, "architecture", arch_of(trace->isa)->name);
	vector_for_each(fact, &trace->facts)
		print_fact(output, fact->name, fact->value);

	output_printf(output, trace->threads.count ? "\n" : "\nNo thread was recorded.\n");
	vector_for_each(thread, &trace->threads) {
		struct thread_info info;

		TRY(describe_thread(*thread, &info));
		print_thread(output, &info);
	}

	if (trace->values)
		print_values(output, trace->values, values);

	if (modules->count)
		output_styled(output, STYLE_TITLE, "\nCode that ran:\n");
	vector_for_each(module, modules) {
		output_styled(output, STYLE_FILE, "  %s", module_path(*module));
		if (module_build_id(*module).size) {
			output_printf(output, "  build ID ");
			print_build_id(output->results, *module);
		}

		struct bkt_error *problem = module_check_file(*module);
		if (problem)
			output_printf(output, "  (%s%s)", problem->message,
				      module_uses_kept_copy(*module) ? "; the recording has a copy"
								     : "");
		else if (module_has_moved(*module))
			output_printf(output, "  (found at %s)", module_elf_path(*module));
		output_printf(output, "\n");
		error_free(problem);
	}
	return NULL;
}

static struct bkt_error *print_info(struct output *output, struct trace *trace, bool as_json)
{
	AUTO_VECTOR module_vector modules = { 0 };
	struct values_info values = { 0 };

	TRY(trace_verify(trace, &output->observer));
	if (trace->values)
		TRY(describe_values(trace, &output->observer, &values));
	TRY(list_modules(trace, &modules));
	output_flush(output);
	TRY(as_json ? print_json(output->results, trace, &modules, &values)
		    : print_text(output, trace, &modules, &values));
	output_flush(output);
	return output_check(output);
}

static struct bkt_error *print_directory(struct output *output, const char *path, bool as_json)
{
	CLEANUP(process_infos_deinit) process_info_vector processes = { 0 };

	TRY(process_tree_open(path, &output->observer, &processes));
	if (!as_json)
		return print_process_tree(output, &processes);
	write_process_tree_json(stdout, &processes);
	return NULL;
}

static int run_info(int argc, char **argv, struct output *output)
{
	CLEANUP(input_options_deinit) struct input_options input = { 0 };
	struct trace *trace = NULL;
	bool as_json = false;
	int option;

	while ((option = input_next_option(&info_subcommand, argc, argv, options, OPTIONS_ANYWHERE,
					   &input)) == OPTION_JSON)
		as_json = true;
	if (option != OPTIONS_END)
		return EXIT_USAGE;
	if (optind != argc - 1)
		return subcommand_usage_error(&info_subcommand, "name one trace");
	if (is_process_tree(argv[optind]))
		return subcommand_finish(output, print_directory(output, argv[optind], as_json));

	struct bkt_error *error = trace_open(argv[optind], &input, &output->observer, &trace);
	if (!error)
		error = print_info(output, trace, as_json);
	trace_destroy(trace);
	return subcommand_finish(output, error);
}

const struct subcommand info_subcommand = {
	.name = "info",
	.summary = "Check a trace, and say what it holds",
	.usage = "[--json] [INPUT-OPTIONS] TRACE",
	.help = "  --json               print one JSON object\n"
		"\n" INPUT_OPTIONS_HELP "\n"
		"Examples:\n"
		"  backtrail info server.4711.trail\n"
		"  backtrail info make.4711.trails     the processes of a job\n"
		"  backtrail info --json --symfs board-root perf.data\n",
	.run = run_info,
};

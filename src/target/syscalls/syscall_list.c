#include "src/target/syscalls/syscall_list.h"

#include "replay/history/query/ids.h"
#include "src/syscall/syscall.h"
#include "src/target/syscalls/call_number.h"
#include "src/target/syscalls/describe.h"
#include "src/target/syscalls/logged.h"
#include "src/target/target_private.h"

enum {
	STRETCH_INSNS = 1 << 20,
	RAX = 0,
};

/* rdi, rsi, rdx, r10, r8 and r9 in struct registers. */
static const unsigned argument_registers[RECORDED_SYSCALL_ARGUMENTS] = { 5, 4, 3, 10, 8, 9 };

struct syscall_list {
	struct trace *trace;
	const struct trace_thread *thread;
	struct history_stats stats;
	struct call_memory memory;
	u32_vector wanted_ids; /* The marks, and the runs that end in a system call. */

	/* From intervals FIRST_INTERVAL up to END_INTERVAL of the log. */
	syscall_row_vector logged;
	size_t first_interval;
	size_t end_interval;

	/* With numbers from FIRST up to END. */
	syscall_row_vector rows;
	uint64_t first;
	uint64_t end;
};

static struct bkt_error *set_up(struct syscall_list *list, struct target *target, uint32_t thread)
{
	struct cursor cursor;

	TRY(target_record_checkpoint(target));
	TRY(target_thread_cursor(target, thread, &cursor));
	list->trace = target->trace;
	list->memory.timeline = &target->timeline;
	list->thread = trace_find_thread(target->trace, thread);
	list->stats = history_stats(cursor.history);
	if (target_has_values(target))
		TRY(dataflow_create(&target->timeline, &list->memory.dataflow));

	const struct run_table *runs = target->trace->runs;
	for (run_id id = 1; id < run_table_end(runs); id++) {
		if (run_table_is_mark(runs, id) || run_table_run(runs, id).last == INSN_SYSCALL)
			TRY(vector_push(&list->wanted_ids, id));
	}
	return NULL;
}

struct bkt_error *syscall_list_create(struct target *target, uint32_t thread,
				      struct syscall_list **ret)
{
	CLEANUP(syscall_list_cleanup) struct syscall_list *list = calloc(1, sizeof(*list));

	if (!list)
		return error_no_memory();
	TRY(set_up(list, target, thread));
	*ret = TAKE(list);
	return NULL;
}

void syscall_list_destroy(struct syscall_list *list)
{
	if (!list)
		return;
	dataflow_destroy(list->memory.dataflow);
	vector_deinit(&list->wanted_ids);
	vector_deinit(&list->logged);
	vector_deinit(&list->rows);
	free(list);
}

static size_t interval_of(const struct syscall_list *list, uint64_t number, size_t otherwise)
{
	struct values *values = list->trace->values;
	uint64_t time;
	struct bkt_error *error = values_time_of(values, list->thread->id, number, &time);

	error_free(error);
	return error ? otherwise : values_checkpoint_before(values, time);
}

/* A call's result, and a signal, are logged between the thread's instructions on either side. */
static struct bkt_error *load_log(struct syscall_list *list)
{
	struct values *values = list->trace->values;
	size_t last_interval = values_checkpoint_count(values) - 1;
	size_t first = interval_of(list, MAX(list->first - 1, list->stats.first), 0);
	size_t last = list->end < list->stats.end ? interval_of(list, list->end, last_interval)
						  : last_interval;
	bool is_whole = true;

	if (first >= list->first_interval && last < list->end_interval)
		return NULL;
	list->logged.count = 0;
	list->first_interval = list->end_interval = first;
	for (; list->end_interval <= last; list->end_interval++) {
		TRY(observer_progress(list->trace->observer, "Reading the events",
				      list->end_interval - first, last + 1 - first));
		TRY(logged_rows_add(values, list->end_interval, list->thread->id, &list->logged,
				    &is_whole));
	}
	if (!is_whole)
		observer_notice(list->trace->observer,
				"warning: some events are damaged, so some results are missing.");
	return NULL;
}

/* A call that never returned is not in the log, but its registers can be replayed. */
static struct bkt_error *read_from_registers(struct syscall_list *list, struct syscall_row *row)
{
	struct registers registers;
	struct instant at;

	struct bkt_error *error =
		dataflow_instant_of(list->memory.dataflow, row->thread, row->number, &at);
	if (!error)
		error = dataflow_registers(list->memory.dataflow, at.time, row->thread, &registers);
	if (error)
		return keep_interruption(error);
	row->call.number = (int)registers.values[RAX];
	row->call.has_arguments = true;
	for (size_t i = 0; i < RECORDED_SYSCALL_ARGUMENTS; i++)
		row->call.args[i] = registers.values[argument_registers[i]];
	return NULL;
}

/* Adds what the log has with numbers below END, after the rows so far. */
static struct bkt_error *add_logged_signals(struct syscall_list *list, uint64_t end, size_t *next)
{
	for (; *next < list->logged.count && list->logged.items[*next].number < end; ++*next) {
		if (list->logged.items[*next].kind == ROW_SIGNAL)
			TRY(vector_push(&list->rows, list->logged.items[*next]));
	}
	return NULL;
}

/* Merges the log into what the history shows. */
struct merge {
	struct syscall_list *list;
	size_t next_logged;
};

static struct bkt_error *take_run(void *context, uint64_t number, const struct run *run)
{
	if (run->last != INSN_SYSCALL)
		return NULL;

	struct merge *merge = context;
	struct syscall_list *list = merge->list;
	struct syscall_row row = { ROW_CALL, list->thread->id, number + run->count - 1,
				   .call.number = UNKNOWN_SYSCALL };
	size_t first = merge->next_logged;

	TRY(add_logged_signals(list, row.number + 1, &merge->next_logged));
	/* The rows of later numbers may come between two returns of one call. */
	for (size_t i = first;
	     i < list->logged.count && list->logged.items[i].number <= row.number + 1; i++) {
		const struct syscall_row *logged = &list->logged.items[i];

		if (logged->kind != ROW_CALL || logged->number != row.number)
			continue;
		if (!row.call.has_result)
			row.call = logged->call;
		row.call.result = logged->call.result;
		row.call.return_time = logged->call.return_time;
	}
	if (!row.call.has_arguments && list->memory.dataflow)
		TRY(read_from_registers(list, &row));
	if (!row.call.has_arguments)
		TRY(infer_call_number((struct cursor){ list->thread->history, row.number },
				      &row.call.number));
	return vector_push(&list->rows, row);
}

static struct bkt_error *take_mark(void *context, uint64_t number, const struct mark *mark)
{
	struct merge *merge = context;
	struct syscall_list *list = merge->list;
	struct syscall_row row = { ROW_MARK, list->thread->id, number, .mark = *mark };

	TRY(add_logged_signals(list, MIN(number + 1, list->end), &merge->next_logged));

	struct syscall_row none = { ROW_MARK };
	struct syscall_row *last = list->rows.count ? vector_last(&list->rows) : &none;
	if (mark->kind == MARK_EXEC && last->kind == ROW_CALL && last->number + 1 == number)
		last->call.has_result = true;
	if (number >= list->end)
		return NULL;
	if (mark->kind == MARK_GAP || mark->kind == MARK_EXIT || mark->kind == MARK_KILLED)
		return vector_push(&list->rows, row);
	if (mark->kind != MARK_SIGNAL ||
	    (last->kind == ROW_SIGNAL && last->signal.has_details && last->number == number))
		return NULL;
	row.kind = ROW_SIGNAL;
	row.signal = (struct recorded_siginfo){ mark->value };
	return vector_push(&list->rows, row);
}

static struct bkt_error *fill_stretch(struct syscall_list *list)
{
	struct history *history = list->thread->history;
	struct merge merge = { list };
	bool has_any;

	if (list->memory.dataflow)
		TRY(load_log(list));
	merge.next_logged = vector_partition(row, &list->logged, row->number < list->first);
	TRY(history_may_hold(history, list->first, list->end, &list->wanted_ids, &has_any));
	/* One more instruction brings the event that ends the last call. */
	if (has_any)
		TRY(history_visit(history, list->first, list->end,
				  &(struct history_visitor){ take_run, take_mark, &merge }, NULL));
	TRY(add_logged_signals(list, list->end, &merge.next_logged));
	while (list->rows.count && vector_last(&list->rows)->number >= list->end)
		list->rows.count--;
	return NULL;
}

static struct bkt_error *load_stretch(struct syscall_list *list, uint64_t number)
{
	uint64_t start = align_down(number, STRETCH_INSNS);

	if (number >= list->first && number < list->end)
		return NULL;
	TRY(observer_progress(list->trace->observer, "Searching", number, list->stats.end));
	list->rows.count = 0;
	list->first = MAX(start, list->stats.first);
	list->end = start + STRETCH_INSNS;

	struct bkt_error *error = fill_stretch(list);
	if (error)
		list->end = 0;
	return error;
}

struct bkt_error *syscall_list_find(struct syscall_list *list, uint64_t number,
				    enum direction direction, const struct syscall_row **ret,
				    size_t *count)
{
	bool forward = direction == FORWARD;

	*count = 0;
	number = forward ? MAX(number, list->stats.first) : MIN(number, list->stats.end);
	while (number >= list->stats.first && number <= list->stats.end) {
		TRY(load_stretch(list, number));

		size_t before = vector_partition(row, &list->rows, row->number < number + !forward);
		if (forward ? before < list->rows.count : before > 0) {
			uint64_t found = list->rows.items[before - !forward].number;
			size_t first = vector_partition(row, &list->rows, row->number < found);

			*ret = &list->rows.items[first];
			*count = vector_partition(row, &list->rows, row->number <= found) - first;
			return NULL;
		}
		number = forward ? list->end : list->first - 1;
	}
	return NULL;
}

/* The table has only the host's numbers. */
const char *syscall_list_name(const struct syscall_list *list, const struct syscall_row *row)
{
	if (row->kind != ROW_CALL || list->trace->isa != target_host_isa())
		return NULL;
	return syscall_info(row->call.number)->name;
}

struct bkt_error *syscall_list_describe(struct syscall_list *list, const struct syscall_row *row,
					size_t data_limit, char **ret)
{
	return describe_row(row, syscall_list_name(list, row), &list->memory, data_limit, ret);
}

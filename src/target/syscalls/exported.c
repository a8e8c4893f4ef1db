#include "src/target/syscalls/exported.h"

#include "src/target/syscalls/describe.h"

static struct bkt_error *start_thread(void *context, uint32_t thread, uint64_t first)
{
	struct syscall_exporter *exporter = context;

	syscall_list_destroy(TAKE(exporter->list));
	exporter->from = first;
	exporter->row_count = 0;
	return syscall_list_create(exporter->target, thread, &exporter->list);
}

/* The exports have gaps and exits already. *RET is NULL after the last. */
static struct bkt_error *next_row(struct syscall_exporter *exporter, const struct syscall_row **ret)
{
	do {
		*ret = NULL;
		if (!exporter->row_count)
			TRY(syscall_list_find(exporter->list, exporter->from, FORWARD,
					      &exporter->rows, &exporter->row_count));
		if (!exporter->row_count)
			return NULL;
		*ret = exporter->rows++;
		exporter->row_count--;
		exporter->from = (*ret)->number + 1;
	} while ((*ret)->kind == ROW_MARK);
	return NULL;
}

static struct bkt_error *next_syscall(void *context, const struct exported_syscall **ret)
{
	struct syscall_exporter *exporter = context;
	struct exported_syscall *current = &exporter->current;
	const struct syscall_row *row;

	*ret = NULL;
	TRY(next_row(exporter, &row));
	if (!row)
		return NULL;
	free(TAKE(exporter->text));
	TRY(syscall_list_describe(exporter->list, row, DEFAULT_DATA_LIMIT, &exporter->text));
	*current = (struct exported_syscall){ row->number, row->kind == ROW_SIGNAL,
					      .text = exporter->text };
	if (current->is_signal) {
		exporter->signal = signal_text(row->signal.number);
		current->name = exporter->signal.name;
	} else {
		current->name = syscall_list_name(exporter->list, row) ?: "unknown";
		current->error = call_error_name(&row->call);
		current->has_result = row->call.has_result;
		current->result = row->call.result;
	}
	*ret = current;
	return NULL;
}

void syscall_exporter_init(struct syscall_exporter *exporter, struct target *target)
{
	*exporter = (struct syscall_exporter){ { start_thread, next_syscall, exporter }, target };
}

void syscall_exporter_deinit(struct syscall_exporter *exporter)
{
	syscall_list_destroy(exporter->list);
	free(exporter->text);
}

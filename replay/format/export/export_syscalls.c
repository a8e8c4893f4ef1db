#include "replay/format/export/export_syscalls.h"

#include <inttypes.h>

#include "replay/format/export/json.h"

struct bkt_error *export_take_syscall(struct syscall_position *position, uint64_t number,
				      const struct exported_syscall **ret)
{
	const struct export *export = position->export;
	const struct syscall_source *source = export->syscalls;

	*ret = NULL;
	if (!source)
		return NULL;
	if (!position->has_started)
		TRY(source->start(source->context, position->thread, export->first));
	if (!position->has_started || position->is_taken)
		TRY(source->next(source->context, &position->next));
	position->has_started = true;

	const struct exported_syscall *next = position->next;
	position->is_taken =
		next && next->number <= export->last && next->number - next->is_signal < number;
	if (position->is_taken)
		*ret = next;
	return NULL;
}

void json_write_syscall_details(FILE *stream, const struct exported_syscall *call)
{
	fputs(",\"text\":", stream);
	json_write_string(stream, call->text);
	if (call->has_result)
		fprintf(stream, ",\"result\":%" PRId64, call->result);
	if (call->error)
		fprintf(stream, ",\"error\":\"%s\"", call->error);
}

#include "src/target/syscalls/logged.h"

#include <signal.h>

#include "replay/base/hash_map.h"

static struct bkt_error *add_call(syscall_row_vector *rows, const struct replay_event *event,
				  uint64_t number, uint64_t time)
{
	struct syscall_row none = { ROW_MARK };
	struct syscall_row *last = rows->count ? vector_last(rows) : &none;

	/* A call that a stop of ours interrupted returns again, perhaps as restart_syscall(). */
	if (last->kind != ROW_CALL || last->thread != event->thread || last->number != number) {
		TRY(vector_push(rows, (struct syscall_row){ ROW_CALL, event->thread, number,
							    .call = { event->syscall.number,
								      .has_arguments = true,
								      .has_result = true } }));
		last = vector_last(rows);
		memcpy(last->call.args, event->syscall.args, sizeof(last->call.args));
	}
	last->call.result = event->syscall.result;
	last->call.return_time = time;
	return NULL;
}

static struct bkt_error *add_signal(syscall_row_vector *rows, const struct replay_event *event,
				    uint64_t number)
{
	siginfo_t info;

	memcpy(&info, event->siginfo, sizeof(info));
	return vector_push(
		rows, (struct syscall_row){ ROW_SIGNAL, event->thread, number,
					    .signal = { info.si_signo, true, info.si_code,
							info.si_pid, (uintptr_t)info.si_addr } });
}

static struct bkt_error *read_interval(struct values *values, size_t interval, uint32_t thread,
				       syscall_row_vector *rows)
{
	CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;
	CLEANUP(hash_map_deinit) struct hash_map next_numbers = { 0 };
	uint64_t end = values_checkpoint_position(values, interval + 1).event_offset;
	const struct checkpoint *checkpoint;

	TRY(values_checkpoint(values, interval, &checkpoint));
	vector_for_each(each, &checkpoint->threads)
		TRY(hash_map_put(&next_numbers, each->id, MAX(each->number, 1)));
	TRY(event_reader_create(values, checkpoint->position, &reader));
	while (event_reader_position(reader).event_offset < end) {
		struct replay_event event;
		bool found;

		TRY(event_reader_next(reader, &event, &found));
		if (!found)
			break;
		if (thread && event.thread != thread)
			continue;

		uint64_t next = hash_map_get(&next_numbers, event.thread);
		if (event.kind == EVENT_SYSCALL && next)
			TRY(add_call(rows, &event, next - 1, event_reader_position(reader).time));
		else if (event.kind == EVENT_SIGNAL && next)
			TRY(add_signal(rows, &event, next));
		else if (event.kind == EVENT_RUN || event.kind == EVENT_SKIP)
			next += event.kind == EVENT_RUN ? event.count : 1;
		else if (event.kind == EVENT_THREAD_START)
			next = event.start.number;
		if (next)
			TRY(hash_map_put(&next_numbers, event.thread, next));
	}
	return NULL;
}

struct bkt_error *logged_rows_add(struct values *values, size_t interval, uint32_t thread,
				  syscall_row_vector *rows, bool *is_whole)
{
	struct bkt_error *error = read_interval(values, interval, thread, rows);

	if (!error || error->code != BKT_ERROR_BAD_DATA)
		return error;
	*is_whole = false;
	error_free(error);
	return NULL;
}

/* Starting, saving and stopping a recording, and each thread's position in it. */
#include "src/target/target_private.h"

#include "replay/format/trail/save.h"

struct bkt_error *target_record_start(struct target *target, const char *source)
{
	TRY(target_need_process(target));
	TRY(live_record_start(target->live, source));
	target_stop_replaying(target);
	return NULL;
}

struct bkt_error *target_record_stop(struct target *target)
{
	TRY(target_need_recording(target));
	if (target->is_saved)
		return error_new(BKT_ERROR_INVALID, "This is a saved trace: nothing is recording.");
	TRY(live_record_stop(target->live));
	trace_clear_threads(target->trace);
	target_stop_replaying(target);
	if (!target_thread_is_live(target, target->thread))
		target->thread = target_thread_count(target) ? target_thread_id(target, 0) : 0;
	target->hidden_inlines = 0;
	return NULL;
}

struct bkt_error *target_record_configure(struct target *target)
{
	return target->live ? live_record_configure(target->live) : NULL;
}

const struct source_info *target_record_source(const struct target *target)
{
	return target->live ? live_record_source(target->live) : NULL;
}

uint64_t target_record_buffer_size(const struct target *target)
{
	return target_record_source(target) ? live_record_buffer_size(target->live) : 0;
}

struct bkt_error *target_record_fetch(struct target *target)
{
	return target_has_process(target) ? live_record_fetch(target->live, NULL) : NULL;
}

/* A signal that a thread has stopped with goes into the file, but may yet be discarded. */
struct bkt_error *target_record_save(struct target *target, const char *path,
				     const struct observer *observer)
{
	TRY(target_record_fetch(target));
	hash_map_for_each(pending, &target->pending_signals) {
		struct trace_thread *thread = trace_find_thread(target->trace, pending->key);

		if (thread && !thread->ended)
			thread->signal = (int)pending->value;
	}

	struct bkt_error *error = trace_save(target->trace, path, observer);
	vector_for_each(thread, &target->trace->threads) {
		if (!(*thread)->ended && !target->is_saved)
			(*thread)->signal = 0;
	}
	return error;
}

struct bkt_error *target_need_recording(const struct target *target)
{
	if (target_has_recording(target))
		return NULL;
	if (target->is_saved)
		return error_new(BKT_ERROR_INVALID, "No trace.");
	return error_new(BKT_ERROR_INVALID, "No recording is currently active.");
}

struct bkt_error *target_thread_cursor(struct target *target, uint32_t id, struct cursor *ret)
{
	TRY(target_need_recording(target));

	struct trace_thread *record = trace_find_thread(target->trace, id);
	struct live_thread *thread = target_live_thread(target, id);
	uint64_t position = hash_map_get(&target->positions, id);

	if (!record)
		return error_new(BKT_ERROR_INVALID, "No trace.");
	if (thread && thread->running)
		return error_new(BKT_ERROR_INVALID, "Selected thread is running.");
	if (thread && !position)
		TRY(live_record_fetch(target->live, thread));

	/* A new limit may have dropped the replay position. */
	struct history_stats stats = history_stats(record->history);
	*ret = (struct cursor){ record->history,
				position ? MAX(position, stats.first) : stats.end };
	return NULL;
}

struct bkt_error *target_cursor(struct target *target, struct cursor *ret)
{
	return target_thread_cursor(target, target->thread, ret);
}

struct bkt_error *target_need_history(struct target *target, struct cursor *ret)
{
	TRY(target_cursor(target, ret));

	struct history_stats stats = history_stats(ret->history);
	return stats.first < stats.end ? NULL : error_new(BKT_ERROR_INVALID, "No trace.");
}

bool target_thread_is_replaying(const struct target *target, uint32_t id)
{
	return hash_map_get(&target->positions, id);
}

bool target_is_replaying(const struct target *target)
{
	return target_thread_is_replaying(target, target->thread);
}

struct bkt_error *target_set_position(struct target *target, uint32_t id, uint64_t number)
{
	if (number)
		return hash_map_put(&target->positions, id, number);
	hash_map_remove(&target->positions, id);
	return NULL;
}

struct bkt_error *target_goto(struct target *target, struct cursor cursor)
{
	bool is_end = cursor.number == history_stats(cursor.history).end;

	TRY(target_set_position(target, target->thread, is_end ? 0 : cursor.number));
	target->hidden_inlines = 0;
	return NULL;
}

void target_stop_replaying(struct target *target)
{
	hash_map_deinit(&target->positions);
}

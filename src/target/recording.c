/* Starting, saving and stopping a recording, and each thread's position in it. */
#include "src/target/target_private.h"

#include "replay/format/trail/save.h"

static const char value_source[] = "soft";

struct bkt_error *target_record_start(struct target *target, const char *source)
{
	TRY(target_need_process(target));
	if (!target_record_source(target))
		timeline_reset(&target->timeline);
	TRY(live_record_start(target->live, source));
	target_stop_replaying(target);
	return NULL;
}

bool target_can_record_values(void)
{
	return source_index(value_source) >= 0;
}

struct bkt_error *target_record_values(struct target *target)
{
	if (!target_can_record_values())
		return error_new(BKT_ERROR_UNSUPPORTED, "Values can be recorded only on x86-64.");

	target->settings.records_values = true;
	struct bkt_error *error = target_record_start(target, value_source);
	target->settings.records_values = false;
	return error;
}

bool target_has_values(const struct target *target)
{
	return timeline_has_values(&target->timeline);
}

bool target_shows_values(const struct target *target)
{
	return target_has_values(target) &&
	       (target->timeline.in_past || !target_has_process(target));
}

struct bkt_error *target_record_checkpoint(struct target *target)
{
	if (!target_has_values(target) || target_shows_values(target))
		return NULL;
	timeline_grow(&target->timeline);
	return target_record_source(target) ? live_record_checkpoint(target->live) : NULL;
}

struct bkt_error *target_record_stop(struct target *target)
{
	TRY(target_need_recording(target));
	if (target->is_saved)
		return error_new(BKT_ERROR_INVALID, "This is a saved trace: nothing is recording.");
	TRY(live_record_stop(target->live));
	timeline_reset(&target->timeline);
	values_destroy(TAKE(target->trace->values));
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
	TRY(target_record_checkpoint(target));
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
	if (target_shows_values(target)) {
		enum presence presence;

		ret->history = record->history;
		return timeline_position(&target->timeline, id, &presence, &ret->number);
	}
	if (thread && thread->running)
		return error_new(BKT_ERROR_INVALID, "Selected thread is running.");
	if (thread && !position)
		TRY(live_record_fetch(target->live, thread));
	if (thread && !position && history_has_coroutines(record->history))
		TRY(live_record_fetch(target->live, NULL));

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
	return target->timeline.in_past || hash_map_get(&target->positions, id);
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

static struct bkt_error *find_time(struct target *target, struct cursor cursor, uint64_t *ret)
{
	struct history_stats stats = history_stats(cursor.history);
	uint64_t start = timeline_start(&target->timeline);

	*ret = UINT64_MAX;
	if (cursor.number == stats.end)
		return NULL;
	TRY(error_wrap(values_time_of(target->trace->values, target->thread, cursor.number, ret),
		       "Cannot go there"));
	if (*ret < values_checkpoint_position(target->trace->values, 0).time &&
	    cursor.number != stats.first)
		return error_new(BKT_ERROR_UNSUPPORTED, "That is before the values begin.");
	if (*ret < start && cursor.number != stats.first)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "That is before an exec, where only \"backtrail replay\" can go.");
	*ret = MAX(*ret, start);
	return NULL;
}

static struct bkt_error *goto_time(struct target *target, uint64_t time)
{
	struct timeline *timeline = &target->timeline;
	enum presence presence;
	uint64_t number;

	timeline_go(timeline, time);
	TRY(timeline_position(timeline, target->thread, &presence, &number));
	if (presence == THREAD_PRESENT)
		return NULL;
	return timeline_running_thread(timeline, &target->thread);
}

struct bkt_error *target_goto_end_of_values(struct target *target, enum direction direction)
{
	target->hidden_inlines = 0;
	TRY(target_record_checkpoint(target));
	return goto_time(target,
			 direction == FORWARD ? UINT64_MAX : timeline_start(&target->timeline));
}

struct bkt_error *target_goto(struct target *target, struct cursor cursor)
{
	bool is_end = cursor.number == history_end_number(cursor.history);

	target->hidden_inlines = 0;
	if (!target_has_values(target))
		return target_set_position(target, target->thread, is_end ? 0 : cursor.number);

	uint64_t time;
	TRY(target_record_checkpoint(target));
	TRY(find_time(target, cursor, &time));
	return goto_time(target, time);
}

void target_stop_replaying(struct target *target)
{
	hash_map_deinit(&target->positions);
	if (target_has_values(target))
		timeline_go(&target->timeline, UINT64_MAX);
}

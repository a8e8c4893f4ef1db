/* Listing and selecting threads. */
#include "src/target/target_private.h"

#include "src/process/procfs.h"

size_t target_thread_count(const struct target *target)
{
	if (target_has_recording(target))
		return target->trace->threads.count;
	return target_has_process(target) ? live_thread_count(target->live) : 0;
}

uint32_t target_thread_id(const struct target *target, size_t index)
{
	if (target_has_recording(target))
		return target->trace->threads.items[index]->id;
	return live_thread_at(target->live, index)->id;
}

struct live_thread *target_live_thread(const struct target *target, uint32_t id)
{
	return target_has_process(target) ? live_find_thread(target->live, id) : NULL;
}

static enum presence presence_of(struct target *target, uint32_t id)
{
	enum presence presence = THREAD_PRESENT;
	uint64_t number;

	if (target_shows_values(target))
		error_free(timeline_position(&target->timeline, id, &presence, &number));
	return presence;
}

bool target_thread_info(struct target *target, uint32_t id, struct thread_info *ret)
{
	const struct live_thread *live = target_live_thread(target, id);
	const struct trace_thread *record =
		target->trace ? trace_find_thread(target->trace, id) : NULL;

	*ret = (struct thread_info){ .id = id,
				     .is_live = live,
				     .presence = presence_of(target, id) };
	if (live) {
		ret->pid = live_pid(target->live);
		ret->tid = live->tid;
		procfs_thread_name(live->tid, ret->name, sizeof(ret->name));
	} else if (record) {
		ret->pid = record->pid;
		ret->tid = record->tid;
		memcpy(ret->name, record->name, sizeof(ret->name));
	}
	return live || record;
}

struct bkt_error *target_select_thread(struct target *target, uint32_t id)
{
	struct thread_info info;

	if (!target_thread_info(target, id, &info))
		return error_new(BKT_ERROR_INVALID, "Unknown thread %u.", id);
	target->thread = id;
	target->hidden_inlines = 0;
	return NULL;
}

bool target_thread_is_live(const struct target *target, uint32_t id)
{
	return target_live_thread(target, id);
}

/* Per-CPU traces have no thread ids, and a long one may have the same id twice. */
static struct bkt_error *has_usable_tids(const struct trace *trace, bool *ret)
{
	CLEANUP(hash_map_deinit) struct hash_map seen = { 0 };

	*ret = true;
	vector_for_each(thread, &trace->threads) {
		*ret &= (*thread)->tid > 0 && !hash_map_get(&seen, (*thread)->tid);
		TRY(hash_map_put(&seen, (*thread)->tid, true));
	}
	return NULL;
}

/* A debugger cannot show a thread that has no PC. */
static struct bkt_error *list_saved_threads(const struct trace *trace, thread_ids_vector *threads)
{
	bool keeps_tids;

	TRY(has_usable_tids(trace, &keeps_tids));
	TRY(vector_reserve(threads, trace->threads.count));
	vector_for_each(each, &trace->threads) {
		const struct trace_thread *record = *each;
		struct history_stats stats = history_stats(record->history);
		struct thread_ids ids = { record->id, MAX(record->pid, 1),
					  keeps_tids ? record->tid : (int32_t)record->id };

		if (stats.end - stats.first > stats.gaps || record->registers.known)
			TRY(vector_push(threads, ids));
	}
	return NULL;
}

static struct bkt_error *list_live_threads(const struct target *target, thread_ids_vector *threads)
{
	size_t count = target_has_process(target) ? live_thread_count(target->live) : 0;

	threads->count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct live_thread *thread = live_thread_at(target->live, i);
		struct thread_ids ids = { thread->id, target_pid(target), thread->tid };

		TRY(vector_push(threads, ids));
	}
	return NULL;
}

static struct bkt_error *list_threads_of_time(struct target *target, thread_ids_vector *threads)
{
	const thread_position_vector *positions;

	threads->count = 0;
	TRY(timeline_threads(&target->timeline, &positions));
	vector_for_each(position, positions) {
		const struct trace_thread *record =
			trace_find_thread(target->trace, position->thread);

		if (record)
			TRY(vector_push(threads,
					(struct thread_ids){ record->id, MAX(record->pid, 1),
							     MAX(position->tid, 1) }));
	}
	return NULL;
}

struct bkt_error *target_current_threads(struct target *target, const thread_ids_vector **ret)
{
	thread_ids_vector *threads = &target->current_threads;

	*ret = threads;
	if (target_has_values(target) && (target->is_saved || target->timeline.in_past))
		return list_threads_of_time(target, threads);
	if (!target->is_saved)
		return list_live_threads(target, threads);
	return threads->count ? NULL : list_saved_threads(target->trace, threads);
}

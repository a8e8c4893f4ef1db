#include "src/target/target.h"

#include "src/process/host.h"
#include "src/process/procfs.h"

void target_init(struct target *target, const struct observer *observer)
{
	*target = (struct target){ .observer = observer };
	record_settings_init(&target->settings);
	for (int signal = 1; signal < NSIG; signal++)
		target->signals[signal] = signal_default_policy(signal);
}

static void replace_contents(struct target *target, struct trace *trace, struct live *live)
{
	live_destroy(target->live);
	trace_destroy(target->trace);
	breakpoints_forget_sites(&target->breakpoints);
	hash_map_deinit(&target->positions);
	hash_map_deinit(&target->pending_signals);
	target->trace = trace;
	target->live = live;
	target->is_saved = false;
	target->hidden_inlines = 0;
	target->thread = target_thread_count(target) ? target_thread_id(target, 0) : 0;
}

void target_deinit(struct target *target)
{
	replace_contents(target, NULL, NULL);
	breakpoints_deinit(&target->breakpoints);
	free(target->debug_directory);
}

static struct bkt_error *create_trace(const struct target *target, struct trace **ret)
{
	TRY(trace_create(host.isa, target->observer, ret));
	if (!target->debug_directory)
		return NULL;

	struct bkt_error *error = image_set_debug_directory((*ret)->image, target->debug_directory);
	if (error)
		trace_destroy(*ret);
	return error;
}

/* Takes TRACE and LIVE over, unless ERROR says that they could not be made. */
static struct bkt_error *adopt(struct target *target, struct trace *trace, struct live *live,
			       struct bkt_error *error)
{
	if (error) {
		trace_destroy(trace);
		return error;
	}
	replace_contents(target, trace, live);
	return live ? live_update_space(live) : NULL;
}

static struct bkt_error *map_program(struct trace *trace, const char *path)
{
	struct module *module;

	TRY(image_add_file(trace->image, path, path, &module));
	TRY(image_map_with_bias(trace->image, module, 0, &trace->program));

	struct module_header header = module_header(module);
	if (header.start >= header.end)
		return NULL;
	return space_insert(&trace->space,
			    (struct space_range){ header.start, header.end, trace->program, true });
}

struct bkt_error *target_load_program(struct target *target, const char *path)
{
	struct trace *trace;

	TRY(create_trace(target, &trace));
	return adopt(target, trace, NULL, map_program(trace, path));
}

struct bkt_error *target_launch(struct target *target, const struct launch_options *options)
{
	struct trace *trace;
	struct live *live = NULL;

	TRY(create_trace(target, &trace));

	struct bkt_error *error = live_launch(options, trace, &target->settings, &live);
	return adopt(target, trace, live, error);
}

struct bkt_error *target_attach(struct target *target, pid_t pid)
{
	struct trace *trace;
	struct live *live = NULL;

	TRY(create_trace(target, &trace));

	struct bkt_error *error = live_attach(pid, trace, &target->settings, &live);
	return adopt(target, trace, live, error);
}

/* The thread that got the signal is what a recording of a crash is about. */
static uint32_t most_interesting_thread(const struct trace *trace)
{
	uint32_t first_with_history = 0;

	vector_for_each(thread, &trace->threads) {
		struct history_stats stats = history_stats((*thread)->history);

		if ((*thread)->signal)
			return (*thread)->id;
		if (!first_with_history && stats.end - stats.first > stats.gaps + stats.unreadable)
			first_with_history = (*thread)->id;
	}
	return first_with_history;
}

void target_show_trace(struct target *target, struct trace *trace)
{
	replace_contents(target, trace, NULL);
	target->is_saved = true;
	target->thread = most_interesting_thread(trace) ?: target->thread;
}

struct bkt_error *target_open(struct target *target, const char *path,
			      const struct input_options *options)
{
	struct trace *trace;

	TRY(trace_open(path, options, target->observer, &trace));
	target_show_trace(target, trace);
	return NULL;
}

static struct bkt_error *need_process(const struct target *target)
{
	if (target_has_process(target))
		return NULL;
	return error_new(BKT_ERROR_INVALID, "The program is not being run.");
}

struct bkt_error *target_kill(struct target *target)
{
	TRY(need_process(target));
	return live_kill(target->live);
}

/* A signal that the program was about to get is still its due. */
struct bkt_error *target_detach(struct target *target)
{
	TRY(need_process(target));
	hash_map_for_each(pending, &target->pending_signals) {
		struct live_thread *thread = live_find_thread(target->live, pending->key);

		if (thread && target->signals[pending->value].pass)
			live_resume(target->live, thread, RESUME_CONTINUE, (int)pending->value);
	}
	return live_detach(target->live);
}

bool target_has_process(const struct target *target)
{
	return target->live && live_is_alive(target->live);
}

bool target_has_recording(const struct target *target)
{
	return target->trace && target->trace->threads.count;
}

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

static struct live_thread *find_live_thread(const struct target *target, uint32_t id)
{
	return target_has_process(target) ? live_find_thread(target->live, id) : NULL;
}

bool target_thread_info(const struct target *target, uint32_t id, struct thread_info *ret)
{
	const struct live_thread *live = find_live_thread(target, id);
	const struct trace_thread *record =
		target->trace ? trace_find_thread(target->trace, id) : NULL;

	*ret = (struct thread_info){ .id = id, .is_live = live };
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

struct live_thread *target_live_thread(const struct target *target)
{
	return find_live_thread(target, target->thread);
}

struct bkt_error *target_record_start(struct target *target, const char *source)
{
	TRY(need_process(target));
	TRY(live_record_start(target->live, source));
	hash_map_deinit(&target->positions);
	return NULL;
}

struct bkt_error *target_record_stop(struct target *target)
{
	TRY(target_need_recording(target));
	if (target->is_saved)
		return error_new(BKT_ERROR_INVALID, "This is a saved trace: nothing is recording.");
	TRY(live_record_stop(target->live));
	trace_clear_threads(target->trace);
	hash_map_deinit(&target->positions);
	if (!target_live_thread(target))
		target->thread = target_thread_count(target) ? target_thread_id(target, 0) : 0;
	target->hidden_inlines = 0;
	return NULL;
}

struct bkt_error *target_record_configure(struct target *target)
{
	return target->live ? live_record_configure(target->live) : NULL;
}

struct bkt_error *target_need_recording(const struct target *target)
{
	if (target_has_recording(target))
		return NULL;
	if (target->is_saved)
		return error_new(BKT_ERROR_INVALID, "No trace.");
	return error_new(BKT_ERROR_INVALID, "No recording is currently active.");
}

struct bkt_error *target_cursor(struct target *target, struct cursor *ret)
{
	TRY(target_need_recording(target));

	struct trace_thread *record = trace_find_thread(target->trace, target->thread);
	struct live_thread *thread = target_live_thread(target);
	uint64_t position = hash_map_get(&target->positions, target->thread);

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

struct bkt_error *target_need_history(struct target *target, struct cursor *ret)
{
	TRY(target_cursor(target, ret));

	struct history_stats stats = history_stats(ret->history);
	return stats.first < stats.end ? NULL : error_new(BKT_ERROR_INVALID, "No trace.");
}

bool target_is_replaying(const struct target *target)
{
	return hash_map_get(&target->positions, target->thread);
}

struct bkt_error *target_goto(struct target *target, struct cursor cursor)
{
	if (cursor.number == history_stats(cursor.history).end)
		hash_map_remove(&target->positions, target->thread);
	else
		TRY(hash_map_put(&target->positions, target->thread, cursor.number));
	target->hidden_inlines = 0;
	return NULL;
}

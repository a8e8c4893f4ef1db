/* Loading, starting and leaving what is debugged. */
#include "replay/image/symbol_files.h"
#include "src/target/target_private.h"

#include "src/process/host.h"
#include "src/process/procfs.h"
#include "src/target/recorded_code.h"

void target_init(struct target *target, const struct observer *observer)
{
	*target = (struct target){ .observer = observer };
	record_settings_init(&target->settings);
	for (int signal = 1; signal < NSIG; signal++)
		target->signals[signal] = signal_default_policy(signal);
}

static void replace_contents(struct target *target, struct trace *trace, struct live *live)
{
	if (target_has_process(target) && target_is_attached(target))
		error_free(target_detach(target));
	timeline_reset(&target->timeline);
	free(TAKE(target->value_replay));
	live_destroy(target->live);
	final_memory_destroy(TAKE(target->final_memory));
	trace_destroy(target->trace);
	breakpoints_forget_sites(&target->breakpoints);
	hash_map_deinit(&target->positions);
	hash_map_deinit(&target->pending_signals);
	vector_deinit(&target->replays);
	vector_deinit(&target->current_threads);
	target->trace = target->timeline.trace = trace;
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
	free(target->sysroot);
}

static struct bkt_error *set_search_paths(const struct target *target, struct image *image)
{
	if (target->sysroot)
		TRY(image_set_sysroot(image, target->sysroot));
	if (target->debug_directory)
		TRY(image_set_debug_directory(image, target->debug_directory));
	return NULL;
}

static struct bkt_error *create_trace(const struct target *target, struct trace **ret)
{
	TRY(trace_create(host.isa, target->observer, ret));
	if (target->fetches_symbols)
		image_use_debuginfod((*ret)->image);

	struct bkt_error *error = set_search_paths(target, (*ret)->image);
	if (error)
		trace_destroy(*ret);
	return error;
}

struct bkt_error *target_may_find_files(const struct target *target)
{
	if (!target_has_process(target) || run_table_end(target->trace->runs) == 1)
		return NULL;
	return error_new(BKT_ERROR_UNSUPPORTED,
			 "A process that has been recorded cannot get other symbols while it "
			 "lives.  Use \"record save\", and open that file.");
}

struct bkt_error *target_find_files(struct target *target)
{
	TRY(set_search_paths(target, target->trace->image));
	TRY(trace_find_files_again(target->trace));
	breakpoints_search_again(&target->breakpoints);
	return NULL;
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

void target_adopt_child(struct target *target, struct live *child)
{
	replace_contents(target, live_adopt(child, &target->settings), child);
}

static uint32_t thread_of_fact(const struct trace *trace, const char *name)
{
	uint32_t id = strtoul(trace_fact(trace, name), NULL, DECIMAL);

	return trace_find_thread(trace, id) ? id : 0;
}

/* The thread that got the signal is what a recording of a crash is about. */
uint32_t target_most_interesting_thread(struct target *target)
{
	uint32_t failing = thread_of_fact(target->trace, FACT_FAILING_THREAD);
	uint32_t first_with_history = thread_of_fact(target->trace, FACT_ENDING_THREAD);

	if (failing)
		return failing;
	if (target_has_values(target) && !first_with_history)
		error_free(timeline_running_thread(&target->timeline, &first_with_history));
	vector_for_each(thread, &target->trace->threads) {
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
	target->thread = target_most_interesting_thread(target) ?: target->thread;
}

struct bkt_error *target_open(struct target *target, const char *path,
			      const struct input_options *options)
{
	struct trace *trace;

	TRY(trace_open(path, options, target->observer, &trace));
	target_show_trace(target, trace);
	return NULL;
}

struct bkt_error *target_need_process(const struct target *target)
{
	if (target_has_process(target))
		return NULL;
	return error_new(BKT_ERROR_INVALID, "The program is not being run.");
}

struct bkt_error *target_kill(struct target *target)
{
	TRY(target_need_process(target));
	error_free(target_record_checkpoint(target));
	breakpoints_forget_raw(&target->breakpoints);
	return live_kill(target->live);
}

/* A thread that stopped with a signal gets it, as it would have untraced. */
struct bkt_error *target_detach(struct target *target)
{
	TRY(target_need_process(target));
	error_free(target_record_checkpoint(target));
	hash_map_for_each(pending, &target->pending_signals) {
		struct live_thread *thread = live_find_thread(target->live, pending->key);

		if (thread && target->signals[pending->value].pass)
			live_resume(target->live, thread, RESUME_CONTINUE, (int)pending->value);
	}
	breakpoints_forget_raw(&target->breakpoints);
	return live_detach(target->live);
}

bool target_has_process(const struct target *target)
{
	return target->live && live_is_alive(target->live);
}

bool target_has_started(const struct target *target)
{
	return target->live;
}

bool target_is_attached(const struct target *target)
{
	return target->live && live_is_attached(target->live);
}

pid_t target_pid(const struct target *target)
{
	return target->live ? live_pid(target->live) : 0;
}

enum isa target_host_isa(void)
{
	return host.isa;
}

struct bkt_error *target_update_space(struct target *target)
{
	return target->live ? live_update_space(target->live) : NULL;
}

bool target_has_recording(const struct target *target)
{
	return target->trace && target->trace->threads.count;
}

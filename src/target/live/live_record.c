/* Recording a live process: its source, and each thread's part in it. */
#include "src/target/live/live_private.h"

#include <errno.h>
#include <sys/wait.h>

#include "replay/base/text.h"
#include "replay/trace_limit.h"
#include "replay/values/values.h"
#include "src/process/procfs.h"

enum {
	/* Each keeps its ring until it is read. */
	MOST_UNREAD_THREADS = 16
};

/* Threads need not start in the order of their creation, but the trace lists them in it. */
static struct bkt_error *add_records_up_to(struct live *live, uint32_t id)
{
	struct trace *trace = live->trace;
	uint32_t last_id = trace->threads.count ? (*vector_last(&trace->threads))->id : 0;
	size_t end = thread_index(&live->threads, id + 1);

	for (size_t i = thread_index(&live->threads, last_id + 1); i < end; i++) {
		const struct thread *thread = live->threads.items[i];
		struct trace_thread *record;

		TRY(trace_add_thread(trace, thread->shown.id, live->process.pid, thread->shown.tid,
				     &record));
		if (live->attached || thread->forked_at.valid)
			history_note_earlier_coroutines(record->history);
	}
	return NULL;
}

/* Ends the history of thread ID with a gap, for whatever it does from now on. */
static struct bkt_error *log_failure(struct live *live, uint32_t id, const struct bkt_error *cause)
{
	TRY(add_records_up_to(live, id));

	struct trace_thread *record = trace_find_thread(live->trace, id);
	AUTO_FREE char *text = text_format("recording stopped: %s", cause->message);

	record->registers.known = 0;
	return history_append_gap(record->history, GAP_NOT_TRACED, text ?: cause->message);
}

/* With values, the source cuts all histories at one checkpoint. */
static uint64_t history_limit(const struct live *live)
{
	return live_value_ops(live) ? 0 : live->settings->insn_number_max;
}

static struct bkt_error *start_thread(struct live *live, struct thread *thread)
{
	struct source *source = live->source;
	AUTO_FREE struct source_thread *recording = calloc(1, source->ops->thread_size);
	if (!recording)
		return error_no_memory();
	recording->source = source;
	recording->task = thread->task;
	TRY(add_records_up_to(live, thread->shown.id));
	recording->record = trace_find_thread(live->trace, thread->shown.id);
	history_set_insn_limit(recording->record->history, history_limit(live));
	TRY(source->ops->add_thread(recording));
	thread->recording = TAKE(recording);
	if (thread_is_at(thread, thread->forked_at))
		return inherited_stack_copy(&thread->inherited, thread->task);
	return NULL;
}

struct bkt_error *recording_add_thread(struct live *live, struct thread *thread)
{
	struct bkt_error *error = live->source ? start_thread(live, thread) : NULL;

	if (error)
		error_free(log_failure(live, thread->shown.id, error));
	return error;
}

static void drop_recording(struct thread *thread)
{
	if (thread->recording)
		thread->recording->source->ops->remove_thread(thread->recording);
	free(TAKE(thread->recording));
	inherited_stack_deinit(&thread->inherited);
}

struct bkt_error *recording_log_mark(struct live *live, struct thread *thread, struct mark mark)
{
	if (!thread->recording)
		return NULL;

	TRY(code_map_update(&live->space.code));
	mark.mapping = space_mapping_at(&live->trace->space, mark.address);
	return live->source->ops->mark(thread->recording, &mark);
}

struct bkt_error *recording_log_insn(struct thread *thread)
{
	const struct source_ops *ops = thread->recording ? thread->recording->source->ops : NULL;
	const struct fetched_insn *insn = &thread->insn;

	if (!ops || !ops->stepped)
		return NULL;
	if (insn->decoded.size) {
		struct run run = fetched_run(insn);
		return ops->stepped(thread->recording, &run);
	}

	struct mark gap = { MARK_GAP, GAP_UNKNOWN_CODE, insn->address, insn->mapping,
			    "an instruction ran that cannot be read or decoded" };
	return ops->mark(thread->recording, &gap);
}

struct bkt_error *recording_settle(struct thread *thread)
{
	const struct source_ops *ops = thread->recording ? thread->recording->source->ops : NULL;

	return ops && ops->settled ? ops->settled(thread->recording) : NULL;
}

/*
 * Hardware trace can be matched with its code only if no address is mapped anew between two stops,
 * so we stop at each dlopen and dlclose.
 */
struct bkt_error *recording_watch_loader(struct live *live)
{
	uint64_t hook = 0;

	live->space.loader_hook = 0;
	if (live->source && live->source->ops->pmu)
		TRY(code_map_loader_hook(&live->space.code, &hook));
	if (hook)
		TRY(live_hold_breakpoint(live, hook, true));
	live->space.loader_hook = hook;
	return NULL;
}

struct bkt_error *recording_budget(struct live *live, struct thread *thread, uint64_t *ret)
{
	uint64_t limit = live->settings->insn_number_max;

	*ret = UINT64_MAX;
	if (!thread->recording || !limit || !live->settings->stop_at_limit)
		return NULL;

	if (live_value_ops(live)) {
		const struct values *values = live->trace->values;
		uint64_t kept =
			values_end(values).time - values_checkpoint_position(values, 0).time;

		*ret = limit - MIN(limit, kept);
		return NULL;
	}
	TRY(live->source->ops->read(thread->recording));
	struct history_stats stats = history_stats(thread->recording->record->history);
	*ret = limit - MIN(limit, stats.end - stats.first);
	return NULL;
}

static void describe_thread(struct thread *thread)
{
	struct trace_thread *record = thread->recording->record;

	record->tid = thread->shown.tid;
	procfs_thread_name(record->tid, record->name, sizeof(record->name));
	if (thread->task->stop != STOP_GONE)
		host_get_registers(thread->task, &record->registers);
}

static struct bkt_error *fetch_history(struct live *live, struct thread *thread, bool has_next)
{
	struct trace_thread *record = thread->recording->record;
	struct fetched_insn next;

	describe_thread(thread);
	TRY(live->source->ops->read(thread->recording));
	if (!has_next || thread->task->stop == STOP_GONE)
		return NULL;
	TRY(thread_fetch_insn(live, thread, &next));
	struct run run = fetched_run(&next);
	return history_set_next(record->history, &run);
}

static struct bkt_error *fetch_thread(struct live *live, struct thread *thread, bool has_next)
{
	TRY(fetch_history(live, thread, has_next));
	return inherited_stack_apply(&thread->inherited, live->trace,
				     thread->recording->record->history);
}

static bool is_unwanted(const struct live *live, int status)
{
	const struct record_settings *settings = live->settings;

	return settings->is_worth_keeping && !live_value_ops(live) &&
	       !settings->is_worth_keeping(settings->keeping_context, status);
}

/* The process's status is known for sure only when its first thread is also the last to end. */
static bool is_thrown_away(const struct live *live, const struct thread *thread, int exit_status)
{
	return live->threads.count == 1 && thread->shown.tid == live->process.pid &&
	       is_unwanted(live, exit_status);
}

static struct bkt_error *throw_away(struct trace_thread *record)
{
	return history_append_gap(record->history, GAP_NOT_TRACED,
				  "the trace of a process that ended so was not wanted");
}

static struct bkt_error *read_ended(struct live *live, struct source_thread *recording)
{
	struct bkt_error *error = live->source->ops->read(recording);

	if (!error)
		return trace_retire_thread(live->trace, recording->record);
	error_free(log_failure(live, recording->record->id, error));
	return error;
}

/* Lets go of all but the newest KEPT of the unread threads. */
static struct bkt_error *finish_unread(struct live *live, size_t kept, bool is_wanted)
{
	struct bkt_error *error = NULL;

	while (live->unread.count > kept) {
		AUTO_FREE struct source_thread *recording = live->unread.items[0];

		vector_remove(&live->unread, 0, 1);
		error = error_first(error, is_wanted ? read_ended(live, recording)
						     : throw_away(recording->record));
		live->source->ops->remove_thread(recording);
	}
	return error;
}

static bool put_off_reading(const struct live *live, struct thread *thread)
{
	const struct source_ops *ops = live->source->ops;

	return ops->put_off_reading && !thread->inherited.bytes.count &&
	       !thread->inherited.callers.count && ops->put_off_reading(thread->recording);
}

static struct bkt_error *keep_unread(struct live *live, struct thread *thread)
{
	describe_thread(thread);
	TRY(vector_push(&live->unread, thread->recording));
	TAKE(thread->recording)->task = NULL;
	return NULL;
}

static struct bkt_error *log_end(struct live *live, struct thread *thread, int exit_status)
{
	struct trace_thread *record = thread->recording->record;
	bool killed = WIFSIGNALED(exit_status);
	struct mark end = { MARK_EXIT, WEXITSTATUS(exit_status) };

	if (thread->activity == ACTIVITY_RUNNING && live->source->ops->stopped)
		TRY(live->source->ops->stopped(thread->recording));
	if (thread->activity == ACTIVITY_RUNNING)
		TRY(recording_settle(thread));
	if (thread->activity == ACTIVITY_STEPPING && thread->task->stop == STOP_EXITING &&
	    (host_pc(thread->task) != thread->insn.address))
		TRY(recording_log_insn(thread));
	if (killed)
		end = (struct mark){ MARK_KILLED, WTERMSIG(exit_status), host_pc(thread->task) };

	bool received_it =
		thread->activity == ACTIVITY_DELIVERING && thread->siginfo.si_signo == end.value;
	record->signal = killed && received_it ? end.value : 0;
	record->ended = true;
	if (is_thrown_away(live, thread, exit_status))
		return throw_away(record);
	if (killed || live->threads.count == 1)
		TRY(live_update_space(live));
	TRY(recording_log_mark(live, thread, end));
	if (!killed && put_off_reading(live, thread))
		return keep_unread(live, thread);
	TRY(fetch_thread(live, thread, killed));
	return trace_retire_thread(live->trace, record);
}

struct bkt_error *recording_end_thread(struct live *live, struct thread *thread, int exit_status)
{
	if (!thread->recording)
		return NULL;

	struct bkt_error *error = log_end(live, thread, exit_status);
	drop_recording(thread);
	if (error)
		error_free(log_failure(live, thread->shown.id, error));
	return error_first(error, finish_unread(live, MOST_UNREAD_THREADS, true));
}

/* Afterwards neither the rings nor the source hold a run id. */
static struct bkt_error *empty_source(struct live *live)
{
	struct source *source = live->source;

	TRY(finish_unread(live, 0, true));
	vector_for_each(thread, &live->threads) {
		if ((*thread)->recording)
			TRY(source->ops->read((*thread)->recording));
	}
	source->needs_pause = false;
	return source->ops->paused ? source->ops->paused(source, live_usable_task(live)) : NULL;
}

struct bkt_error *recording_limit_memory(struct live *live)
{
	const struct record_settings *settings = live->settings;
	bool keeps_all = live_value_ops(live) ||
			 (settings->on_overflow == OVERFLOW_DRAIN && !settings->insn_number_max);

	if (!live->source)
		return NULL;

	/* The decoders of hardware trace keep run ids for as long as they last. */
	bool can_free = !live->source->ops->pmu;

	TRY(trace_drop_threads(live->trace, keeps_all));
	if (!trace_has_much_code(live->trace, can_free))
		return NULL;
	if (can_free) {
		TRY(live_pause(live));
		if (!live->source)
			return NULL;
		TRY(empty_source(live));
	}
	return trace_reclaim_code(live->trace, can_free);
}

struct bkt_error *live_record_fetch(struct live *live, struct live_thread *only)
{
	if (!live->source)
		return NULL;

	TRY(live_update_space(live));
	TRY(finish_unread(live, 0, true));
	vector_for_each(each, &live->threads) {
		struct thread *thread = *each;

		if (thread->recording && thread_is_stopped(thread) &&
		    (!only || only == &thread->shown))
			TRY(fetch_thread(live, thread, true));
	}
	return NULL;
}

struct bkt_error *live_record_checkpoint(struct live *live)
{
	if (!live_value_ops(live) || !live->alive)
		return NULL;
	TRY(live_record_fetch(live, NULL));
	return live_value_ops(live)->checkpoint(live->source);
}

static void close_source(struct live *live)
{
	struct source *source = live->source;

	error_free(finish_unread(live, 0, true));
	vector_deinit(&live->unread);
	vector_for_each(thread, &live->threads)
		drop_recording(*thread);
	if (live->space.loader_hook)
		live_release_breakpoint(live, live->space.loader_hook, true);
	live->space.loader_hook = 0;
	if (source->fd >= 0)
		tracer_forget_fd(source->fd);
	if (source->ops->close)
		source->ops->close(source, live->alive ? live_usable_task(live) : NULL);
	vector_deinit(&source->decoded);
	free(TAKE(live->source));
	live_update_traps(live);
}

struct bkt_error *recording_finish(struct live *live)
{
	if (!live->source)
		return NULL;

	struct bkt_error *error = live_record_fetch(live, NULL);
	error = error_first(error, live_record_checkpoint(live));
	close_source(live);
	return error;
}

struct bkt_error *recording_end_process(struct live *live, int status)
{
	struct bkt_error *error = finish_unread(live, 0, !is_unwanted(live, status));

	return error_first(error, recording_finish(live));
}

static struct bkt_error *connect_source(struct live *live)
{
	struct source *source = live->source;

	if (source->fd >= 0)
		TRY(tracer_watch_fd(source->fd));
	live_update_traps(live);
	vector_for_each(breakpoint, &live->space.breakpoints) {
		if (source->ops->breakpoint)
			TRY(source->ops->breakpoint(source, breakpoint->address, true));
	}

	TRY(recording_watch_loader(live));
	trace_clear_threads(live->trace);
	values_destroy(TAKE(live->trace->values));
	vector_for_each(thread, &live->threads)
		TRY(recording_add_thread(live, *thread));
	TRY(trace_set_fact(live->trace, "source", "%s", source->ops->info.name));
	TRY(trace_note_start(live->trace));
	TRY(live_record_configure(live));
	return live_record_checkpoint(live);
}

static struct bkt_error *create_source(struct live *live, size_t index, struct source **ret)
{
	const struct source_ops *ops =
		live->settings->records_values ? source_for_values() : source_ops_at(index);
	AUTO_FREE struct source *source = calloc(1, ops->source_size);
	if (!source)
		return error_no_memory();

	*source = (struct source){
		.ops = ops,
		.process = &live->process,
		.code = &live->space.code,
		.rseq = &live->space.rseq,
		.trace = live->trace,
		.settings = live->settings,
		.buffer_size = live->settings->buffer_sizes[index],
		.fd = -1,
	};
	if (ops->open)
		TRY(ops->open(source, live_usable_task(live)));
	*ret = TAKE(source);
	return NULL;
}

struct bkt_error *recording_open_source(struct live *live, size_t index)
{
	TRY(create_source(live, index, &live->source));

	struct bkt_error *error = connect_source(live);
	if (error) {
		close_source(live);
		return error;
	}
	live->source_info = source_info_at(index);
	live->buffer_size = live->source->buffer_size;
	return NULL;
}

bool recording_source_works(struct live *live, size_t index)
{
	AUTO_FREE struct source *source = NULL;

	error_free(create_source(live, index, &source));
	if (source && source->ops->close)
		source->ops->close(source, live_usable_task(live));
	return source != NULL;
}

static struct bkt_error *prepare_to_record(struct live *live, const char *source)
{
	if (live->source)
		return error_new(BKT_ERROR_INVALID, "The process is already being recorded.  Use "
						    "\"record stop\" to stop recording first.");
	if (source && source_index(source) < 0)
		return error_new(BKT_ERROR_INVALID, "There is no source called \"%s\".", source);

	TRY(live_pause(live));
	if (!live->alive)
		return error_new(BKT_ERROR_INVALID, "The program is not being run.");
	if (live->shares_memory_with)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "A child of vfork cannot be recorded until it calls exec.");
	vector_for_each(thread, &live->threads) {
		if ((*thread)->is_held)
			return error_new(BKT_ERROR_UNSUPPORTED,
					 "Recording cannot start inside a system call.  Use "
					 "\"stepi\" first.");
	}
	return live_update_space(live);
}

struct bkt_error *live_record_start(struct live *live, const char *source)
{
	TRY(prepare_to_record(live, source));
	if (live->settings->records_values) {
		if (!source_for_values() ||
		    (source && source_index(source) != source_index("soft")))
			return error_new(
				BKT_ERROR_UNSUPPORTED,
				"Values can be recorded only by the source \"soft\", on x86-64.");
		source = "soft";
	}
	return source ? recording_open_named_source(live, source_index(source))
		      : recording_open_best_source(live);
}

struct bkt_error *live_record_try(struct live *live, const char *source)
{
	TRY(prepare_to_record(live, source));
	return recording_open_source(live, source_index(source));
}

struct bkt_error *live_record_stop(struct live *live)
{
	TRY(live_pause(live));
	live->source_info = NULL;
	return recording_finish(live);
}

/* Carries on after a failure, because each step saves data or reports the cause. */
struct bkt_error *live_record_abandon(struct live *live, const struct bkt_error *cause)
{
	struct bkt_error *error = trace_cut_short(live->trace, cause->message);

	error = error_first(error, live_pause(live));
	if (!live->source)
		return error;
	vector_for_each(each, &live->threads) {
		struct thread *thread = *each;

		if (!thread->recording)
			continue;
		if (thread_is_stopped(thread))
			error_free(fetch_thread(live, thread, false));
		error = error_first(error, log_failure(live, thread->shown.id, cause));
	}
	live->source_info = NULL;
	close_source(live);
	return error;
}

const struct source_info *live_record_source(const struct live *live)
{
	return live->source_info;
}

uint64_t live_record_buffer_size(const struct live *live)
{
	return live->buffer_size;
}

struct bkt_error *live_record_configure(struct live *live)
{
	trace_set_memory_limit(live->trace, live->settings->memory_limit);
	vector_for_each(record, &live->trace->threads)
		history_set_insn_limit((*record)->history, history_limit(live));
	/* A running thread learns of the other settings when it next goes on. */
	return live->source ? live_pause(live) : NULL;
}

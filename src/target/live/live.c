/* Starting and leaving a live process, and the state of its threads. */
#include "src/target/live/live_private.h"

#include "src/process/procfs.h"

struct bkt_error *live_add_thread(struct live *live, pid_t tid, struct thread **ret)
{
	TRY(vector_reserve(&live->threads, live->threads.count + 1));
	TRY(vector_reserve(&live->attended, live->threads.count + 1));
	AUTO_FREE struct thread *thread = calloc(1, sizeof(*thread));
	if (!thread)
		return error_no_memory();

	TRY(process_add_task(&live->process, tid, &thread->task));
	thread->task->owner = thread;
	thread->shown = (struct live_thread){ .id = ++live->last_thread_id, .tid = tid };
	thread->activity = ACTIVITY_RUNNING;
	thread->watchpoints_changed = live->space.watchpoints.count > 0;
	live_attend(live, thread);
	*ret = thread;
	live->threads.items[live->threads.count++] = TAKE(thread);
	return NULL;
}

void live_remove_thread(struct live *live, struct thread *thread)
{
	thread_clear_step_resume(live, thread);
	if (thread->child)
		live_let_go(TAKE(thread->child));
	live_stop_attending(live, thread);
	vector_remove(&live->threads, thread_index(&live->threads, thread->shown.id), 1);
	thread->task->owner = NULL;
	free(thread);
}

struct bkt_error *live_create(pid_t pid, struct trace *trace,
			      const struct record_settings *settings, struct live **ret)
{
	struct live *live = malloc(sizeof(*live));
	if (!live)
		return error_no_memory();

	*live = (struct live){ .trace = trace, .settings = settings, .end_fd = -1 };
	code_map_init(&live->space.code, &live->process, trace);
	*ret = live;
	TRY(process_init(&live->process, pid));
	return tracer_add(live);
}

static struct bkt_error *take_launched(struct live *live, pid_t pid)
{
	struct thread *thread;

	live->is_our_child = true;
	live->process.dies_with_us = true;
	TRY(live_add_thread(live, pid, &thread));
	live->alive = true;
	while (live->alive && (!live->threads.count || !thread_is_stopped(thread)))
		TRY(live_await_stop(live));
	if (!live->alive)
		return error_new(BKT_ERROR_SYSTEM, "the program ended while it was being started");
	thread->event.kind = LIVE_NOTHING;
	return NULL;
}

/* Threads that a seized one creates come to us by themselves, and cannot be seized again. */
static struct bkt_error *seize_new_threads(struct live *live, bool *found)
{
	AUTO_VECTOR u32_vector tids = { 0 };
	struct thread *thread;

	*found = false;
	TRY(procfs_threads(live->process.pid, &tids));
	vector_for_each(listed, &tids) {
		pid_t tid = (pid_t)*listed;

		if (process_find_task(&live->process, tid) || process_seize(tid, false) != 0)
			continue;
		TRY(live_add_thread(live, tid, &thread));
		*found = true;
	}
	return NULL;
}

static struct bkt_error *take_attached(struct live *live, pid_t pid)
{
	struct thread *thread;

	live->attached = true;

	uint64_t leader = procfs_status_number(pid, "Tgid", DECIMAL);
	if (leader && leader != (uint64_t)pid)
		return error_new(BKT_ERROR_INVALID, "%d is a thread of process %d; give that", pid,
				 (int)leader);
	if (leader && procfs_is_zombie(pid))
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "cannot trace process %d: its first thread has ended", pid);
	int errnum = process_seize(pid, false);
	if (errnum)
		return process_explain_refusal(pid, errnum);

	TRY(live_add_thread(live, pid, &thread));
	live->alive = true;
	TRY(process_reopen_memory(&live->process));
	for (bool found = true; found;)
		TRY(seize_new_threads(live, &found));
	TRY(live_stop_all(live));
	if (!live->alive)
		return error_new(BKT_ERROR_SYSTEM, "process %d ended as we attached to it", pid);
	return code_map_new_program(&live->space.code);
}

static struct bkt_error *take_process(struct bkt_error *(*take)(struct live *, pid_t), pid_t pid,
				      struct trace *trace, const struct record_settings *settings,
				      struct live **ret)
{
	struct live *live = NULL;
	struct bkt_error *error = live_create(pid, trace, settings, &live) ?: take(live, pid);

	if (error)
		live_destroy(live);
	else
		*ret = live;
	return error;
}

struct bkt_error *live_launch(const struct launch_options *options, struct trace *trace,
			      const struct record_settings *settings, struct live **ret)
{
	pid_t pid;

	TRY(launch(options, &pid));
	return take_process(take_launched, pid, trace, settings, ret);
}

struct bkt_error *live_attach(pid_t pid, struct trace *trace,
			      const struct record_settings *settings, struct live **ret)
{
	return take_process(take_attached, pid, trace, settings, ret);
}

void live_destroy(struct live *live)
{
	if (!live)
		return;

	error_free(live->attached ? live_detach(live) : live_kill(live));
	error_free(recording_finish(live));
	vector_for_each(thread, &live->threads)
		free(*thread);
	vector_deinit(&live->threads);
	vector_deinit(&live->attended);
	live_drop_endings(live);
	vector_deinit(&live->endings);
	error_free(live->failure);
	close_at_exit(&live->end_fd);
	address_space_deinit(&live->space);
	process_deinit(&live->process);
	tracer_remove(live);
	free(live);
}

static struct bkt_error *kill_process(struct live *live)
{
	if (!live->alive)
		return NULL;

	struct bkt_error *error = live_stop_all(live);
	if (live->alive)
		kill(live->process.pid, SIGKILL);
	while (live->alive)
		error = error_first(error, live_await_stop(live));
	live_drop_endings(live);
	return error;
}

/* A child that waits to be followed or let go dies with its parent. */
struct bkt_error *live_kill(struct live *live)
{
	struct bkt_error *error = NULL;

	vector_for_each(thread, &live->threads) {
		if ((*thread)->child)
			error = error_first(error, kill_process((*thread)->child));
	}
	return error_first(error, kill_process(live));
}

const siginfo_t *thread_owed_signal(const struct thread *thread)
{
	bool is_owed = thread->event.kind == LIVE_SIGNAL ||
		       (thread->signal && thread->signal == thread->siginfo.si_signo);

	return is_owed ? &thread->siginfo : NULL;
}

static void detach_thread(struct live *live, struct thread *thread)
{
	struct task *task = thread->task;

	if (live->space.watchpoints.count || thread->watchpoints_changed)
		error_free(host_set_watchpoints(task, NULL, 0));
	task_detach(task, thread_owed_signal(thread));
	live_remove_thread(live, thread);
	process_remove_task(task);
}

struct bkt_error *live_detach(struct live *live)
{
	if (!live->alive)
		return NULL;

	struct bkt_error *error = live_stop_all(live);
	error = error_first(error, recording_finish(live));
	vector_for_each(breakpoint, &live->space.breakpoints)
		live_remove_trap(live, breakpoint);
	live->space.breakpoints.count = 0;
	live_stop_sharing(live);
	while (live->threads.count)
		detach_thread(live, *vector_last(&live->threads));
	live->alive = false;
	live_drop_endings(live);
	return error;
}

pid_t live_pid(const struct live *live)
{
	return live->process.pid;
}

bool live_is_alive(const struct live *live)
{
	return live->alive;
}

bool live_is_attached(const struct live *live)
{
	return live->attached;
}

size_t live_thread_count(const struct live *live)
{
	return live->threads.count;
}

struct live_thread *live_thread_at(const struct live *live, size_t index)
{
	return &live->threads.items[index]->shown;
}

struct live_thread *live_find_thread(const struct live *live, uint32_t id)
{
	size_t index = thread_index(&live->threads, id);

	if (index == live->threads.count || live->threads.items[index]->shown.id != id)
		return NULL;
	return live_thread_at(live, index);
}

uint64_t live_pc(struct live *live, struct live_thread *thread)
{
	return host_pc(thread_of(thread)->task);
}

enum isa live_isa(struct live *live, struct live_thread *thread)
{
	return host_current_isa(thread_of(thread)->task);
}

void live_get_registers(struct live *live, struct live_thread *thread, struct registers *ret)
{
	host_get_registers(thread_of(thread)->task, ret);
}

struct bkt_error *live_get_regset(struct live *live, struct live_thread *thread, unsigned note_type,
				  void *buffer, size_t *size)
{
	return task_get_regset(thread_of(thread)->task, note_type, buffer, size);
}

struct bkt_error *live_set_regset(struct live *live, struct live_thread *thread, unsigned note_type,
				  const void *buffer, size_t size)
{
	struct task *task = thread_of(thread)->task;
	uint64_t old_pc = host_pc(task);

	TRY(task_set_regset(task, note_type, buffer, size));
	if (thread_value_ops(thread_of(thread)))
		TRY(live_value_ops(live)->registers_changed(thread_of(thread)->recording));
	if (host_pc(task) == old_pc)
		return NULL;
	/* The new registers decide whether a call is to be restarted. */
	return recording_log_mark(live, thread_of(thread),
				  (struct mark){ MARK_JUMP, .address = old_pc });
}

siginfo_t *live_siginfo(struct live *live, struct live_thread *thread)
{
	return &thread_of(thread)->siginfo;
}

struct bkt_error *live_update_space(struct live *live)
{
	if (!live->alive)
		return NULL;

	live->space.code.stale |= live->space.has_run;
	live->space.has_run = false;
	vector_for_each(thread, &live->threads)
		live->space.has_run |= !thread_is_stopped(*thread);
	return code_map_update(&live->space.code);
}

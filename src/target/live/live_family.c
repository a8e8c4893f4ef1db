/* Threads and children that come and go, and exec. */
#include "src/target/live/live_private.h"

#include <sys/syscall.h>
#include <sys/wait.h>

#include "src/process/procfs.h"

static bool is_traced_by_us(pid_t pid)
{
	return procfs_status_number(pid, "TracerPid", DECIMAL) == (uint64_t)getpid();
}

/* A thread that is killed as it forks does not report its child, which waits for us even so. */
static struct bkt_error *take_unreported_child(struct live *live, struct task *task)
{
	pid_t pid = (pid_t)host_syscall_result(task);

	if (!syscall_has(host_current_syscall(task), SYSCALL_CREATES_TASK) || pid <= 0 ||
	    tracer_find(pid) || !is_traced_by_us(pid) ||
	    procfs_status_number(pid, "PPid", DECIMAL) != (uint64_t)live->process.pid)
		return NULL;
	return live_take_child(live, task, pid);
}

static struct bkt_error *take_child(struct live *live, struct task *parent)
{
	pid_t tid = parent->other_tid;
	struct thread *thread;

	if (process_find_task(&live->process, tid))
		return NULL;
	if (!process_has_thread(&live->process, tid))
		return is_traced_by_us(tid) ? live_take_child(live, parent, tid) : NULL;

	TRY(live_add_thread(live, tid, &thread));
	thread->task->held_signals = parent->held_signals;
	thread->activity = ACTIVITY_STARTING;
	thread->shown.running = true;
	return NULL;
}

struct bkt_error *live_handle_child(struct live *live, struct thread *thread)
{
	struct task *task = thread->task;
	struct bkt_error *error = NULL;

	if (task->stop == STOP_VFORK)
		live->space.vfork_children++;
	if (task->stop == STOP_VFORK_DONE && live->space.vfork_children)
		live->space.vfork_children--;
	live_update_traps(live);
	if (task->stop != STOP_VFORK_DONE)
		error = take_child(live, task);
	if (thread->child && task->stop != STOP_VFORK_DONE)
		return error_first(error, thread_catch_child(live, thread));

	if (thread->activity == ACTIVITY_STEPPING)
		task_step(task);
	else
		task_resume(task, thread->activity == ACTIVITY_IN_SYSCALL ||
						  thread->throttle.watches_syscalls
					  ? RUN_TO_SYSCALL
					  : RUN_FREELY);
	return error;
}

static struct bkt_error *end_thread(struct live *live, struct thread *thread, int exit_status)
{
	struct live_event event = { LIVE_THREAD_EXIT, thread->shown.id, thread->shown.tid };
	struct bkt_error *error = recording_end_thread(live, thread, exit_status);

	live_remove_thread(live, thread);
	if (live->threads.count)
		error = error_first(error, vector_push(&live->endings, event));
	return error;
}

/* Whichever thread calls execve takes over the id of the first. */
static struct bkt_error *find_exec_thread(struct live *live, struct task *leader,
					  struct thread **ret)
{
	struct task *former = process_find_task(&live->process, leader->other_tid);
	struct bkt_error *error = NULL;

	if (former && former != leader) {
		struct thread *thread = former->owner;

		/* The task's registers are no longer those of the thread that ends. */
		leader->stop = STOP_GONE;
		if (leader->owner)
			error = end_thread(live, leader->owner, 0);
		leader->stop = STOP_EXEC;
		leader->owner = thread;
		thread->task = leader;
		thread->shown.tid = leader->tid;
		if (thread->recording)
			thread->recording->task = leader;
		process_remove_task(former);
	}
	*ret = leader->owner;
	return error;
}

struct bkt_error *live_handle_exec(struct live *live, struct task *task)
{
	struct thread *thread;
	struct bkt_error *error = find_exec_thread(live, task, &thread);

	if (!thread) {
		task_resume(task, RUN_FREELY);
		return error ?: error_new(BKT_ERROR_SYSTEM, "an unknown thread called exec");
	}
	live_attend(live, thread);
	live_stop_sharing(live);
	address_space_reset(&live->space);
	live->watches_for_traceme = false;
	thread->step_resume.valid = false;
	thread->skip.valid = false;
	thread->forked_at.valid = false;
	inherited_stack_deinit(&thread->inherited);
	thread->interrupt_sent = false;
	thread->throttle = (struct throttle){ 0 };
	thread->has_execed = true;
	thread->call = (struct syscall){ SYS_execve };
	thread->activity = ACTIVITY_IN_SYSCALL;

	AUTO_FREE char *path = procfs_program_path(task->tid);
	if (live->source && live->source->ops->exec)
		error = error_first(error, live->source->ops->exec(live->source));
	error = error_first(error, process_reopen_memory(&live->process));
	error = error_first(error, code_map_new_program(&live->space.code));
	live_note_program(live);
	error = error_first(error, recording_watch_loader(live));
	error = error_first(
		error, recording_log_mark(live, thread, (struct mark){ MARK_EXEC, .text = path }));
	task_resume(task, RUN_TO_SYSCALL);
	return error;
}

struct bkt_error *live_report_end(struct live *live, int status)
{
	struct live_event event = {
		.kind = WIFSIGNALED(status) ? LIVE_KILLED : LIVE_EXITED,
		.tid = live->process.pid,
		.value = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
		.core_dumped = WIFSIGNALED(status) && WCOREDUMP(status),
	};

	return vector_push(&live->endings, event);
}

static struct bkt_error *end_process(struct live *live, int status)
{
	struct bkt_error *error = NULL;

	live_stop_sharing(live);
	live->alive = false;
	while (live->threads.count)
		error = error_first(error, end_thread(live, *vector_last(&live->threads), status));
	error = error_first(error, recording_end_process(live, status));
	return error_first(error, live_report_end(live, status));
}

struct bkt_error *live_handle_end(struct live *live, struct task *task)
{
	struct bkt_error *error = NULL;
	int status = task->exit_status;

	if (task->owner) {
		error = live_note_thread_end(live, task->owner);
		error = error_first(error, end_thread(live, task->owner, status));
	}
	if (task->stop == STOP_EXITING) {
		error = error_first(error, take_unreported_child(live, task));
		task_resume(task, RUN_FREELY);
		if (live_value_ops(live))
			error = error_first(error, live_value_ops(live)->thread_exited(live->source,
										       task->tid));
		return error;
	}

	bool is_leader = task->tid == live->process.pid;
	process_remove_task(task);
	return is_leader ? error_first(error, end_process(live, status)) : error;
}

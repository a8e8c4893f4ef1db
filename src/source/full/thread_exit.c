/*
 * After a thread's last instruction the kernel clears its tid word and marks the robust futexes
 * that it holds. No other thread may run before that is in the log, so the thread keeps the turn.
 */
#include "src/source/full/full.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "src/process/inject.h"
#include "src/process/procfs.h"

static bool find_tid_address(struct task *task, uint64_t *ret)
{
	struct scratch scratch;

	scratch_borrow(&scratch, task);
	struct bkt_error *error =
		INJECT(task, NULL, SYS_prctl, PR_GET_TID_ADDRESS, scratch.address);
	bool found = !error && process_read(task->process, scratch.address, ret, sizeof(*ret)) ==
				       sizeof(*ret);
	scratch_return(&scratch, task);
	error_free(error);
	return found;
}

static bool may_hold_robust_futex(struct task *task)
{
	struct robust_list_head head;
	uint64_t address = 0;
	size_t size;

	if (syscall(SYS_get_robust_list, task->tid, &address, &size) < 0)
		return true;
	return process_read(task->process, address, &head, sizeof(head)) == sizeof(head) &&
	       ((uintptr_t)head.list.next != address || head.list_op_pending);
}

struct bkt_error *thread_exit_prepare(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	struct thread_exit *exit = &full->exit;
	struct task *task = full_task(thread);

	*exit = (struct thread_exit){ full_id(thread), task->tid };
	exit->needs_comparing = full->memory && (!find_tid_address(task, &exit->tid_address) ||
						 may_hold_robust_futex(task));
	/* The process is being killed, so no thread will run again and see the difference. */
	exit->needs_comparing &= !task_is_ending(task);
	return exit->needs_comparing ? memory_recorder_begin_comparing(full->memory) : NULL;
}

/* The end of the first thread is not reported while others live. */
static void await_end(pid_t pid, pid_t tid)
{
	siginfo_t info;

	if (tid != pid) {
		TEMP_FAILURE_RETRY(waitid(P_PID, tid, &info, WEXITED | WNOWAIT | __WALL));
		return;
	}
	while (!procfs_is_zombie(tid))
		sched_yield();
}

struct bkt_error *thread_exit_log(struct source *source, pid_t tid)
{
	struct full *full = full_of(source);
	struct thread_exit exit = full->exit;

	if (!exit.id || exit.tid != tid)
		return NULL;
	full->exit.id = 0;
	await_end(source->process->pid, tid);
	if (exit.needs_comparing && full->memory)
		TRY(memory_recorder_log_changes(full->memory, exit.id));
	else if (exit.tid_address)
		TRY(log_memory(
			full, exit.id,
			(struct extent){ exit.tid_address, exit.tid_address + sizeof(pid_t) }));
	TRY(log_event(full, &(struct replay_event){ EVENT_THREAD_EXIT, exit.id }));
	turn_release(full);
	return NULL;
}

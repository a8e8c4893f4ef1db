/*
 * Lets the processes go before a failed assertion or a crash ends us. Our state cannot be trusted
 * by then, so this depends on no lock, and leaves running threads in the code cache. They go on in
 * their own code when they see that we have died.
 */
#include "src/target/live/live_private.h"

enum {
	TIMEOUT_SECONDS = 5
};

static const int fatal_signals[] = { SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE };

static const process_vector *protected;
static pthread_t tracer_thread;
static pid_t tracer_pid;

/* We may have been interrupted between collecting a wait status and noting it. */
static bool stop_task(struct task *task)
{
	if (task->stop == STOP_NONE && !task_probe_stop(task)) {
		task_interrupt(task);
		if (!task_await(task))
			return false;
	}
	/* A trap of ours that is still pending would kill the program once we have gone. */
	while (task->stop != STOP_SIGNAL && task_has_pending_fault(task)) {
		task_resume(task, RUN_FREELY);
		if (!task_await(task))
			return false;
	}
	return true;
}

/* For a stop that we had begun to handle, so that the PC may have been wound back already. */
static void finish_rewinding(struct live *live, struct task *task)
{
	uint64_t address;

	if (host_trap_address(task, &task->siginfo, &address) &&
	    live_find_breakpoint(live, address))
		host_set_pc(task, address);
}

static void release_thread(struct live *live, struct thread *thread)
{
	struct task *task = thread->task;
	const siginfo_t *owed = thread_owed_signal(thread);
	bool is_new_stop = task->stop != STOP_SIGNAL;

	if (!stop_task(task))
		return;
	if (task->stop == STOP_SIGNAL) {
		if (task->siginfo.si_signo != SIGTRAP) {
			if (is_new_stop || !thread_is_stopped(thread))
				owed = &task->siginfo;
		} else if (is_new_stop) {
			thread_rewind_our_trap(live, thread, &task->siginfo);
		} else {
			finish_rewinding(live, task);
		}
	}
	error_free(host_set_watchpoints(task, NULL, 0));
	task_detach(task, owed);
}

static void release_process(struct live *live)
{
	vector_for_each(breakpoint, &live->space.breakpoints)
		live_remove_trap(live, breakpoint);
	vector_for_each(thread, &live->threads)
		release_thread(live, *thread);
	if (live->source && live->source->ops->abandon)
		live->source->ops->abandon(live->source);
}

static void on_fatal_signal(int number)
{
	if (getpid() == tracer_pid) {
		signal(SIGALRM, SIG_DFL);
		alarm(TIMEOUT_SECONDS);
		/* Only the thread that traces may use ptrace. */
		if (!pthread_equal(pthread_self(), tracer_thread)) {
			pthread_kill(tracer_thread, number);
			sleep(2 * TIMEOUT_SECONDS);
		} else {
			vector_for_each(process, protected)
				release_process(live_of(*process));
		}
	}
	signal(number, SIG_DFL);
	raise(number);
}

void emergency_protect(const process_vector *processes)
{
	protected = processes;
	tracer_thread = pthread_self();
	tracer_pid = getpid();
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++) {
		struct sigaction old;

		/* A sanitizer's handler has more to say than ours. */
		if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(fatal_signals[i],
				  &(struct sigaction){ .sa_handler = on_fatal_signal }, NULL);
	}
}

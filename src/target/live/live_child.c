/* Child processes: following them, and letting go of those that someone else wants to trace. */
#include "src/target/live/live_private.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "replay/image/scan.h"

/* PIDFD_GET_INFO, which has told of a process's end since Linux 6.15. */
struct pidfd_information {
	uint64_t mask;
	uint64_t control_group;
	uint32_t ids[11];
	int32_t exit_status;
};

#define GET_PIDFD_INFORMATION _IOWR(0xff, 11, struct pidfd_information)
#define PIDFD_HAS_EXIT_STATUS (1 << 3)

void live_follow_children(struct live *live, bool on)
{
	live->follows_children = on;
}

void live_yield_to_tracers(struct live *live, bool on)
{
	live->yields_to_tracers = on;
	live_note_program(live);
}

void live_note_program(struct live *live)
{
	struct module *program = image_mapping(live->trace->image, live->trace->program).module;

	live->may_call_ptrace =
		live->yields_to_tracers && (module_has_sanitizer(program) ||
					    module_section_has_text(program, ".dynstr", "ptrace"));
}

/* The sources that step system calls show us the ones that matter anyway. */
bool live_watches_for_ptrace(const struct live *live)
{
	return live->watches_for_traceme ||
	       (live->may_call_ptrace && !(live->source && live->source->ops->stepped));
}

bool live_shares_memory(const struct live *live)
{
	return live->shares_memory_with;
}

bool live_has_had_children(const struct live *live)
{
	return live->has_had_children;
}

struct trace *live_adopt(struct live *child, const struct record_settings *settings)
{
	child->settings = settings;
	child->is_unclaimed = false;
	return child->trace;
}

/* A child starts with native registers, because the parent makes the call from its own code. */
static struct bkt_error *release_child(struct live *live, const struct task *parent, pid_t pid)
{
	CLEANUP(process_deinit) struct process child = { .memory_fd = -1, .maps_fd = -1 };
	struct task *task;

	TRY(process_init(&child, pid));
	TRY(process_add_task(&child, pid, &task));
	task->held_signals = parent->held_signals;
	if (process_wait(&child, true) && task->stop != STOP_GONE) {
		live_clean_child(live, &child);
		task_detach(task, task->stop == STOP_SIGNAL ? &task->siginfo : NULL);
	}
	return NULL;
}

static struct bkt_error *start_child(struct live *live, struct task *parent, struct live *child)
{
	struct syscall call = host_next_syscall(parent);
	struct thread *thread;

	call.number = host_current_syscall(parent);
	child->attached = live->attached;
	child->follows_children = live->follows_children;
	child->yields_to_tracers = live->yields_to_tracers;
	child->may_call_ptrace = live->may_call_ptrace;
	child->passed_signals = live->passed_signals;
	child->process.dies_with_us = live->process.dies_with_us;
	child->process.obeys_job_control = live->process.obeys_job_control;
	if (parent->stop == STOP_VFORK || process_clone_flags(parent->process, &call) & CLONE_VM)
		child->shares_memory_with = live->process.pid;
	/* Debuggers use vfork. posix_spawn() does not, and makes too many calls to watch. */
	child->watches_for_traceme = live->yields_to_tracers && call.number != SYS_clone &&
				     call.number != SYS_clone3 && child->shares_memory_with;

	TRY(live_add_thread(child, child->process.pid, &thread));
	thread->task->held_signals = parent->held_signals;
	thread->activity = ACTIVITY_STARTING;
	child->alive = true;
	TRY(live_stop_all(child));
	if (!child->alive)
		return NULL;
	thread->event.kind = LIVE_NOTHING;
	if (host_sp(thread->task) == host_sp(parent))
		thread->forked_at = thread_frame_pc(thread);
	TRY(process_reopen_memory(&child->process));
	TRY(seccomp_filters_copy(&child->process.seccomp, &live->process.seccomp));
	child->process.knows_filters = live->process.knows_filters;
	if (child->shares_memory_with && child->follows_children) {
		live_resume(child, &thread->shown, RESUME_CONTINUE, 0);
		return live_run_ready_threads(child);
	}
	live_clean_child(live, &child->process);
	return code_map_new_program(&child->space.code);
}

void live_let_go(struct live *live)
{
	struct trace *trace = live->trace;

	error_free(live_detach(live));
	live_destroy(live);
	trace_destroy(trace);
}

struct bkt_error *live_take_child(struct live *live, struct task *parent, pid_t pid)
{
	struct live_event event = { LIVE_FORK, .tid = parent->tid, .value = pid };
	struct trace *trace;

	live->has_had_children = true;
	if (!live->follows_children && !live_catches_child(live, parent))
		return release_child(live, parent, pid);

	struct bkt_error *error = trace_create(host.isa, live->trace->observer, &trace);
	if (error)
		return error_first(error, release_child(live, parent, pid));
	error = live_create(pid, trace, live->settings, &event.child);
	if (!event.child) {
		trace_destroy(trace);
		return error_first(error, release_child(live, parent, pid));
	}

	event.child->is_unclaimed = true;
	/* A child that we cannot record is no fault of its parent's. */
	event.child->failure = error ?: start_child(live, parent, event.child);
	if (!live->follows_children) {
		if (event.child->alive && !event.child->failure)
			((struct thread *)parent->owner)->child = event.child;
		else
			live_let_go(event.child);
		return NULL;
	}
	error = vector_push(&live->endings, event);
	if (error)
		live_let_go(event.child);
	return error;
}

void live_drop_endings(struct live *live)
{
	vector_for_each(event, &live->endings) {
		if (event->child)
			live_let_go(event->child);
	}
	live->endings.count = 0;
}

/* We hear of the end of our own child anyway. Of any other, only its pidfd can tell. */
static struct bkt_error *release(struct live *live)
{
	struct task *leader;
	__auto_type endings = live->endings;

	memset(&live->endings, 0, sizeof(live->endings));

	bool was_alive = live->alive;
	struct bkt_error *error = live_detach(live);
	vector_deinit(&live->endings);
	live->endings = endings;
	TRY(error);
	if (!was_alive)
		return NULL;
	if (!live->is_our_child)
		live->end_fd = (int)syscall(SYS_pidfd_open, live->process.pid, 0);
	else if (!process_find_task(&live->process, live->process.pid))
		TRY(process_add_task(&live->process, live->process.pid, &leader));
	return vector_push(&live->endings, (struct live_event){ LIVE_RELEASED });
}

/* LeakSanitizer hides the child that is to trace its parent, so we would not see it try. */
static struct live *wanted_tracee(struct live *live, const struct syscall *call)
{
	if (process_clone_flags(&live->process, call) & CLONE_UNTRACED)
		return live;
	if (call->number != SYS_ptrace)
		return NULL;
	/* Our own child would be asking for us, whom it has already. */
	if (call->args[0] == PTRACE_TRACEME)
		return live->is_our_child ? NULL : live;
	if (call->args[0] != PTRACE_ATTACH && call->args[0] != PTRACE_SEIZE)
		return NULL;

	struct live *other = tracer_find((pid_t)call->args[1]);
	return other != live && other && other->alive ? other : NULL;
}

struct bkt_error *live_yield_for_call(struct live *live, const struct syscall *call,
				      bool *is_released)
{
	struct live *tracee = live->yields_to_tracers ? wanted_tracee(live, call) : NULL;

	*is_released = tracee == live;
	return tracee ? release(tracee) : NULL;
}

bool live_awaits_end(const struct live *live)
{
	return live->end_fd >= 0 || (!live->alive && live->process.tasks.count);
}

struct bkt_error *live_poll_released(struct live *live)
{
	struct pidfd_information information = { .mask = PIDFD_HAS_EXIT_STATUS };

	if (live->end_fd < 0)
		return NULL;

	bool failed = ioctl(live->end_fd, GET_PIDFD_INFORMATION, &information) < 0;
	bool has_ended = !failed && information.mask & PIDFD_HAS_EXIT_STATUS;
	if (!failed && !has_ended)
		return NULL;
	close(live->end_fd);
	live->end_fd = -1;
	return has_ended ? live_report_end(live, information.exit_status)
			 : vector_push(&live->endings, (struct live_event){ LIVE_RELEASED });
}

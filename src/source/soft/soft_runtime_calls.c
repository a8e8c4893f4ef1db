/* When the runtime may start a thread, or return from a signal handler, without a stop. */
#include "src/source/soft/soft.h"

#include <sched.h>
#include <sys/syscall.h>

void soft_note_clone(struct soft_thread *thread, const struct syscall *call)
{
	struct soft *soft = soft_of(thread->base.source);

	/* It never changes, as a thread that has yet to stop may have come from there. */
	if (!soft->thread_start && process_clone_flags(soft->base.process, call) & CLONE_THREAD)
		soft->thread_start = host_pc(thread->base.task) + SYSCALL_INSN_SIZE;
}

void soft_started(struct source *source, struct task *task)
{
	struct soft *soft = soft_of(source);
	LOCK_TRANSLATOR(&soft->translator);

	if (!cache_arena_at(&soft->translator.cache, host_pc(task)))
		return;

	struct user_regs_struct *regs = task_edit_registers(task);
	regs->rip = soft->thread_start;
	regs->rcx = soft->thread_start;
	regs->gs_base = 0;
}

void soft_entered_handler(struct source_thread *base)
{
	struct signal_frame *frame = &soft_thread_of(base)->frame;

	frame->address = host_sp(base->task) + sizeof(uint64_t);
	if (process_read(base->task->process, frame->address, frame->start, sizeof(frame->start)) !=
	    sizeof(frame->start))
		frame->address = 0;
}

/* The runtime reads memory that only the kernel would, which a watchpoint would notice. */
static bool may_make(const struct soft_thread *thread, long number)
{
	const struct soft *soft = soft_of(thread->base.source);

	return !soft->base.ops->values && !soft->translator.makes_calls_natively &&
	       !thread->base.is_watched && !process_catches_syscall(soft->base.process, number);
}

static bool may_return_from_signal(const struct soft_thread *thread)
{
	return may_make(thread, SYS_rt_sigreturn) &&
	       seccomp_allows(&thread->base.task->process->seccomp,
			      &(struct syscall){ SYS_rt_sigreturn }, ~0U);
}

struct bkt_error *soft_allow_runtime_calls(struct soft_thread *thread)
{
	const struct soft *soft = soft_of(thread->base.source);
	struct local_state *local = thread->context->local;
	run_id mark;

	local->thread_start = soft->thread_start;
	local->may_start_threads = may_make(thread, SYS_clone) && may_make(thread, SYS_clone3) &&
				   !task_registers(thread->base.task)->gs_base;
	local->signal_frame = 0;
	if (!thread->frame.address || !may_return_from_signal(thread))
		return NULL;

	TRY(run_table_add_mark(soft->base.trace->runs, &(struct mark){ MARK_SIGNAL_RETURN },
			       &mark));
	local->return_mark = mark | RING_RUN;
	local->signal_frame = thread->frame.address;
	memcpy((char *)local + LOCAL_FRAME_COPY, thread->frame.start, sizeof(thread->frame.start));
	/* At the next stop, the handler may have returned. */
	thread->frame.address = 0;
	return NULL;
}

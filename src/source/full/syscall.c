/* System calls that a thread is stopped for: those that the runtime cannot make, or finish. */
#include "src/source/full/full.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <sys/uio.h>

#include "replay/base/log.h"

enum {
	MOST_POLLED_FDS = 64 * 1024
};

struct program_memory {
	struct full *full;
	pid_t tid;
	extent_vector written;
	struct bkt_error *error;
};

static void program_memory_deinit(struct program_memory *memory)
{
	vector_deinit(&memory->written);
	error_free(memory->error);
}

/* Unlike process_read(), this fails on a page without rights, as the kernel would have. */
bool program_read(struct program_memory *memory, uint64_t address, void *buffer, size_t size)
{
	struct iovec ours = { buffer, size };
	struct iovec theirs = { (void *)(uintptr_t)address, size };
	ssize_t count = process_vm_readv(memory->tid, &ours, 1, &theirs, 1, 0);

	if (count >= 0 || errno == EFAULT)
		return count == (ssize_t)size;
	return process_read(memory->full->soft.base.process, address, buffer, size) == size;
}

/* Unlike process_write(), this fails on read-only memory, as the kernel would have. */
bool program_write(struct program_memory *memory, uint64_t address, const void *bytes, size_t size)
{
	struct iovec ours = { (void *)bytes, size };
	struct iovec theirs = { (void *)(uintptr_t)address, size };
	ssize_t count = process_vm_writev(memory->tid, &ours, 1, &theirs, 1, 0);

	if (count >= 0 || errno == EFAULT)
		return count == (ssize_t)size;

	struct bkt_error *error =
		process_write(memory->full->soft.base.process, address, bytes, size);
	error_free(error);
	return !error;
}

bool program_copy(struct program_memory *memory, uint64_t to, uint64_t from, size_t size)
{
	AUTO_FREE void *bytes = size <= SYSCALL_SCRATCH_SIZE ? malloc(size + 1) : NULL;

	if (!bytes && size <= SYSCALL_SCRATCH_SIZE)
		memory->error = error_first(memory->error, error_no_memory());
	return bytes && program_read(memory, from, bytes, size) &&
	       program_write(memory, to, bytes, size);
}

void program_note_written(struct program_memory *memory, uint64_t address, size_t size)
{
	memory->error =
		error_first(memory->error, vector_push(&memory->written,
						       (struct extent){ address, address + size }));
}

static void set_arguments(struct task *task, const uint64_t args[SYSCALL_ARGUMENTS])
{
	struct user_regs_struct *regs = task_edit_registers(task);
	unsigned long long *const fields[] = { &regs->rdi, &regs->rsi, &regs->rdx,
					       &regs->r10, &regs->r8,  &regs->r9 };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		*fields[i] = args[i];
}

static bool has_other_arguments(const struct syscall_plan *plan)
{
	return memcmp(plan->call.args, plan->kernel_args, sizeof(plan->kernel_args)) != 0;
}

static bool is_exec(long number)
{
	return number == SYS_execve || number == SYS_execveat;
}

static bool ends_process(const struct full *full, long number)
{
	return number == SYS_exit_group || (number == SYS_exit && full->soft.threads.count == 1);
}

struct bkt_error *call_before(struct source_thread *base, const struct syscall *call)
{
	struct full *full = full_of(base->source);

	TRY(soft_source.before_syscall(base, call));
	if (base->source->needs_pause)
		return NULL;
	if (call->number == SYS_mremap && full->memory) {
		TRY(log_drain(full));
		return memory_recorder_prepare_remap(full->memory, base->task, call);
	}
	if (ends_process(full, call->number))
		return checkpoint_take(full, CHECKPOINT_NEEDED);
	return call->number == SYS_exit ? thread_exit_prepare(full_thread_of(base)) : NULL;
}

/* For restart_syscall() the kernel has kept the addresses that it was given the first time. */
static struct bkt_error *plan_call(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	struct stopped_call *call = &thread->stopped_call;
	struct task *task = full_task(thread);
	CLEANUP(program_memory_deinit) struct program_memory memory = { full, task->tid };
	struct syscall made = host_next_syscall(task);
	struct extent scratch = { 0 };

	made.number = (int)host_current_syscall(task);
	if (made.number != SYS_restart_syscall) {
		call->plan.call = made;
		call->uses_scratch = thread->call && full->turn->is_threaded;
		call->is_orphaned_restart = false;
	} else if (call->is_orphaned_restart) {
		call->plan = (struct syscall_plan){ made };
		memcpy(call->plan.kernel_args, made.args, sizeof(made.args));
		call->handling = HANDLING_BLOCKING;
		return NULL;
	}
	if (call->uses_scratch && thread->call)
		scratch = (struct extent){ thread->call->scratch,
					   thread->call->scratch + SYSCALL_SCRATCH_SIZE };
	call->handling = syscall_prepare(&call->plan, &memory, scratch);
	if (full->memory)
		memory_recorder_refuse_lazy_free(full->memory, call->plan.call.number,
						 call->plan.kernel_args);
	free_pages_at_once(made.number, call->plan.kernel_args);
	if (call->handling == HANDLING_BLOCKING && !call->uses_scratch && full->turn->is_threaded)
		call->handling = HANDLING_IN_PLACE;
	return TAKE(memory.error);
}

static struct bkt_error *give_up_turn(struct full_thread *thread)
{
	struct stopped_call *call = &thread->stopped_call;

	TRY(read_xstate(full_task(thread), &call->xstate));
	call->has_given_up_turn = true;
	turn_release(full_of_thread(thread));
	return NULL;
}

/* Without it, nothing would confirm a replay of the old program's last interval. */
static struct bkt_error *take_last_checkpoint(struct full *full)
{
	TRY(checkpoint_take(full, CHECKPOINT_NEEDED));
	if (!full->memory || full->checkpoint_offset == values_end(full->values).event_offset)
		return NULL;
	return log_loss(full, "no checkpoint could be taken before exec");
}

struct bkt_error *call_suspend_rseq(struct full_thread *thread)
{
	struct rseq_configuration rseq = rseq_configuration_of(full_task(thread));
	struct full *full = full_of_thread(thread);

	if (!rseq.address)
		return NULL;
	TRY(rseq_set_registered(full_task(thread), rseq, false));
	thread->rseq = rseq;
	full->has_had_rseq = true;
	return log_memory(full, full_id(thread),
			  (struct extent){ rseq.address, rseq.address + rseq.size });
}

/*
 * There is no such call, unless the process has seen it work: glibc aborts if it fails for a thread
 * that was on its way when we came.
 */
static bool may_register_rseq(const struct full_thread *thread)
{
	return full_of_thread(thread)->has_had_rseq && !thread->rseq.address;
}

struct bkt_error *call_entered(struct source_thread *base, bool is_restarted)
{
	struct full_thread *thread = full_thread_of(base);
	struct stopped_call *call = &thread->stopped_call;
	struct full *full = full_of(base->source);
	struct task *task = base->task;

	TRY(plan_call(thread));

	long number = call->plan.call.number;
	full->is_ending = ends_process(full, number);
	full->turn->is_threaded |=
		(process_clone_flags(task->process, &call->plan.call) & CLONE_THREAD) != 0;
	TRY(log_instructions(thread, EVENT_RUN));
	if (is_exec(number))
		TRY(take_last_checkpoint(full));
	if (full->memory && !full->is_ending) {
		TRY(memory_recorder_before_syscall(full->memory, task, &call->plan.call));
		if (call->handling == HANDLING_UNKNOWN)
			TRY(memory_recorder_begin_comparing(full->memory));
	}

	/* A replay has nothing of a restart but its next return. */
	if (!is_restarted)
		host_get_registers(task, &call->registers);
	call->phase = CALL_ENTERED;
	call->was_interrupted = false;
	if (has_other_arguments(&call->plan))
		set_arguments(task, call->plan.kernel_args);
	if (number == SYS_rseq && !may_register_rseq(thread))
		host_cancel_restart(task);
	if (call->handling == HANDLING_BLOCKING && full->turn->is_threaded)
		return give_up_turn(thread);
	return full->memory && !full->is_ending ? syscall_check_begin(thread) : NULL;
}

struct bkt_error *call_exited(struct source_thread *base, const struct syscall *made)
{
	struct full_thread *thread = full_thread_of(base);
	struct stopped_call *call = &thread->stopped_call;
	struct full *full = full_of(base->source);
	struct task *task = base->task;

	call->has_given_up_turn = false;
	if (!full->memory) {
		*call = (struct stopped_call){ .xstate = call->xstate };
		TRY(soft_source.after_syscall(base, made));
		return checkpoint_take_base(full, task);
	}

	if (has_other_arguments(&call->plan))
		set_arguments(task, call->plan.call.args);
	if (call->was_interrupted && host_syscall_result(task) == -EINTR)
		task_edit_registers(task)->rax = -ERESTARTNOHAND;
	call->phase = CALL_RETURNED;
	TRY(call_try_to_finish(thread));
	if (call->plan.call.number == SYS_rseq)
		TRY(call_suspend_rseq(thread));
	return soft_source.after_syscall(base, made);
}

/* It is poll(), nanosleep(), clock_nanosleep() or a futex wait. Logging too much does no harm. */
static void note_orphaned_restart(const struct syscall *call, struct program_memory *memory)
{
	const size_t remaining_time[] = { 1, 3 };

	if (call->args[1] <= MOST_POLLED_FDS)
		program_note_written(memory, call->args[0], call->args[1] * sizeof(struct pollfd));
	for (size_t i = 0; i < ARRAY_SIZE(remaining_time); i++)
		program_note_written(memory, call->args[remaining_time[i]],
				     sizeof(struct timespec));
}

static struct bkt_error *describe_call(struct full_thread *thread, long result,
				       struct syscall_event *ret)
{
	struct full *full = full_of_thread(thread);
	const struct syscall *call = &thread->stopped_call.plan.call;
	const struct user_regs_struct *regs = task_registers(full_task(thread));
	const uint64_t kept[HASHED_REGISTERS] = { regs->rbx, regs->rdx, regs->rsi, regs->rdi,
						  regs->rbp, regs->rsp, regs->r8,  regs->r9,
						  regs->r10, regs->r12, regs->r13, regs->r14,
						  regs->r15 };
	struct extent sent = syscall_sent(call, result);

	*ret = (struct syscall_event){ call->number, .result = result, .sent_address = sent.start };
	memcpy(ret->args, call->args, sizeof(ret->args));
	if (!syscall_has(call->number, SYSCALL_WRITES_REGISTERS) &&
	    thread->stopped_call.handling != HANDLING_UNKNOWN)
		ret->registers_hash = hash_registers(kept);
	TRY(vector_reserve(&full->buffer, MAX_SENT_SIZE));
	if (sent.end > sent.start)
		ret->sent_size =
			process_read(full->soft.base.process, sent.start, full->buffer.items,
				     MIN(sent.end - sent.start, MAX_SENT_SIZE));
	ret->sent_hash = hash_sent_bytes(full->buffer.items, ret->sent_size);
	return NULL;
}

struct bkt_error *call_finish(struct full_thread *thread)
{
	struct stopped_call *call = &thread->stopped_call;
	struct full *full = full_of_thread(thread);
	struct task *task = full_task(thread);
	CLEANUP(program_memory_deinit) struct program_memory memory = { full, task->tid };
	struct syscall_event event;

	if (call->phase != CALL_RETURNED || task_is_ending(task))
		return NULL;
	call->phase = CALL_NONE;
	TRY(log_drain(full));

	long result = host_syscall_result(task);
	if (call->is_orphaned_restart)
		note_orphaned_restart(&call->plan.call, &memory);
	else
		result = syscall_finish(&call->plan, &memory, result);
	TRY(TAKE(memory.error));
	TRY(syscall_check_end(thread, &memory.written));
	if (result != host_syscall_result(task))
		task_edit_registers(task)->rax = result;
	host_get_registers(task, &call->registers);

	TRY(describe_call(thread, result, &event));
	TRY(log_return(full, full_id(thread), &event));
	vector_for_each(extent, &memory.written)
		TRY(log_memory(full, full_id(thread), *extent));
	TRY(log_mapping_changes(full, task, full_id(thread), &event));
	if (call->handling == HANDLING_UNKNOWN && full->memory) {
		TRY(trace_set_fact(full->soft.base.trace, "slow calls", "%" PRIu64,
				   ++full->slow_calls));
		LOG(LOG_PTRACE,
		    "%d made call %ld (%#" PRIx64 ", %#" PRIx64 ", %#" PRIx64 ") the slow way",
		    task->tid, call->plan.call.number, event.args[0], event.args[1], event.args[2]);
		TRY(memory_recorder_log_changes(full->memory, full_id(thread)));
	}
	return event.registers_hash ? NULL : log_registers(thread);
}

struct bkt_error *call_finish_all(struct full *full)
{
	vector_for_each(thread, &full->soft.threads)
		TRY(call_finish(full_thread_of(&(*thread)->base)));
	return NULL;
}

struct bkt_error *call_try_to_finish(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	uint32_t owner;

	if (thread->stopped_call.phase != CALL_RETURNED || !turn_try_lock(full, &owner))
		return NULL;

	struct bkt_error *error = call_finish(thread);
	turn_unlock(full, owner);
	return error;
}

struct bkt_error *call_leave_scratch(struct full_thread *thread)
{
	struct stopped_call *call = &thread->stopped_call;
	struct task *task = full_task(thread);

	if (task->stop == STOP_NONE || task->stop == STOP_GONE || !host_will_restart(task) ||
	    host_syscall_result(task) != -ERESTART_RESTARTBLOCK ||
	    !has_other_arguments(&call->plan))
		return NULL;

	/* The call starts afresh, with its whole timeout. */
	task_edit_registers(task)->orig_rax = call->plan.call.number;
	task_edit_registers(task)->rax = -ERESTARTNOHAND;
	host_get_registers(task, &call->registers);
	return log_registers(thread);
}

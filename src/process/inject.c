#include "src/process/inject.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "replay/base/log.h"
#include "src/process/procfs.h"

enum {
	SCAN_SIZE = 16 * 1024,
};

static uint64_t scan_for_syscall(const struct process *process, const struct region *region)
{
	uint8_t code[SCAN_SIZE];

	for (uint64_t address = region->start; address < region->end; address += sizeof(code)) {
		size_t wanted = MIN(sizeof(code), region->end - address);
		size_t size = process_read(process, address, code, wanted);
		const uint8_t *found = memmem(code, size, host.syscall.bytes, host.syscall.size);

		if (found)
			return address + (found - code);
	}
	return 0;
}

static bool still_holds_syscall(const struct process *process)
{
	uint8_t code[MAX_HOST_INSN_SIZE];
	size_t size = process_read(process, process->syscall_address, code, host.syscall.size);

	return size == host.syscall.size && memcmp(code, host.syscall.bytes, size) == 0;
}

/* Borrowing an instruction, instead of writing one, is safe while other threads run. */
static struct bkt_error *find_syscall_insn(struct task *task)
{
	struct process *process = task->process;

	if (still_holds_syscall(process))
		return NULL;

	CLEANUP(regions_deinit) struct regions regions = { 0 };
	TRY(procfs_regions(process->maps_fd, &regions));
	/* From the top, where the vDSO is. */
	for (size_t i = regions.list.count; i-- > 0;) {
		const struct region *region = &regions.list.items[i];

		if (!region->executable || region->writable || region->shared)
			continue;
		process->syscall_address = scan_for_syscall(process, region);
		if (process->syscall_address)
			return NULL;
	}
	return error_new(BKT_ERROR_UNSUPPORTED, "the program holds no system-call instruction");
}

/* Only signals that cannot be blocked come in between. The last is noted in *PUT_OFF. */
static bool run_until(struct task *task, int request, enum stop_kind wanted, int *put_off)
{
	do {
		task_continue(task, request, 0);
		if (!task_await(task))
			return false;
		if (task->stop == STOP_SIGNAL)
			*put_off = task->siginfo.si_signo;
		/* A stop by job control answers an interrupt too. */
		if (task->stop == STOP_GROUP && wanted == STOP_INTERRUPT)
			return true;
	} while (task->stop != wanted && (!*put_off || *put_off == SIGSTOP));
	return task->stop == wanted;
}

static long make_call(struct task *task, const struct syscall *call)
{
	struct user_regs_struct registers = *task_registers(task);
	bool will_restart = host_will_restart(task);
	uint64_t mask = task_signal_mask(task);
	int put_off = 0;

	task_set_signal_mask(task, UINT64_MAX);
	host_prepare_syscall(task, task->process->syscall_address, call);
	bool done = run_until(task, PTRACE_SYSCALL, STOP_SYSCALL_EXIT, &put_off);
	long returned = done ? host_syscall_result(task) : -(task->was_killed ? ESRCH : EPERM);

	/* The kernel restarts a call only on its way out of signal handling: go back in there. */
	if (done && will_restart) {
		task_interrupt(task);
		run_until(task, PTRACE_CONT, STOP_INTERRUPT, &put_off);
	}
	*task_edit_registers(task) = registers;
	error_free(task_flush_registers(task));
	task_set_signal_mask(task, mask);
	if (put_off == SIGSTOP)
		syscall(SYS_tgkill, task->process->pid, task->tid, SIGSTOP);
	return returned;
}

bool inject_is_allowed(struct task *task, const struct syscall *call, unsigned unknown_args)
{
	if (seccomp_inherited_kills(call->number))
		return false;
	if (seccomp_allows(&task->process->seccomp, call, unknown_args))
		return true;
	return task_suspend_seccomp(task, true) && task_suspend_seccomp(task, false);
}

struct bkt_error *inject_syscall(struct task *task, const struct syscall *call, uint64_t *result)
{
	bool is_filtered = !seccomp_allows(&task->process->seccomp, call, 0);

	TRY(find_syscall_insn(task));
	if (seccomp_inherited_kills(call->number) ||
	    (is_filtered && !task_suspend_seccomp(task, true)))
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "its seccomp filter may forbid system call %ld, which we need",
				 call->number);

	long returned = make_call(task, call);
	if (is_filtered)
		task_suspend_seccomp(task, false);
	LOG(LOG_PTRACE, "%d made call %ld for us: %#lx", task->tid, call->number, returned);
	if (syscall_failed(returned))
		return error_system((int)-returned, "system call %ld in the program", call->number);
	if (result)
		*result = returned;
	return NULL;
}

void scratch_borrow(struct scratch *scratch, struct task *task)
{
	scratch->address = align_down(host_sp(task) - host.red_zone - SCRATCH_SIZE, SCRATCH_SIZE);
	scratch->saved_size =
		process_read(task->process, scratch->address, scratch->saved, SCRATCH_SIZE);
}

void scratch_return(const struct scratch *scratch, struct task *task)
{
	error_free(process_write(task->process, scratch->address, scratch->saved,
				 scratch->saved_size));
}

#include "src/process/inject.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "replay/base/log.h"
#include "src/process/procfs.h"

enum {
	SCAN_SIZE = 16 * 1024,
};

static const uint8_t padding[MAX_SYSCALL_STUB_SIZE];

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

/* The vDSO's section headers are the last of its image, and the rest of the page is padding. */
static uint64_t find_vdso_padding(const struct process *process, const struct region *region)
{
	uint64_t address = region->end - MAX_SYSCALL_STUB_SIZE;
	Elf64_Ehdr header;

	if (strcmp(region->path, "[vdso]") != 0 ||
	    process_read(process, region->start, &header, sizeof(header)) != sizeof(header) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64)
		return 0;

	uint64_t size = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
	return size <= address - region->start ? address : 0;
}

/* Borrowing an instruction, instead of writing one, is safe while other threads run. */
static struct bkt_error *find_syscall_insn(struct task *task)
{
	struct process *process = task->process;

	if (still_holds_syscall(process))
		return NULL;

	CLEANUP(regions_deinit) struct regions regions = { 0 };
	TRY(procfs_regions(process->maps_fd, &regions));
	process->stub_address = 0;
	for (size_t i = 0; i < regions.list.count && !process->stub_address; i++)
		process->stub_address = find_vdso_padding(process, &regions.list.items[i]);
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

static bool write_stub_bytes(const struct process *process, const uint8_t *bytes)
{
	struct bkt_error *error =
		process_write(process, process->stub_address, bytes, MAX_SYSCALL_STUB_SIZE);
	bool is_written = !error;

	error_free(error);
	return is_written;
}

/*
 * A program that outlives us would go on after a borrowed instruction with the call's registers.
 * It therefore makes the call from a stub that leads back to its own, if there is room for one.
 */
static bool place_stub(struct task *task, uint64_t mask)
{
	const struct process *process = task->process;
	uint8_t code[MAX_SYSCALL_STUB_SIZE];

	return !process->dies_with_us && process->stub_address &&
	       process_read(process, process->stub_address, code, sizeof(code)) == sizeof(code) &&
	       memcmp(code, padding, sizeof(code)) == 0 &&
	       host_write_syscall_stub(task, mask, code) && write_stub_bytes(process, code);
}

static long make_call(struct task *task, const struct syscall *call)
{
	struct user_regs_struct registers = *task_registers(task);
	bool will_restart = host_will_restart(task);
	uint64_t mask = task_signal_mask(task);
	const struct process *process = task->process;
	bool has_stub = place_stub(task, mask);
	int put_off = 0;

	/* The mask is ours only while the PC is in the stub, which would put it back. */
	host_prepare_syscall(task, has_stub ? process->stub_address : process->syscall_address,
			     call);
	error_free(task_flush_registers(task));
	task_set_signal_mask(task, UINT64_MAX);
	bool done = run_until(task, PTRACE_SYSCALL, STOP_SYSCALL_EXIT, &put_off);
	long returned = done ? host_syscall_result(task) : -(task->was_killed ? ESRCH : EPERM);

	/* The kernel restarts a call only on its way out of signal handling: go back in there. */
	if (done && will_restart) {
		task_interrupt(task);
		run_until(task, PTRACE_CONT, STOP_INTERRUPT, &put_off);
	}
	task_set_signal_mask(task, mask);
	*task_edit_registers(task) = registers;
	error_free(task_flush_registers(task));
	if (has_stub)
		write_stub_bytes(process, padding);
	if (put_off == SIGSTOP)
		syscall(SYS_tgkill, process->pid, task->tid, SIGSTOP);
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

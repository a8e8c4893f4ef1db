#include "src/process/host.h"

#include <assert.h>
#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "replay/base/util.h"
#include "src/process/process.h"

enum {
	USER_CODE_SEGMENT_32 = 0x23,
	OPCODE_PUSHF = 0x9c,
	OPCODE_POPF = 0x9d,
	OPCODE_IRET = 0xcf,
	OPCODE_INT1 = 0xf1,
	PREFIX_16_BIT = 0x66,
	PREFIX_64_BIT = 0x48,
	PREFIX_FS = 0x64,
	REX = 0x40,
	REX_MASK = 0xf0,
	OPCODE_LEA = 0x8d,
	OPCODE_LOAD = 0xb8,
	OPCODE_MOV_IMMEDIATE = 0xc7,
	REGISTER_MASK = 7,
	MODRM_ADDRESS_MASK = 0xc7,
	MODRM_RIP_RELATIVE = 0x05,
	LOWEST_ADDRESS = 0x10000,
	BREAKPOINT_VECTOR = 3,
	TRAP_FLAG = 0x100,

	DEBUG_STATUS = 6,
	DEBUG_CONTROL = 7,
	CONTROL_ENABLE_BITS = 2,
	CONTROL_CONDITION_SHIFT = 16,
	CONTROL_CONDITION_BITS = 4,
	CONDITION_WRITE = 1,
	CONDITION_ACCESS = 3,
	CONDITION_SIZE_SHIFT = 2,
};

extern const uint8_t syscall_stub[];
extern const uint32_t syscall_stub_size;

const struct host host = {
	.isa = ISA_X86_64,
	.elf_machine = EM_X86_64,
	.trap = { { 0xcc }, 1 },
	.syscall = { { 0x0f, 0x05 }, 2 },
	.red_zone = 128,
};

#define AT(name) offsetof(struct user_regs_struct, name)
static const size_t register_offsets[] = {
	AT(rax), AT(rbx), AT(rcx), AT(rdx), AT(rsi), AT(rdi), AT(rbp),     AT(rsp),     AT(r8),
	AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),     AT(rip),     AT(eflags),
	AT(cs),  AT(ss),  AT(ds),  AT(es),  AT(fs),  AT(gs),  AT(fs_base), AT(gs_base),
};

/* Unlike a register set, these keep their layout when the task runs 32-bit code. */
bool host_load_registers(struct task *task)
{
	return ptrace(PTRACE_GETREGS, task->tid, 0, &task->registers) == 0;
}

bool host_store_registers(struct task *task)
{
	return ptrace(PTRACE_SETREGS, task->tid, 0, &task->registers) == 0;
}

uint64_t host_pc(struct task *task)
{
	return task_registers(task)->rip;
}

uint64_t host_sp(struct task *task)
{
	return task_registers(task)->rsp;
}

void host_set_pc(struct task *task, uint64_t pc)
{
	task_edit_registers(task)->rip = pc;
}

enum isa host_current_isa(struct task *task)
{
	return task_registers(task)->cs == USER_CODE_SEGMENT_32 ? ISA_X86_32 : ISA_X86_64;
}

void host_get_registers(struct task *task, struct registers *ret)
{
	const char *base = (const char *)task_registers(task);

	*ret = (struct registers){ .known = ((uint64_t)1 << ARRAY_SIZE(register_offsets)) - 1 };
	for (size_t i = 0; i < ARRAY_SIZE(register_offsets); i++)
		memcpy(&ret->values[i], base + register_offsets[i], sizeof(ret->values[i]));
}

struct syscall host_next_syscall(struct task *task)
{
	const struct user_regs_struct *regs = task_registers(task);

	return (struct syscall){
		.number = (int)regs->rax,
		.args = { regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 },
	};
}

long host_syscall_result(struct task *task)
{
	return (long)task_registers(task)->rax;
}

void host_prepare_syscall(struct task *task, uint64_t address, const struct syscall *call)
{
	struct user_regs_struct *regs = task_edit_registers(task);
	unsigned long long *fields[] = { &regs->rdi, &regs->rsi, &regs->rdx,
					 &regs->r10, &regs->r8,  &regs->r9 };

	regs->rip = address;
	regs->rax = call->number;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		*fields[i] = call->args[i];
	host_cancel_restart(task);
}

size_t host_write_syscall_stub(struct task *task, uint64_t mask, uint8_t *code)
{
	struct user_regs_struct regs = *task_registers(task);

	if (host_current_isa(task) != ISA_X86_64)
		return 0;
	if (host_will_restart(task)) {
		bool has_own_restart = host_syscall_result(task) == -ERESTART_RESTARTBLOCK;

		regs.rax = has_own_restart ? SYS_restart_syscall : regs.orig_rax;
		regs.rip -= host.syscall.size;
	}

	const uint64_t words[] = { mask,     regs.rip, regs.rax, regs.rcx, regs.rdx, regs.rsi,
				   regs.rdi, regs.r8,  regs.r9,  regs.r10, regs.r11 };
	assert(syscall_stub_size <= MAX_SYSCALL_STUB_SIZE);
	memcpy(code, syscall_stub, syscall_stub_size);
	memcpy(code + syscall_stub_size - sizeof(words), words, sizeof(words));
	return syscall_stub_size;
}

long host_current_syscall(struct task *task)
{
	return (long)task_registers(task)->orig_rax;
}

bool host_will_restart(struct task *task)
{
	return host_current_syscall(task) >= 0 && syscall_asks_restart(host_syscall_result(task));
}

void host_cancel_restart(struct task *task)
{
	task_edit_registers(task)->orig_rax = -1;
}

void host_hide_interruption(struct task *task)
{
	if (host_syscall_result(task) == -EINTR &&
	    syscall_has(host_current_syscall(task), SYSCALL_FAILS_AFTER_STOP))
		task_edit_registers(task)->rax = -ERESTARTNOHAND;
}

bool host_trap_address(struct task *task, const siginfo_t *info, uint64_t *ret)
{
	*ret = host_pc(task) - host.trap.size;
	return info->si_signo == SIGTRAP && info->si_code == SI_KERNEL;
}

bool host_is_own_trap(const uint8_t *code_at_address)
{
	/* The long form, `int $3`, ends in its operand. */
	return *code_at_address == host.trap.bytes[0] || *code_at_address == BREAKPOINT_VECTOR;
}

bool host_steps_itself(struct task *task)
{
	return task_registers(task)->eflags & TRAP_FLAG;
}

bool host_is_step_trap(const siginfo_t *info)
{
	return info->si_signo == SIGTRAP &&
	       (info->si_code == TRAP_TRACE || info->si_code == TRAP_BRKPT);
}

bool host_mimics_step(const uint8_t *code)
{
	return *code == OPCODE_INT1;
}

static void clear_pushed_trap_flag(struct task *task)
{
	uint16_t flags;

	if (process_read(task->process, host_sp(task), &flags, sizeof(flags)) != sizeof(flags))
		return;
	flags &= ~TRAP_FLAG;
	error_free(process_write(task->process, host_sp(task), &flags, sizeof(flags)));
}

void host_hide_step(struct task *task, const uint8_t *code, size_t size)
{
	bool has_size_prefix = size == 2 && (code[0] == PREFIX_16_BIT || code[0] == PREFIX_64_BIT);
	uint8_t opcode = size == 1 || has_size_prefix ? code[size - 1] : 0;

	if (opcode == OPCODE_PUSHF && !host_steps_itself(task))
		clear_pushed_trap_flag(task);
	/* Without this stop, the kernel would take the next step's trap flag for the program's. */
	if (opcode == OPCODE_POPF || opcode == OPCODE_IRET)
		task_stop_again(task);
}

/* Before a popf, the kernel counts the flag that it sets for a step as the program's own. */
void host_cancel_step(struct task *task)
{
	if (host_steps_itself(task))
		task_edit_registers(task)->eflags &= ~TRAP_FLAG;
}

uint64_t host_address_loaded(uint64_t pc, const uint8_t *code, size_t size)
{
	int32_t constant;
	size_t at = 0;

	if (size <= sizeof(constant))
		return 0;
	memcpy(&constant, code + size - sizeof(constant), sizeof(constant));
	at += code[at] == PREFIX_FS;
	at += (code[at] & REX_MASK) == REX;

	bool is_last = size - at == 1 + sizeof(constant);
	if (code[at] == OPCODE_LEA && (code[at + 1] & MODRM_ADDRESS_MASK) == MODRM_RIP_RELATIVE)
		return pc + size + constant;
	if (code[at] == OPCODE_MOV_IMMEDIATE ||
	    (is_last && (code[at] & ~REGISTER_MASK) == OPCODE_LOAD))
		return constant >= LOWEST_ADDRESS ? constant : 0;
	return 0;
}

enum exclusive_role host_exclusive_role(const uint8_t *code)
{
	return EXCLUSIVE_NONE;
}

bool host_set_stops(struct task *task, const uint64_t *addresses, size_t count)
{
	return false;
}

bool host_stops_before_access(const siginfo_t *info)
{
	return false;
}

static size_t debug_register_offset(unsigned index)
{
	return offsetof(struct user, u_debugreg) + index * sizeof(uint64_t);
}

static uint64_t get_debug_register(struct task *task, unsigned index)
{
	errno = 0;
	long value = ptrace(PTRACE_PEEKUSER, task->tid, debug_register_offset(index), 0);
	return errno ? 0 : value;
}

static struct bkt_error *set_debug_register(struct task *task, unsigned index, uint64_t value)
{
	if (task && ptrace(PTRACE_POKEUSER, task->tid, debug_register_offset(index), value) < 0)
		return error_system(errno, "cannot set a hardware watchpoint");
	return NULL;
}

/* The largest aligned piece that one debug register can watch. */
static uint64_t piece_size(uint64_t address, uint64_t remaining)
{
	uint64_t size = sizeof(uint64_t);

	while (size > remaining || address % size)
		size /= 2;
	return size;
}

static uint64_t control_bits(unsigned index, enum watch_kind kind, uint64_t size)
{
	static const uint8_t size_codes[] = { [1] = 0, [2] = 1, [4] = 3, [8] = 2 };
	uint64_t condition = kind == WATCH_WRITE ? CONDITION_WRITE : CONDITION_ACCESS;

	condition |= size_codes[size] << CONDITION_SIZE_SHIFT;
	return (uint64_t)1 << (index * CONTROL_ENABLE_BITS) |
	       condition << (CONTROL_CONDITION_SHIFT + index * CONTROL_CONDITION_BITS);
}

struct bkt_error *host_set_watchpoints(struct task *task, const struct watchpoint *watches,
				       size_t count)
{
	uint64_t control = 0;
	unsigned used = 0;

	TRY(set_debug_register(task, DEBUG_CONTROL, 0));
	for (size_t i = 0; i < count; i++) {
		for (uint64_t done = 0; done < watches[i].size; used++) {
			uint64_t address = watches[i].address + done;
			uint64_t size = piece_size(address, watches[i].size - done);

			if (used == MAX_WATCHPOINTS)
				return error_new(BKT_ERROR_UNSUPPORTED,
						 "the processor can watch only %d aligned words",
						 MAX_WATCHPOINTS);
			TRY(set_debug_register(task, used, address));
			control |= control_bits(used, watches[i].kind, size);
			done += size;
		}
	}
	return set_debug_register(task, DEBUG_CONTROL, control);
}

uint64_t host_save_watchpoint_hit(struct task *task)
{
	bool was_hit = task->stop == STOP_SIGNAL && task->siginfo.si_signo == SIGTRAP &&
		       task->siginfo.si_code == TRAP_HWBKPT;

	return was_hit ? get_debug_register(task, DEBUG_STATUS) : 0;
}

void host_restore_watchpoint_hit(struct task *task, uint64_t saved)
{
	if (saved)
		error_free(set_debug_register(task, DEBUG_STATUS, saved));
}

bool host_watchpoint_hit(struct task *task, const siginfo_t *info, uint64_t *ret)
{
	if (info->si_signo != SIGTRAP ||
	    (info->si_code != TRAP_HWBKPT && info->si_code != TRAP_TRACE))
		return false;

	uint64_t status = get_debug_register(task, DEBUG_STATUS);
	for (unsigned index = 0; index < MAX_WATCHPOINTS; index++) {
		if (status >> index & 1) {
			*ret = get_debug_register(task, index);
			error_free(set_debug_register(task, DEBUG_STATUS, 0));
			return true;
		}
	}
	return false;
}

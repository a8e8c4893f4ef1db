#include "src/process/host.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "replay/base/util.h"
#include "src/process/process.h"

enum {
	INSN_SIZE = 4,
	GENERAL_REGISTERS = 31,
	REGISTER_COUNT = GENERAL_REGISTERS + 3,
	SYSCALL_NUMBER_REGISTER = 8,
	NO_SYSCALL = -1,
	PSTATE_STEPPING = 1 << 21,

	MAX_DEBUG_SLOTS = 16,
	DEBUG_SLOT_COUNT_MASK = 0xff,
	CONTROL_ENABLE_FOR_USER = 5,
	CONTROL_STORE = 2 << 3,
	CONTROL_ACCESS = 3 << 3,
	CONTROL_BYTES_SHIFT = 5,
	WATCHED_WORD_SIZE = 8,
};

/* The kernel's user_hwdebug_state, whose header clashes with the C library's. */
struct debug_registers {
	uint32_t info;
	uint32_t padding;
	struct debug_slot {
		uint64_t address;
		uint32_t control;
		uint32_t padding;
	} slots[MAX_DEBUG_SLOTS];
};

struct encoding {
	uint32_t mask;
	uint32_t value;
};

static const struct encoding breakpoint = { 0xffe0001f, 0xd4200000 };
static const struct encoding load_exclusive = { 0x3fe00000, 0x08400000 };
static const struct encoding load_exclusive_pair = { 0xbfe00000, 0x88600000 };
static const struct encoding store_exclusive = { 0x3fe00000, 0x08000000 };
static const struct encoding store_exclusive_pair = { 0xbfe00000, 0x88200000 };

const struct host host = {
	.isa = ISA_A64,
	.elf_machine = EM_AARCH64,
	.trap = { { 0x00, 0x00, 0x20, 0xd4 }, INSN_SIZE },
	.syscall = { { 0x01, 0x00, 0x00, 0xd4 }, INSN_SIZE },
	/* At a system-call stop, x7 says whether it is the entry or the exit. */
	.syscall_stop_hides_register = true,
};

static bool matches(const uint8_t *code, struct encoding encoding)
{
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	return (word & encoding.mask) == encoding.value;
}

static bool transfer(struct task *task, int request, unsigned note_type, void *data, size_t size)
{
	struct iovec set = { data, size };

	return ptrace(request, task->tid, (uintptr_t)note_type, &set) == 0;
}

bool host_load_registers(struct task *task)
{
	return transfer(task, PTRACE_GETREGSET, NT_PRSTATUS, &task->registers,
			sizeof(task->registers));
}

bool host_store_registers(struct task *task)
{
	return transfer(task, PTRACE_SETREGSET, NT_PRSTATUS, &task->registers,
			sizeof(task->registers));
}

uint64_t host_pc(struct task *task)
{
	return task_registers(task)->pc;
}

uint64_t host_sp(struct task *task)
{
	return task_registers(task)->sp;
}

void host_set_pc(struct task *task, uint64_t pc)
{
	task_edit_registers(task)->pc = pc;
}

enum isa host_current_isa(struct task *task)
{
	return ISA_A64;
}

/* We number the registers as the kernel does. */
void host_get_registers(struct task *task, struct registers *ret)
{
	struct user_regs_struct regs = *task_registers(task);

	regs.pstate &= ~(uint64_t)PSTATE_STEPPING;
	*ret = (struct registers){ .known = ((uint64_t)1 << REGISTER_COUNT) - 1 };
	memcpy(ret->values, &regs, sizeof(regs));
}

struct syscall host_next_syscall(struct task *task)
{
	const struct user_regs_struct *regs = task_registers(task);
	struct syscall call = { .number = (int)regs->regs[SYSCALL_NUMBER_REGISTER] };

	memcpy(call.args, regs->regs, sizeof(call.args));
	return call;
}

size_t host_write_syscall_stub(struct task *task, uint64_t mask, uint8_t *code)
{
	return 0;
}

long host_current_syscall(struct task *task)
{
	int number = NO_SYSCALL;

	transfer(task, PTRACE_GETREGSET, NT_ARM_SYSTEM_CALL, &number, sizeof(number));
	return number;
}

long host_syscall_result(struct task *task)
{
	return (long)task_registers(task)->regs[0];
}

void host_prepare_syscall(struct task *task, uint64_t address, const struct syscall *call)
{
	struct user_regs_struct *regs = task_edit_registers(task);

	regs->pc = address;
	regs->regs[SYSCALL_NUMBER_REGISTER] = call->number;
	memcpy(regs->regs, call->args, sizeof(call->args));
}

/*
 * The kernel winds the PC back before it stops for a signal, and from then on the registers show
 * nothing of the call. So the restart is noted at the call's exit.
 */
bool host_will_restart(struct task *task)
{
	if (task->stop != STOP_SYSCALL_EXIT)
		return task->restart_address && task->restart_address == host_pc(task);

	bool restarts =
		syscall_asks_restart(host_syscall_result(task)) && host_current_syscall(task) >= 0;
	task->restart_address = restarts ? host_pc(task) - INSN_SIZE : 0;
	return restarts;
}

/* The kernel gives the restart up by itself when it finds the PC moved. */
void host_cancel_restart(struct task *task)
{
	task->restart_address = 0;
}

/* Works only at the call's exit: at any later stop, its first argument is gone. */
void host_hide_interruption(struct task *task)
{
	if (task->stop == STOP_SYSCALL_EXIT && host_syscall_result(task) == -EINTR &&
	    syscall_has(host_current_syscall(task), SYSCALL_FAILS_AFTER_STOP))
		task_edit_registers(task)->regs[0] = -ERESTARTNOHAND;
}

bool host_trap_address(struct task *task, const siginfo_t *info, uint64_t *ret)
{
	*ret = host_pc(task);
	return info->si_signo == SIGTRAP && info->si_code == TRAP_BRKPT;
}

bool host_is_own_trap(const uint8_t *code_at_address)
{
	return matches(code_at_address, breakpoint);
}

bool host_is_step_trap(const siginfo_t *info)
{
	return info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE;
}

void host_cancel_step(struct task *task)
{
}

bool host_mimics_step(const uint8_t *code)
{
	return false;
}

bool host_steps_itself(struct task *task)
{
	return false;
}

void host_hide_step(struct task *task, const uint8_t *code, size_t size)
{
}

/* An address takes two instructions to load, so we learn of no restartable sequence. */
uint64_t host_address_loaded(uint64_t pc, const uint8_t *code, size_t size)
{
	return 0;
}

enum exclusive_role host_exclusive_role(const uint8_t *code)
{
	if (matches(code, load_exclusive) || matches(code, load_exclusive_pair))
		return EXCLUSIVE_LOAD;
	if (matches(code, store_exclusive) || matches(code, store_exclusive_pair))
		return EXCLUSIVE_STORE;
	return EXCLUSIVE_NONE;
}

static size_t slot_count(const struct debug_registers *registers)
{
	return MIN(registers->info & DEBUG_SLOT_COUNT_MASK, MAX_DEBUG_SLOTS);
}

static bool get_slots(struct task *task, unsigned note_type, struct debug_registers *ret)
{
	*ret = (struct debug_registers){ 0 };
	return transfer(task, PTRACE_GETREGSET, note_type, ret, sizeof(*ret));
}

/* Fills the first COUNT slots and turns off the rest. False with errno set. */
static bool set_slots(struct task *task, unsigned note_type, const struct debug_slot *slots,
		      size_t count)
{
	struct debug_registers registers;

	if (!get_slots(task, note_type, &registers))
		return false;
	if (count > slot_count(&registers)) {
		errno = ENOSPC;
		return false;
	}

	/* A slot is checked when its address is written, against the size that it had before. */
	size_t size = offsetof(struct debug_registers, slots[slot_count(&registers)]);
	memset(registers.slots, 0, sizeof(registers.slots));
	if (!transfer(task, PTRACE_SETREGSET, note_type, &registers, size))
		return false;
	if (!count)
		return true;
	memcpy(registers.slots, slots, count * sizeof(*slots));
	return transfer(task, PTRACE_SETREGSET, note_type, &registers, size);
}

static uint32_t byte_selection(uint64_t offset, uint64_t size)
{
	return ((1U << size) - 1) << offset << CONTROL_BYTES_SHIFT;
}

bool host_set_stops(struct task *task, const uint64_t *addresses, size_t count)
{
	struct debug_slot slots[MAX_DEBUG_SLOTS];

	if (count > ARRAY_SIZE(slots))
		return false;
	for (size_t i = 0; i < count; i++)
		slots[i] = (struct debug_slot){ addresses[i], byte_selection(0, INSN_SIZE) |
								      CONTROL_ENABLE_FOR_USER };
	return set_slots(task, NT_ARM_HW_BREAK, slots, count);
}

static struct bkt_error *slots_for(const struct watchpoint *watches, size_t count,
				   struct debug_slot *slots, size_t *used)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t kind = watches[i].kind == WATCH_WRITE ? CONTROL_STORE : CONTROL_ACCESS;

		for (uint64_t done = 0; done < watches[i].size;) {
			uint64_t offset = (watches[i].address + done) % WATCHED_WORD_SIZE;
			uint64_t size = MIN(watches[i].size - done, WATCHED_WORD_SIZE - offset);

			if (*used == MAX_WATCHPOINTS)
				return error_new(BKT_ERROR_UNSUPPORTED,
						 "the processor can watch only %d aligned words",
						 MAX_WATCHPOINTS);
			slots[(*used)++] = (struct debug_slot){
				.address = watches[i].address + done - offset,
				.control = byte_selection(offset, size) | kind |
					   CONTROL_ENABLE_FOR_USER,
			};
			done += size;
		}
	}
	return NULL;
}

struct bkt_error *host_set_watchpoints(struct task *task, const struct watchpoint *watches,
				       size_t count)
{
	struct debug_slot slots[MAX_WATCHPOINTS];
	size_t used = 0;

	TRY(slots_for(watches, count, slots, &used));
	if (task && !set_slots(task, NT_ARM_HW_WATCH, slots, used))
		return error_system(errno, "cannot set a hardware watchpoint");
	return NULL;
}

static bool is_debug_trap(const siginfo_t *info)
{
	return info->si_signo == SIGTRAP && info->si_code == TRAP_HWBKPT;
}

bool host_stops_before_access(const siginfo_t *info)
{
	return is_debug_trap(info);
}

/* The signal's details say it all. */
uint64_t host_save_watchpoint_hit(struct task *task)
{
	return 0;
}

void host_restore_watchpoint_hit(struct task *task, uint64_t saved)
{
}

/* A wide access is reported with its own lowest address, which may lie below the watched one. */
bool host_watchpoint_hit(struct task *task, const siginfo_t *info, uint64_t *ret)
{
	struct debug_registers registers;
	uint64_t access = (uintptr_t)info->si_addr;
	uint64_t nearest = UINT64_MAX;

	if (!is_debug_trap(info) || !get_slots(task, NT_ARM_HW_WATCH, &registers))
		return false;
	*ret = access;
	for (size_t i = 0; i < slot_count(&registers); i++) {
		const struct debug_slot *slot = &registers.slots[i];
		uint64_t end = align_down(slot->address, WATCHED_WORD_SIZE) + WATCHED_WORD_SIZE;

		if (slot->address && end > access && slot->address < nearest)
			nearest = slot->address;
	}
	if (nearest != UINT64_MAX)
		*ret = MAX(access, nearest);
	return true;
}

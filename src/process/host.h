/* What differs between the architectures that we run on. One file implements it for each. */
#ifndef BACKTRAIL_PROCESS_HOST_H
#define BACKTRAIL_PROCESS_HOST_H

#include <signal.h>
#include <sys/user.h>

#include "replay/base/error.h"
#include "replay/image/isa/arch.h"
#include "src/process/watchpoint.h"
#include "src/syscall/syscall.h"

struct task;

enum {
	MAX_HOST_INSN_SIZE = 4,
	MAX_SYSCALL_STUB_SIZE = 256,
	MAX_WATCHPOINTS = 4,
};

struct host_insn {
	uint8_t bytes[MAX_HOST_INSN_SIZE];
	uint8_t size;
};

struct host {
	enum isa isa;
	uint16_t elf_machine;
	struct host_insn trap;
	struct host_insn syscall;
	unsigned red_zone; /* Bytes below the stack pointer that the program may be using. */
	bool syscall_stop_hides_register;
};

enum exclusive_role {
	EXCLUSIVE_NONE,
	EXCLUSIVE_LOAD,
	EXCLUSIVE_STORE,
};

extern const struct host host;

/* All of these take a stopped task. */

/* Copy the registers between the kernel and TASK. False with errno set. */
bool host_load_registers(struct task *task);
bool host_store_registers(struct task *task);

uint64_t host_pc(struct task *task);
uint64_t host_sp(struct task *task);
void host_set_pc(struct task *task, uint64_t pc);

/* The instruction set that TASK is executing, which a far jump can change. */
enum isa host_current_isa(struct task *task);

void host_get_registers(struct task *task, struct registers *ret);

/* The call that a system-call instruction at the PC would make. */
struct syscall host_next_syscall(struct task *task);

/* The number of the call that TASK is inside, or a negative one. */
long host_current_syscall(struct task *task);
long host_syscall_result(struct task *task);

/* Makes TASK execute CALL next, through the system-call instruction at ADDRESS. */
void host_prepare_syscall(struct task *task, uint64_t address, const struct syscall *call);

/*
 * Writes code that makes a system call, sets the signal mask to MASK, and goes on from where TASK
 * is now. Returns its size, or 0 if the host has no such code.
 */
size_t host_write_syscall_stub(struct task *task, uint64_t mask, uint8_t *code);

/* Whether the kernel is to wind the PC back and repeat an interrupted call. */
bool host_will_restart(struct task *task);
void host_cancel_restart(struct task *task);

/* A few calls fail with EINTR after any stop. Makes them fail only if a handler runs. */
void host_hide_interruption(struct task *task);

/* If INFO says that a trap instruction ran, gives its address. */
bool host_trap_address(struct task *task, const siginfo_t *info, uint64_t *ret);

/* Whether the program's own code has a trap instruction at the address of a trap. */
bool host_is_own_trap(const uint8_t *code_at_address);

bool host_is_step_trap(const siginfo_t *info);

/* Whether the program has asked the processor for a trap after each instruction. */
bool host_steps_itself(struct task *task);

/* Whether the instruction in CODE raises a trap that looks like that of a step. */
bool host_mimics_step(const uint8_t *code);

/* After single-stepping the instruction in CODE: hides the traces of our stepping. */
void host_hide_step(struct task *task, const uint8_t *code, size_t size);

/* After a step that ran nothing, in a task that does not step itself. */
void host_cancel_step(struct task *task);

/* The constant address that the instruction in CODE puts in a register or in memory, or 0. */
uint64_t host_address_loaded(uint64_t pc, const uint8_t *code, size_t size);

/* The role of the instruction in CODE in a load-linked, store-conditional sequence. */
enum exclusive_role host_exclusive_role(const uint8_t *code);

/* Replaces TASK's hardware breakpoints, for the ends of such a sequence. False if it cannot. */
bool host_set_stops(struct task *task, const uint64_t *addresses, size_t count);

/* Whether INFO is of a watchpoint whose instruction has yet to run. */
bool host_stops_before_access(const siginfo_t *info);

/* Fails if the processor cannot watch all of WATCHES at once. TASK may be NULL, just to check. */
MUST_CHECK struct bkt_error *host_set_watchpoints(struct task *task,
						  const struct watchpoint *watches, size_t count);

/* If the SIGTRAP in INFO came from a watchpoint, gives an address in it. */
bool host_watchpoint_hit(struct task *task, const siginfo_t *info, uint64_t *ret);

/* A step makes the processor forget which watchpoint stopped the task. These carry that over. */
uint64_t host_save_watchpoint_hit(struct task *task);
void host_restore_watchpoint_hit(struct task *task, uint64_t saved);

#endif

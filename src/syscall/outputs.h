/*
 * What a system call writes to the program's memory. This code also runs inside the traced process,
 * so it uses no library, no writable global and no table of pointers, and little stack.
 */
#ifndef BACKTRAIL_SYSCALL_OUTPUTS_H
#define BACKTRAIL_SYSCALL_OUTPUTS_H

#include "src/syscall/syscall.h"

enum {
	MAX_SYSCALL_OUTPUTS = 6
};

/* The program's memory and the scratch memory, which is in the program too. */
struct program_memory;

/* Whoever uses this file supplies these four. The first three return false at a bad address. */
bool program_read(struct program_memory *memory, uint64_t address, void *buffer, size_t size);
bool program_write(struct program_memory *memory, uint64_t address, const void *bytes, size_t size);
bool program_copy(struct program_memory *memory, uint64_t to, uint64_t from, size_t size);

/* The call may have written this range, which holds its final bytes by now. */
void program_note_written(struct program_memory *memory, uint64_t address, size_t size);

enum syscall_handling {
	/* It waits for no other thread, so it keeps the turn and writes in place. */
	HANDLING_QUICK,
	/* It may wait. Given scratch memory, it writes only there, so other threads can run. */
	HANDLING_BLOCKING,
	/* It may wait, but must write in place: its outputs are too large, bad, or futex words. */
	HANDLING_IN_PLACE,
	/* The table does not say what it writes. */
	HANDLING_UNKNOWN,
};

struct planned_output {
	uint64_t address; /* The program's. */
	uint64_t scratch; /* Where the kernel writes instead, or 0. */
	uint64_t size;    /* As far as it is known before the call. */
};

/* It holds no pointers. It lies in the program's memory, so no index in it can be trusted. */
struct syscall_plan {
	struct syscall call;                     /* As the program made it. */
	uint64_t kernel_args[SYSCALL_ARGUMENTS]; /* As the kernel is to get them. */
	struct planned_output outputs[MAX_SYSCALL_OUTPUTS];
};

/*
 * Fills in PLAN from its CALL, and changes nothing but PLAN and SCRATCH. With an empty SCRATCH no
 * argument is replaced, and HANDLING_IN_PLACE is never the result of a buffer's size. The same call
 * gets the same addresses each time, as a restart needs: before restart_syscall(), prepare the
 * interrupted call again.
 */
enum syscall_handling syscall_prepare(struct syscall_plan *plan, struct program_memory *memory,
				      struct extent scratch);

/*
 * Copies what the kernel wrote from scratch memory to where it belongs, and notes each range. It
 * may be cut short and repeated. RESULT may ask for a restart. Returns the result that the program
 * gets: -EFAULT if its buffer was bad.
 */
long syscall_finish(const struct syscall_plan *plan, struct program_memory *memory, long result);

/* The buffer that a call such as write() has sent out, or an empty extent. */
struct extent syscall_sent(const struct syscall *call, long result);

#endif

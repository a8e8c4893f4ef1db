/* The tracer sets the ring's limit at each entry, so ptrace is wrapped to lower it after that. */
#include "tests/differential/full_ring.h"

#include <sys/ptrace.h>
#include <unistd.h>

#include "src/translate/x86/runtime.h"
#include "tests/differential/native_run.h"

long __real_ptrace(int request, pid_t tid, void *address, void *data);
long __wrap_ptrace(int request, pid_t tid, void *address, void *data);

static int memory = -1;
static bool has_worked;

void full_ring_start(int memory_fd)
{
	memory = memory_fd;
}

bool full_ring_has_worked(void)
{
	return has_worked;
}

static void write_word(uint64_t address, uint64_t value)
{
	require(pwrite(memory, &value, sizeof(value), address) == sizeof(value), "lower the limit");
}

long __wrap_ptrace(int request, pid_t tid, void *address, void *data)
{
	struct user_regs_struct regs;

	/* Only in the cache does a program of ours have a GS base. */
	if (memory >= 0 && request == PTRACE_CONT &&
	    __real_ptrace(PTRACE_GETREGS, tid, NULL, &regs) == 0 && regs.gs_base) {
		write_word(regs.gs_base + LOCAL_LIMIT, regs.gs_base);
		write_word(regs.gs_base + LOCAL_NEGATED_LIMIT, -regs.gs_base);
		has_worked = true;
	}
	return __real_ptrace(request, tid, address, data);
}

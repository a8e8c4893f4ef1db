/* What the simulation needs to know of the real processor. */
#ifndef BACKTRAIL_SIMULATION_PROCESSOR_H
#define BACKTRAIL_SIMULATION_PROCESSOR_H

#include <sys/user.h>

#include "testsuite/simulation/machine.h"

enum {
	SIM_CODE_SIZE = 16
};

uint64_t sim_pc(const struct user_regs_struct *registers);
long sim_syscall_result(const struct user_regs_struct *registers);
struct sim_insn sim_classify(uint64_t address, const uint8_t code[SIM_CODE_SIZE]);

/* Whether the step that TID has just made also hit a watchpoint. */
bool sim_hit_watchpoint(pid_t tid);

#endif

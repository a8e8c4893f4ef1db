/* What a program is told about the processor, where it is to use no more than a level of the psABI.
 */
#ifndef BACKTRAIL_SOURCE_FULL_CPU_LEVEL_H
#define BACKTRAIL_SOURCE_FULL_CPU_LEVEL_H

#include "src/process/process.h"
#include "src/source/settings.h"
#include "src/translate/x86/decode.h"

/* The instructions that show the processor's features. */
enum feature_query {
	QUERY_NONE,
	QUERY_CPUID,
	QUERY_XGETBV,
	QUERY_XSAVE, /* What it stores says which registers there are. */
};

struct masked_step {
	enum feature_query query;
	struct user_regs_struct before;
};

/* Around a single step of INSN, which has not run if the PC is still the same. */
void cpu_level_before_step(enum cpu_level level, struct task *task, const struct guest_insn *insn,
			   struct masked_step *ret);
void cpu_level_after_step(enum cpu_level level, struct task *task, const struct masked_step *step);

/* It does nothing unless TASK is at a new program's first instruction. */
MUST_CHECK struct bkt_error *cpu_level_edit_auxv(struct task *task);

#endif

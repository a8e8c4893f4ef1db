/* What we know about each architecture, whichever one we run on. */
#ifndef BACKTRAIL_IMAGE_ISA_ARCH_H
#define BACKTRAIL_IMAGE_ISA_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These values are saved in .trail files. */
enum isa {
	ISA_X86_64,
	ISA_X86_32,
	ISA_A64,
	ISA_A32,
	ISA_T32,
};

enum {
	MAX_INSN_SIZE = 15,
	MAX_REGISTERS = 40,
};

/*
 * General registers, in the order of GDB's `info registers`.
 *   x86-64:  rax rbx rcx rdx rsi rdi rbp rsp r8-r15 rip eflags cs ss ds es fs gs fs_base gs_base
 *   AArch64: x0-x30 sp pc cpsr
 */
struct registers {
	uint64_t values[MAX_REGISTERS];
	uint64_t known; /* A bit for each value. */
};

struct arch {
	const char *name;
	const char *const *register_names;
	unsigned register_count;
	unsigned pc_register;
	unsigned sp_register;
	unsigned pointer_size;
};

const struct arch *arch_of(enum isa isa);

static inline bool isa_is_x86(enum isa isa)
{
	return isa == ISA_X86_64 || isa == ISA_X86_32;
}

#endif

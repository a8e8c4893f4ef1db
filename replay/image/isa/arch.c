#include "replay/image/isa/arch.h"

#include "replay/base/util.h"

static const char *const x86_64_registers[] = {
	"rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp",     "rsp",     "r8",
	"r9",  "r10", "r11", "r12", "r13", "r14", "r15",     "rip",     "eflags",
	"cs",  "ss",  "ds",  "es",  "fs",  "gs",  "fs_base", "gs_base",
};

static const char *const x86_32_registers[] = {
	"eax", "ecx",    "edx", "ebx", "esp", "ebp", "esi", "edi",
	"eip", "eflags", "cs",  "ss",  "ds",  "es",  "fs",  "gs",
};

static const char *const aarch64_registers[] = {
	"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",   "x10", "x11",
	"x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",  "x22", "x23",
	"x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",  "cpsr",
};

static const char *const arm_registers[] = {
	"r0", "r1",  "r2",  "r3",  "r4", "r5", "r6", "r7",   "r8",
	"r9", "r10", "r11", "r12", "sp", "lr", "pc", "cpsr",
};

static const struct arch x86_64 = {
	.name = "x86-64",
	.register_names = x86_64_registers,
	.register_count = ARRAY_SIZE(x86_64_registers),
	.pc_register = 16,
	.sp_register = 7,
	.pointer_size = 8,
};

static const struct arch x86_32 = {
	.name = "i386",
	.register_names = x86_32_registers,
	.register_count = ARRAY_SIZE(x86_32_registers),
	.pc_register = 8,
	.sp_register = 4,
	.pointer_size = 4,
};

static const struct arch aarch64 = {
	.name = "aarch64",
	.register_names = aarch64_registers,
	.register_count = ARRAY_SIZE(aarch64_registers),
	.pc_register = 32,
	.sp_register = 31,
	.pointer_size = 8,
};

static const struct arch arm = {
	.name = "arm",
	.register_names = arm_registers,
	.register_count = ARRAY_SIZE(arm_registers),
	.pc_register = 15,
	.sp_register = 13,
	.pointer_size = 4,
};

const struct arch *arch_of(enum isa isa)
{
	static const struct arch *const arches[] = {
		[ISA_X86_64] = &x86_64, [ISA_X86_32] = &x86_32, [ISA_A64] = &aarch64,
		[ISA_A32] = &arm,       [ISA_T32] = &arm,
	};

	return arches[isa];
}

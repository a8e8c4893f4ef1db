/*
 * Each mask lists what may be seen, so a feature that is newer than this file is hidden too.
 *
 * The size of an XSAVE area is left as it is. The dynamic loader keeps it, and a child that is not
 * followed, or a program that we have left, saves all of this processor's registers in that much.
 */
#include "src/source/full/cpu_level.h"

#include <cpuid.h>
#include <elf.h>
#include <sys/syscall.h>

#include "src/process/host.h"

#define ALL UINT32_MAX
#define ANY_SUBLEAF UINT32_MAX

/* These tell of the system, and not of instructions that a program can run. */
#define X2APIC (1U << 21)
#define HYPERVISOR (1U << 31)
#define CMP_LEGACY (1U << 1)
#define TOPOLOGY_EXTENSIONS (1U << 22)

#define SYSTEM_ECX (X2APIC | HYPERVISOR)
#define V2_ECX                                                                                     \
	(SYSTEM_ECX | bit_SSE3 | bit_SSSE3 | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT)
#define V3_ECX (V2_ECX | bit_FMA | bit_MOVBE | bit_XSAVE | bit_OSXSAVE | bit_AVX | bit_F16C)
#define V2_EXTENDED_ECX (bit_LAHF_LM | CMP_LEGACY | TOPOLOGY_EXTENSIONS)
#define EXTENDED_EDX (~(uint32_t)(bit_MMXEXT | bit_3DNOWP | bit_3DNOW))

enum {
	OPCODE_CPUID = 0xa2,

	/* Of XCR0: x87 and SSE, and then AVX. */
	V2_COMPONENTS = 0x3,
	V3_COMPONENTS = 0x7,
};

struct cpuid_result {
	uint32_t eax, ebx, ecx, edx;
};

/* The first row that matches counts. Other leaves are about names, caches and topology. */
static const struct leaf_mask {
	uint32_t leaf;
	uint32_t subleaf;
	struct cpuid_result v2;
	struct cpuid_result v3;
} masks[] = {
	{ 0x1, ANY_SUBLEAF, { ALL, ALL, V2_ECX, ALL }, { ALL, ALL, V3_ECX, ALL } },
	{ 0x7, 0, { 0 }, { .ebx = bit_BMI | bit_AVX2 | bit_BMI2 } },
	{ 0x7, ANY_SUBLEAF },
	{ 0xd, 0, { 0 }, { V3_COMPONENTS, ALL, ALL } },
	{ 0xd, 2, { 0 }, { ALL, ALL, ALL } }, /* Where AVX's registers are saved. */
	{ 0xd, ANY_SUBLEAF },
	{ 0x12, ANY_SUBLEAF }, /* SGX. */
	{ 0x14, ANY_SUBLEAF }, /* ptwrite. */
	{ 0x19, ANY_SUBLEAF }, /* Key Locker. */
	{ 0x1d, ANY_SUBLEAF }, /* AMX, as is the next. */
	{ 0x1e, ANY_SUBLEAF },
	{ 0x24, ANY_SUBLEAF }, /* AVX10. */
	{ 0x29, ANY_SUBLEAF }, /* APX. */
	{ 0x80000001,
	  ANY_SUBLEAF,
	  { ALL, ALL, V2_EXTENDED_ECX, EXTENDED_EDX },
	  { ALL, ALL, V2_EXTENDED_ECX | bit_LZCNT, EXTENDED_EDX } },
	{ 0x80000008, ANY_SUBLEAF, { ALL, 0, ALL }, { ALL, 0, ALL } }, /* clzero and its kin. */
	{ 0x80000021, ANY_SUBLEAF },                                   /* AMD's newest. */
	{ 0xc0000001, ANY_SUBLEAF },                                   /* PadLock. */
};

static enum feature_query feature_query_of(const struct guest_insn *insn)
{
	if (insn->reads_features)
		return insn->opcode == OPCODE_CPUID ? QUERY_CPUID : QUERY_XGETBV;
	return insn->saves_components ? QUERY_XSAVE : QUERY_NONE;
}

static void mask_components(enum cpu_level level, struct user_regs_struct *regs)
{
	regs->rax &= level == CPU_LEVEL_V2 ? V2_COMPONENTS : V3_COMPONENTS;
	regs->rdx = 0;
}

static void mask_cpuid(enum cpu_level level, uint32_t leaf, uint32_t subleaf,
		       struct user_regs_struct *regs)
{
	for (const struct leaf_mask *each = masks; each < masks + ARRAY_SIZE(masks); each++) {
		const struct cpuid_result *mask = level == CPU_LEVEL_V2 ? &each->v2 : &each->v3;

		if (each->leaf != leaf ||
		    (each->subleaf != subleaf && each->subleaf != ANY_SUBLEAF))
			continue;
		regs->rax &= mask->eax;
		regs->rbx &= mask->ebx;
		regs->rcx &= mask->ecx;
		regs->rdx &= mask->edx;
		return;
	}
}

void cpu_level_before_step(enum cpu_level level, struct task *task, const struct guest_insn *insn,
			   struct masked_step *ret)
{
	ret->query = level ? feature_query_of(insn) : QUERY_NONE;
	if (ret->query)
		ret->before = *task_registers(task);
	/* A lesser processor faults on an area that names registers which it lacks. */
	if (ret->query == QUERY_XSAVE)
		mask_components(level, task_edit_registers(task));
}

void cpu_level_after_step(enum cpu_level level, struct task *task, const struct masked_step *step)
{
	if (!step->query)
		return;

	struct user_regs_struct *regs = task_edit_registers(task);
	bool has_run = regs->rip != step->before.rip;

	if (step->query == QUERY_XSAVE) {
		regs->rax = step->before.rax;
		regs->rdx = step->before.rdx;
	} else if (has_run && step->query == QUERY_XGETBV) {
		mask_components(level, regs);
	} else if (has_run) {
		mask_cpuid(level, step->before.rax, step->before.rcx, regs);
	}
}

static struct bkt_error *next_word(struct task *task, uint64_t *address, uint64_t *ret)
{
	if (process_read(task->process, *address, ret, sizeof(*ret)) != sizeof(*ret))
		return error_new(BKT_ERROR_BAD_DATA, "cannot read the program's auxiliary vector");
	*address += sizeof(*ret);
	return NULL;
}

/* AT_HWCAP has only what every x86-64 processor has. AT_HWCAP2 has nothing that a level does. */
struct bkt_error *cpu_level_edit_auxv(struct task *task)
{
	const uint64_t none = 0;
	uint64_t address = task_registers(task)->rsp;
	uint64_t word;

	if (host_current_isa(task) != ISA_X86_64 || host_current_syscall(task) != SYS_execve)
		return NULL;
	/* The arguments are counted, and they and the environment each end with a null pointer. */
	TRY(next_word(task, &address, &word));
	address += (word + 1) * sizeof(word);
	do
		TRY(next_word(task, &address, &word));
	while (word);
	for (;; address += sizeof(word)) {
		TRY(next_word(task, &address, &word));
		if (word == AT_NULL)
			return NULL;
		if (word == AT_HWCAP2)
			return process_write(task->process, address, &none, sizeof(none));
	}
}

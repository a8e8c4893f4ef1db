#include "testsuite/simulation/processor.h"

#include <string.h>

#ifdef __x86_64__

#include <Zydis/Zydis.h>
#include <sys/ptrace.h>

enum {
	DEBUG_STATUS = 6,
	WATCHPOINT_BITS = 0xf,
};

uint64_t sim_pc(const struct user_regs_struct *registers)
{
	return registers->rip;
}

long sim_syscall_result(const struct user_regs_struct *registers)
{
	return (long)registers->rax;
}

static enum sim_kind kind_of(const ZydisDecodedInstruction *insn)
{
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_SYSCALL:
		return SIM_SYSCALL;
	case ZYDIS_CATEGORY_COND_BR:
		return SIM_CONDITIONAL;
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_UNCOND_BR:
		return insn->raw.imm[0].is_relative ? SIM_DIRECT : SIM_INDIRECT;
	case ZYDIS_CATEGORY_RET:
		return SIM_INDIRECT;
	default:
		return SIM_PLAIN;
	}
}

struct sim_insn sim_classify(uint64_t address, const uint8_t code[SIM_CODE_SIZE])
{
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code, SIM_CODE_SIZE, &insn)))
		return (struct sim_insn){ address, 1, SIM_PLAIN };
	return (struct sim_insn){ address, insn.length, kind_of(&insn) };
}

bool sim_hit_watchpoint(pid_t tid)
{
	return ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user, u_debugreg[DEBUG_STATUS]), 0) &
	       WATCHPOINT_BITS;
}

#else

uint64_t sim_pc(const struct user_regs_struct *registers)
{
	return registers->pc;
}

long sim_syscall_result(const struct user_regs_struct *registers)
{
	return (long)registers->regs[0];
}

struct sim_insn sim_classify(uint64_t address, const uint8_t code[SIM_CODE_SIZE])
{
	static const struct {
		uint32_t mask;
		uint32_t value;
		enum sim_kind kind;
	} encodings[] = {
		{ 0x7c000000, 0x14000000, SIM_DIRECT },      /* b, bl */
		{ 0xff000000, 0x54000000, SIM_CONDITIONAL }, /* b.cond */
		{ 0x7c000000, 0x34000000, SIM_CONDITIONAL }, /* cbz, tbz */
		{ 0xfe000000, 0xd6000000, SIM_INDIRECT },    /* br, blr, ret */
		{ 0xfffff0ff, 0xd50330df, SIM_BARRIER },     /* isb */
		{ 0xffe0001f, 0xd4000001, SIM_SYSCALL },     /* svc */
	};
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	for (size_t i = 0; i < sizeof(encodings) / sizeof(*encodings); i++) {
		if ((word & encodings[i].mask) == encodings[i].value)
			return (struct sim_insn){ address, sizeof(word), encodings[i].kind };
	}
	return (struct sim_insn){ address, sizeof(word), SIM_PLAIN };
}

/* A watchpoint has a trap of its own here, before the access. */
bool sim_hit_watchpoint(pid_t tid)
{
	return false;
}

#endif

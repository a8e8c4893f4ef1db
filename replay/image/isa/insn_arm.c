/*
 * Only branches matter here, and they are few, so tables of encodings serve where capstone would
 * need a handle for each thread. The first row that matches decides.
 */
#include "replay/image/isa/insn_private.h"

#include "replay/base/reader.h"
#include "replay/base/util.h"

struct encoding {
	uint32_t mask;
	uint32_t value;
	enum insn_kind kind;
	uint64_t (*target)(uint64_t address, uint32_t word);
};

static uint32_t field(uint32_t word, unsigned lowest_bit, unsigned width)
{
	return (word >> lowest_bit) & ((1U << width) - 1);
}

static uint64_t sign_extend(uint64_t value, unsigned width)
{
	uint64_t sign = (uint64_t)1 << (width - 1);

	return (value ^ sign) - sign;
}

static uint64_t a64_imm26(uint64_t address, uint32_t word)
{
	return address + 4 * sign_extend(field(word, 0, 26), 26);
}

static uint64_t a64_imm19(uint64_t address, uint32_t word)
{
	return address + 4 * sign_extend(field(word, 5, 19), 19);
}

static uint64_t a64_imm14(uint64_t address, uint32_t word)
{
	return address + 4 * sign_extend(field(word, 5, 14), 14);
}

static uint64_t a64_imm9(uint64_t address, uint32_t word)
{
	return address + 4 * sign_extend(field(word, 5, 9), 9);
}

static const struct encoding a64_encodings[] = {
	{ 0xfc000000, 0x14000000, INSN_JUMP, a64_imm26 },        /* b */
	{ 0xfc000000, 0x94000000, INSN_CALL, a64_imm26 },        /* bl */
	{ 0xff000000, 0x54000000, INSN_CONDITIONAL, a64_imm19 }, /* b.cond, bc.cond */
	{ 0x7e000000, 0x34000000, INSN_CONDITIONAL, a64_imm19 }, /* cbz, cbnz */
	{ 0x7e000000, 0x36000000, INSN_CONDITIONAL, a64_imm14 }, /* tbz, tbnz */
	{ 0x7e000000, 0x74000000, INSN_CONDITIONAL, a64_imm9 },  /* cb<cond>, cbb, cbh */
	{ 0xfefff000, 0xd61f0000, INSN_JUMP_INDIRECT, NULL },    /* br, braa, ... */
	{ 0xfefff000, 0xd63f0000, INSN_CALL_INDIRECT, NULL },    /* blr, blraa, ... */
	{ 0xfffff000, 0xd65f0000, INSN_RETURN, NULL },           /* ret, retaa, retab */
	{ 0xffc0001f, 0x5500001f, INSN_RETURN, NULL },           /* retaasppc, retabsppc */
	{ 0xffdff000, 0xd69f0000, INSN_FAR, NULL },              /* eret, drps */
	{ 0xfffffbff, 0xd6ff03e0, INSN_FAR, NULL },              /* texit */
	{ 0xffe0001f, 0xd4000001, INSN_SYSCALL, NULL },          /* svc */
	{ 0xffc00000, 0xd4000000, INSN_FAR, NULL },              /* hvc, smc, brk */
	{ 0 },
};

static uint64_t a32_imm24(uint64_t address, uint32_t word)
{
	return address + 8 + 4 * sign_extend(field(word, 0, 24), 24);
}

static uint64_t a32_to_thumb(uint64_t address, uint32_t word)
{
	return a32_imm24(address, word) + 2 * field(word, 24, 1);
}

static const struct encoding a32_encodings[] = {
	{ 0xfe000000, 0xfa000000, INSN_CALL, a32_to_thumb },     /* blx label */
	{ 0xfe50ffff, 0xf8100a00, INSN_FAR, NULL },              /* rfe */
	{ 0xf0000000, 0xf0000000, INSN_PLAIN, NULL },            /* others without a condition */
	{ 0xff000000, 0xea000000, INSN_JUMP, a32_imm24 },        /* b */
	{ 0x0f000000, 0x0a000000, INSN_CONDITIONAL, a32_imm24 }, /* b<cond> */
	{ 0x0f000000, 0x0b000000, INSN_CALL, a32_imm24 },        /* bl */
	{ 0x0f000000, 0x0f000000, INSN_SYSCALL, NULL },          /* svc */
	{ 0x0fffffff, 0x012fff1e, INSN_RETURN, NULL },           /* bx lr */
	{ 0x0ffffff0, 0x012fff30, INSN_CALL_INDIRECT, NULL },    /* blx */
	{ 0x0fffffc0, 0x012fff00, INSN_JUMP_INDIRECT, NULL },    /* bx, bxj */
	{ 0x0fffffff, 0x0160006e, INSN_FAR, NULL },              /* eret */
	{ 0x0f9000f0, 0x01000070, INSN_FAR, NULL },              /* bkpt, hvc, smc */
	{ 0x0fffffff, 0x01a0f00e, INSN_RETURN, NULL },           /* mov pc, lr */
	{ 0x0e508000, 0x08508000, INSN_FAR, NULL },              /* ldm {pc}^ */
	{ 0x0e1f8000, 0x081d8000, INSN_RETURN, NULL },           /* ldm sp, {pc} */
	{ 0x0e10a000, 0x0810a000, INSN_RETURN, NULL },           /* ldm fp, {sp, pc} */
	{ 0x0e108000, 0x08108000, INSN_JUMP_INDIRECT, NULL },    /* ldm {pc} */
	{ 0x0e000010, 0x06000010, INSN_PLAIN, NULL },            /* media instructions */
	{ 0x0f7ff000, 0x041df000, INSN_RETURN, NULL },           /* ldr pc, [sp], #n */
	{ 0x0c50f000, 0x0410f000, INSN_JUMP_INDIRECT, NULL },    /* ldr pc */
	{ 0x0d800000, 0x01000000, INSN_PLAIN, NULL },            /* comparisons, msr, hints */
	{ 0x0e000090, 0x00000090, INSN_PLAIN, NULL },            /* multiplies, other loads */
	{ 0x0c10f000, 0x0010f000, INSN_FAR, NULL },              /* subs pc, movs pc */
	{ 0x0c10f000, 0x0000f000, INSN_JUMP_INDIRECT, NULL },    /* add pc, mov pc, ... */
	{ 0 },
};

static uint64_t t16_imm8(uint64_t address, uint32_t word)
{
	return address + 4 + 2 * sign_extend(field(word, 0, 8), 8);
}

static uint64_t t16_imm11(uint64_t address, uint32_t word)
{
	return address + 4 + 2 * sign_extend(field(word, 0, 11), 11);
}

static uint64_t t16_compare(uint64_t address, uint32_t word)
{
	return address + 4 + 2 * (field(word, 9, 1) << 5 | field(word, 3, 5));
}

static const struct encoding t16_encodings[] = {
	{ 0xff00, 0xdf00, INSN_SYSCALL, NULL },            /* svc */
	{ 0xff00, 0xde00, INSN_PLAIN, NULL },              /* udf */
	{ 0xff00, 0xbe00, INSN_FAR, NULL },                /* bkpt */
	{ 0xf000, 0xd000, INSN_CONDITIONAL, t16_imm8 },    /* b<cond> */
	{ 0xf800, 0xe000, INSN_JUMP, t16_imm11 },          /* b */
	{ 0xf500, 0xb100, INSN_CONDITIONAL, t16_compare }, /* cbz, cbnz */
	{ 0xffff, 0x4770, INSN_RETURN, NULL },             /* bx lr */
	{ 0xffff, 0x46f7, INSN_RETURN, NULL },             /* mov pc, lr */
	{ 0xff00, 0xbd00, INSN_RETURN, NULL },             /* pop {pc} */
	{ 0xff80, 0x4780, INSN_CALL_INDIRECT, NULL },      /* blx */
	{ 0xff80, 0x4700, INSN_JUMP_INDIRECT, NULL },      /* bx */
	{ 0xfd87, 0x4487, INSN_JUMP_INDIRECT, NULL },      /* add pc, mov pc */
	{ 0 },
};

static uint64_t t32_imm20(uint64_t address, uint32_t word)
{
	uint32_t high = field(word, 26, 1) << 2 | field(word, 11, 1) << 1 | field(word, 13, 1);
	uint32_t offset = high << 17 | field(word, 16, 6) << 11 | field(word, 0, 11);

	return address + 4 + 2 * sign_extend(offset, 20);
}

static uint64_t t32_imm24(uint64_t address, uint32_t word)
{
	uint32_t sign = field(word, 26, 1);
	uint32_t i1 = field(word, 13, 1) == sign;
	uint32_t i2 = field(word, 11, 1) == sign;
	uint32_t high = sign << 2 | i1 << 1 | i2;
	uint32_t offset = high << 21 | field(word, 16, 10) << 11 | field(word, 0, 11);

	return address + 4 + 2 * sign_extend(offset, 24);
}

static uint64_t t32_to_arm(uint64_t address, uint32_t word)
{
	return t32_imm24(align_down(address, 4), word);
}

static uint64_t t32_loop_length(uint32_t word)
{
	return 2 * (field(word, 1, 10) << 1 | field(word, 11, 1));
}

static uint64_t t32_loop_start(uint64_t address, uint32_t word)
{
	return address + 4 - t32_loop_length(word);
}

static uint64_t t32_loop_end(uint64_t address, uint32_t word)
{
	return address + 4 + t32_loop_length(word);
}

/* The first halfword is the high one. */
static const struct encoding t32_encodings[] = {
	{ 0xf800d000, 0xf000d000, INSN_CALL, t32_imm24 },             /* bl */
	{ 0xffcff001, 0xf00fc001, INSN_CONDITIONAL, t32_loop_start }, /* le, letp */
	{ 0xff80f001, 0xf000c001, INSN_CONDITIONAL, t32_loop_end },   /* wls, wlstp */
	{ 0xf800d001, 0xf000c000, INSN_CALL, t32_to_arm },            /* blx label */
	{ 0xf800d000, 0xf0009000, INSN_JUMP, t32_imm24 },             /* b.w */
	{ 0xfff0d000, 0xf3c08000, INSN_JUMP_INDIRECT, NULL },         /* bxj */
	{ 0xfff0d000, 0xf3d08000, INSN_FAR, NULL },                   /* subs pc, eret */
	{ 0xffe0f000, 0xf7e08000, INSN_FAR, NULL },                   /* hvc, smc */
	{ 0xfb80d000, 0xf3808000, INSN_PLAIN, NULL },                 /* msr, hints, barriers */
	{ 0xf800d000, 0xf0008000, INSN_CONDITIONAL, t32_imm20 },      /* b<cond>.w */
	{ 0xfff0ffe0, 0xe8d0f000, INSN_JUMP_INDIRECT, NULL },         /* tbb, tbh */
	{ 0xffd0ffff, 0xe810c000, INSN_FAR, NULL },                   /* rfedb */
	{ 0xffd0ffff, 0xe990c000, INSN_FAR, NULL },                   /* rfeia */
	{ 0xffdf8000, 0xe89d8000, INSN_RETURN, NULL },                /* ldm sp, {pc} */
	{ 0xfe508000, 0xe8108000, INSN_JUMP_INDIRECT, NULL },         /* ldm {pc} */
	{ 0xffffff00, 0xf85dfb00, INSN_RETURN, NULL },                /* ldr pc, [sp], #n */
	{ 0xff70f000, 0xf850f000, INSN_JUMP_INDIRECT, NULL },         /* ldr pc */
	{ 0 },
};

bool insn_decode_arm(enum isa isa, uint64_t address, const uint8_t *code, size_t size,
		     struct insn *ret)
{
	const uint32_t lowest_wide_prefix = 0xe800;
	struct reader reader = reader_make(code, size, "code", 0);
	const struct encoding *encoding;
	uint32_t word;

	if (isa == ISA_T32) {
		word = reader_u16(&reader);
		encoding = t16_encodings;
		if (word >= lowest_wide_prefix) {
			word = word << 16 | reader_u16(&reader);
			encoding = t32_encodings;
		}
	} else {
		word = reader_u32(&reader);
		encoding = isa == ISA_A64 ? a64_encodings : a32_encodings;
	}
	if (reader.failed)
		return false;

	/* The last row of each table matches anything, as a plain instruction. */
	while ((word & encoding->mask) != encoding->value)
		encoding++;
	*ret = (struct insn){ .size = (uint8_t)reader.position, .kind = encoding->kind };
	if (encoding->target) {
		uint64_t target = encoding->target(address, word);

		ret->target = isa == ISA_A64 ? target : (uint32_t)target;
	}
	return true;
}

/* Instructions as text, in capstone's spelling. */
#ifndef BACKTRAIL_IMAGE_ISA_DISASSEMBLE_H
#define BACKTRAIL_IMAGE_ISA_DISASSEMBLE_H

#include "replay/base/error.h"
#include "replay/image/isa/arch.h"

enum {
	MAX_INSN_TEXT = 256,
};

/* Only x86 has two. */
enum asm_syntax {
	SYNTAX_ATT,
	SYNTAX_INTEL,
};

/* An address in an instruction, for the caller to name. */
enum insn_reference {
	REFERENCE_NONE,
	REFERENCE_BRANCH, /* The text ends with it: add " <NAME>". */
	REFERENCE_DATA,   /* Relative to the PC: add "        # ADDRESS <NAME>". */
};

struct insn_text {
	char text[MAX_INSN_TEXT]; /* The mnemonic, padded as in GDB, and the operands; or "(bad)".
				   */
	uint8_t size;             /* At least 1, also for "(bad)". */
	enum insn_reference reference;
	uint64_t address;
};

struct disassembler;

MUST_CHECK struct bkt_error *disassembler_create(struct disassembler **ret);
void disassembler_destroy(struct disassembler *disassembler);

/* The instruction at the start of the SIZE bytes at CODE. False if it is "(bad)". */
bool disassemble(struct disassembler *disassembler, enum isa isa, enum asm_syntax syntax,
		 uint64_t address, const uint8_t *code, size_t size, struct insn_text *ret);

#endif

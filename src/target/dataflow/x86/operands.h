/* The operands of an x86-64 instruction, as places. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_X86_OPERANDS_H
#define BACKTRAIL_TARGET_DATAFLOW_X86_OPERANDS_H

#include <Zydis/Zydis.h>

#include "src/replayer/replayer.h"
#include "src/target/dataflow/x86/place.h"

struct decoded_insn {
	uint64_t pc;
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct thread_values {
	struct registers general;
	struct vector_values vector;
};

/* The bytes of an operand that an instruction touches. */
struct extent_mask {
	uint64_t start;
	uint64_t size;
	uint64_t selected; /* A bit for each byte, if there are at most 64. */
};

/* If it fails, *RET has no operands. */
bool decode_insn(const uint8_t *code, size_t size, uint64_t pc, struct decoded_insn *ret);

static inline bool operand_is_written(const ZydisDecodedOperand *operand)
{
	return operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
}

static inline bool operand_is_read(const ZydisDecodedOperand *operand)
{
	return operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
}

/* Whether it is accessed, unlike that of lea, and has one address, unlike that of a gather. */
static inline bool operand_is_memory(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       operand->mem.type == ZYDIS_MEMOP_TYPE_MEM;
}

bool insn_has_rep(const struct decoded_insn *insn);

/* As xrstor and xsave do. */
bool insn_restores_vectors(const struct decoded_insn *insn);
bool insn_saves_vectors(const struct decoded_insn *insn);

/* PLACE_NONE unless it is a general or a vector register. */
struct place zydis_register_place(ZydisRegister name);

/* Of its first 8 bytes at most. */
uint64_t register_value(const struct thread_values *values, struct place place);

uint64_t operand_address(const struct decoded_insn *insn, const ZydisDecodedOperand *operand,
			 const struct registers *registers);

/* PLACE_NONE for an immediate. Memory is cut to 255 bytes. */
struct place operand_place(const struct decoded_insn *insn, const ZydisDecodedOperand *operand,
			   const struct registers *registers);

/* Of a memory operand, over all the turns that a rep instruction has left. */
struct extent_mask operand_extent(const struct decoded_insn *insn,
				  const ZydisDecodedOperand *operand,
				  const struct registers *registers);

/* The divisor of a division, or the target of an indirect call, jump or return. */
struct place insn_chief_operand(const struct decoded_insn *insn, const struct registers *registers);

/* A bit for each byte of the destination that INSN's mask lets it write; all if it has none. */
uint64_t insn_selected_bytes(const struct decoded_insn *insn, const struct thread_values *values);

static inline bool extent_mask_has(const struct extent_mask *extent, uint64_t address)
{
	uint64_t offset = address - extent->start;

	return offset < extent->size && (offset >= 64 || extent->selected >> offset & 1);
}

#endif

#include "src/target/dataflow/access.h"

#include "src/target/dataflow/operands.h"

static struct place chief_operand(const struct decoded_insn *insn,
				  const struct registers *registers)
{
	switch (insn->info.mnemonic) {
	case ZYDIS_MNEMONIC_RET:
		return place_in_memory(registers->values[INDEX_RSP], sizeof(uint64_t));
	case ZYDIS_MNEMONIC_CALL:
	case ZYDIS_MNEMONIC_JMP:
	case ZYDIS_MNEMONIC_DIV:
	case ZYDIS_MNEMONIC_IDIV:
		return operand_place(insn, &insn->operands[0], registers);
	default:
		return (struct place){ PLACE_NONE };
	}
}

bool insn_accesses(const uint8_t *code, size_t size, const struct registers *registers,
		   struct insn_accesses *ret)
{
	struct decoded_insn insn;

	*ret = (struct insn_accesses){ 0 };
	if (!decode_insn(code, size, registers->values[INDEX_RIP], &insn))
		return false;
	for (size_t i = 0; i < insn.info.operand_count && ret->count < MAX_ACCESSES; i++) {
		const ZydisDecodedOperand *operand = &insn.operands[i];

		if (!operand_is_memory(operand))
			continue;

		struct extent_mask extent = operand_extent(&insn, operand, registers);
		ret->items[ret->count++] = (struct memory_access){
			.address = extent.start,
			.size = extent.size,
			.reads = operand_is_read(operand),
			.writes = operand_is_written(operand),
			.base = zydis_register_place(operand->mem.base),
			.index = zydis_register_place(operand->mem.index),
		};
	}
	ret->operand = chief_operand(&insn, registers);
	return true;
}

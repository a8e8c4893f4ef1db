#include "src/target/dataflow/x86/access.h"

#include "src/target/dataflow/x86/operands.h"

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
	ret->operand = insn_chief_operand(&insn, registers);
	return true;
}

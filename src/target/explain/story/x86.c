#include "src/target/explain/story/x86.h"

#include "src/target/dataflow/origin.h"
#include "src/target/dataflow/x86/operands.h"

static void add_input(struct insn_inputs *inputs, struct place place)
{
	for (size_t i = 0; i < inputs->count; i++) {
		if (inputs->items[i].kind == place.kind && inputs->items[i].index == place.index)
			return;
	}
	place.size = MIN(place.size, MAX_ORIGIN_SIZE);
	if (place.kind != PLACE_NONE && inputs->count < MAX_INSN_INPUTS)
		inputs->items[inputs->count++] = place;
}

bool insn_inputs(const uint8_t *code, size_t size, const struct registers *registers,
		 struct insn_inputs *ret)
{
	struct decoded_insn insn;

	if (!decode_insn(code, size, registers->values[INDEX_RIP], &insn))
		return false;
	*ret = (struct insn_inputs){ 0 };
	ret->sets_flags = insn.info.cpu_flags && insn.info.cpu_flags->modified;
	for (size_t i = 0; i < insn.info.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &insn.operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand_is_memory(operand)) {
			add_input(ret, zydis_register_place(operand->mem.base));
			add_input(ret, zydis_register_place(operand->mem.index));
		} else if (operand_is_read(operand)) {
			add_input(ret, operand_place(&insn, operand, registers));
		}
	}
	return true;
}

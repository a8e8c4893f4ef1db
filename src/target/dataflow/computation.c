#include "src/target/dataflow/computation.h"

#include <limits.h>

#include "src/target/dataflow/dataflow_private.h"

enum {
	MAX_FRAME_SIZE = 1 << 20
};

struct gathering {
	struct computation *computation;
	bool has_other_input; /* Such as the flags, or a register that no place names. */
	bool is_packed;
};

static enum origin_end classify(const struct execution *execution)
{
	const struct decoded_insn *insn = &execution->insn;
	const uint64_t *registers = execution->values.general.values;
	ZydisRegister base = insn->operands[1].mem.base;

	switch (insn->info.mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return ORIGIN_RETURN_ADDRESS;
	case ZYDIS_MNEMONIC_CPUID:
	case ZYDIS_MNEMONIC_RDPID:
	case ZYDIS_MNEMONIC_RDRAND:
	case ZYDIS_MNEMONIC_RDSEED:
	case ZYDIS_MNEMONIC_RDTSC:
	case ZYDIS_MNEMONIC_RDTSCP:
	case ZYDIS_MNEMONIC_XGETBV:
		return ORIGIN_PROCESSOR;
	case ZYDIS_MNEMONIC_LEA:
		if (base == ZYDIS_REGISTER_RSP ||
		    (base == ZYDIS_REGISTER_RBP &&
		     registers[INDEX_RBP] - registers[INDEX_RSP] < MAX_FRAME_SIZE))
			return ORIGIN_STACK_ADDRESS;
		return ORIGIN_COMPUTATION;
	default:
		break;
	}

	ZydisInstructionCategory category = insn->info.meta.category;
	bool is_beyond_us =
		category == ZYDIS_CATEGORY_X87_ALU || category == ZYDIS_CATEGORY_MMX ||
		category == ZYDIS_CATEGORY_GATHER || category == ZYDIS_CATEGORY_AVX2GATHER ||
		category == ZYDIS_CATEGORY_SCATTER || category == ZYDIS_CATEGORY_SEMAPHORE ||
		category == ZYDIS_CATEGORY_COMPRESS || category == ZYDIS_CATEGORY_EXPAND ||
		category == ZYDIS_CATEGORY_DATAXFER || category == ZYDIS_CATEGORY_BLEND ||
		insn_saves_vectors(insn) || !insn->info.operand_count;
	bool is_addition = insn->info.mnemonic == ZYDIS_MNEMONIC_XADD;
	return is_beyond_us && !is_addition ? ORIGIN_UNKNOWN : ORIGIN_COMPUTATION;
}

static void add_input(struct gathering *gathering, struct place place)
{
	struct computation *computation = gathering->computation;

	for (size_t i = 0; i < computation->count; i++) {
		struct place known = computation->inputs[i].place;

		if (known.kind == place.kind && known.index == place.index &&
		    place_start(known) == place_start(place))
			return;
	}
	if (place.kind && computation->count < MAX_ORIGIN_INPUTS)
		computation->inputs[computation->count++].place = place;
}

static void gather_inputs(const struct execution *execution, struct place to,
			  struct gathering *gathering)
{
	const struct decoded_insn *insn = &execution->insn;
	/* A conversion keeps the rest of a vector register, which makes that look like an input. */
	bool converts = insn->info.meta.category == ZYDIS_CATEGORY_CONVERT &&
			insn->info.operand_count_visible;
	size_t first = converts ? insn->info.operand_count_visible - 1 : 0;

	gathering->has_other_input = insn->info.cpu_flags && insn->info.cpu_flags->tested;
	for (size_t i = first; i < insn->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &insn->operands[i];
		struct place place = operand_place(insn, operand, &execution->values.general);
		uint8_t size = MIN(operand->size / CHAR_BIT, UINT8_MAX);

		if (insn->info.mnemonic == ZYDIS_MNEMONIC_LEA && i == 1) {
			size = insn->operands[0].size / CHAR_BIT;
			add_input(gathering,
				  place_part(zydis_register_place(operand->mem.base), 0, size));
			add_input(gathering,
				  place_part(zydis_register_place(operand->mem.index), 0, size));
		} else if (operand_is_read(operand) && size > MAX_ORIGIN_SIZE) {
			uint64_t offset = to.kind == PLACE_VECTOR && to.offset + to.size <= size
						  ? to.offset
						  : 0;

			gathering->is_packed = true;
			add_input(gathering,
				  place_part(place, place_start(place) + offset, to.size));
		} else if (operand_is_read(operand)) {
			add_input(gathering, place_part(place, place_start(place), size));
		}
	}
}

/* An offset added to a pointer. If the sum has left the mapping, the offset may be to blame. */
static struct bkt_error *find_base(struct dataflow *dataflow, const struct instant *at,
				   ZydisMnemonic mnemonic, uint64_t result, struct computation *ret)
{
	struct memory_region regions[2];

	if (mnemonic != ZYDIS_MNEMONIC_LEA && mnemonic != ZYDIS_MNEMONIC_ADD &&
	    mnemonic != ZYDIS_MNEMONIC_SUB)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		TRY(dataflow_region(dataflow, at->time, ret->inputs[i].value, &regions[i]));
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		if (!regions[!i].end && result >= regions[i].start && result < regions[i].end)
			ret->followed = &ret->inputs[i];
	}
	return NULL;
}

struct bkt_error *computation_of(struct dataflow *dataflow, const struct instant *at,
				 const struct execution *execution, struct place to,
				 uint64_t result, struct computation *ret)
{
	struct gathering gathering = { ret };

	*ret = (struct computation){ classify(execution) };
	if (ret->end != ORIGIN_COMPUTATION)
		return NULL;
	gather_inputs(execution, to, &gathering);
	for (size_t i = 0; i < ret->count; i++)
		TRY(dataflow_input(dataflow, at, ret->inputs[i].place, &ret->inputs[i].value));
	if (gathering.has_other_input || gathering.is_packed)
		return NULL;
	if (ret->count == 1)
		ret->followed = ret->inputs;
	if (ret->count == 2 && to.size == MAX_ORIGIN_SIZE)
		return find_base(dataflow, at, execution->insn.info.mnemonic, result, ret);
	return NULL;
}

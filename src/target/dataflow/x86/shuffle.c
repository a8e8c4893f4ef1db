#include "src/target/dataflow/x86/shuffle.h"

#include <limits.h>

enum {
	HALF_LANE = LANE_SIZE / 2,
	TOP_BIT = 0x80,
	SELECTOR_BITS = 2,
	SELECTORS = 4, /* In an immediate. */
};

enum pattern {
	WHOLE,
	SCALAR,
	LOW_HALF,
	HIGH_HALF,
	HIGH_TO_LOW,
	UNPACK_LOW,
	UNPACK_HIGH,
	INSERT,
	EXTRACT,
	BROADCAST,
	DUPLICATE,
	PERMUTE,
	SHUFFLE_SINGLES,
	SHUFFLE_DOUBLES,
	SHUFFLE_BYTES,
	ALIGN,
	SHIFT_LEFT,
	SHIFT_RIGHT,
};

#define ONLY(name)                                                                                 \
	{                                                                                          \
		ZYDIS_MNEMONIC_##name, ZYDIS_MNEMONIC_##name                                       \
	}
#define WITH_V(name)                                                                               \
	{                                                                                          \
		ZYDIS_MNEMONIC_##name, ZYDIS_MNEMONIC_V##name                                      \
	}

static const struct rule {
	ZydisMnemonic mnemonics[2];
	enum pattern pattern;
	uint8_t unit;
} rules[] = {
	{ WITH_V(MOVAPS), WHOLE },
	{ WITH_V(MOVAPD), WHOLE },
	{ WITH_V(MOVUPS), WHOLE },
	{ WITH_V(MOVUPD), WHOLE },
	{ WITH_V(MOVDQA), WHOLE },
	{ WITH_V(MOVDQU), WHOLE },
	{ WITH_V(LDDQU), WHOLE },
	{ WITH_V(MOVNTDQ), WHOLE },
	{ WITH_V(MOVNTDQA), WHOLE },
	{ WITH_V(MOVNTPS), WHOLE },
	{ WITH_V(MOVNTPD), WHOLE },
	{ WITH_V(MOVD), WHOLE },
	{ WITH_V(MOVQ), WHOLE },
	{ ONLY(VMOVDQA32), WHOLE },
	{ ONLY(VMOVDQA64), WHOLE },
	{ ONLY(VMOVDQU8), WHOLE },
	{ ONLY(VMOVDQU16), WHOLE },
	{ ONLY(VMOVDQU32), WHOLE },
	{ ONLY(VMOVDQU64), WHOLE },
	{ ONLY(VMASKMOVPS), WHOLE },
	{ ONLY(VMASKMOVPD), WHOLE },
	{ ONLY(VPMASKMOVD), WHOLE },
	{ ONLY(VPMASKMOVQ), WHOLE },
	{ WITH_V(MOVSS), SCALAR, 4 },
	{ WITH_V(MOVSD), SCALAR, 8 },
	{ WITH_V(MOVLPS), LOW_HALF },
	{ WITH_V(MOVLPD), LOW_HALF },
	{ WITH_V(MOVHPS), HIGH_HALF },
	{ WITH_V(MOVHPD), HIGH_HALF },
	{ WITH_V(MOVLHPS), HIGH_HALF },
	{ WITH_V(MOVHLPS), HIGH_TO_LOW },
	{ WITH_V(PUNPCKLBW), UNPACK_LOW, 1 },
	{ WITH_V(PUNPCKLWD), UNPACK_LOW, 2 },
	{ WITH_V(PUNPCKLDQ), UNPACK_LOW, 4 },
	{ WITH_V(PUNPCKLQDQ), UNPACK_LOW, 8 },
	{ WITH_V(UNPCKLPS), UNPACK_LOW, 4 },
	{ WITH_V(UNPCKLPD), UNPACK_LOW, 8 },
	{ WITH_V(PUNPCKHBW), UNPACK_HIGH, 1 },
	{ WITH_V(PUNPCKHWD), UNPACK_HIGH, 2 },
	{ WITH_V(PUNPCKHDQ), UNPACK_HIGH, 4 },
	{ WITH_V(PUNPCKHQDQ), UNPACK_HIGH, 8 },
	{ WITH_V(UNPCKHPS), UNPACK_HIGH, 4 },
	{ WITH_V(UNPCKHPD), UNPACK_HIGH, 8 },
	{ WITH_V(PINSRB), INSERT, 1 },
	{ WITH_V(PINSRW), INSERT, 2 },
	{ WITH_V(PINSRD), INSERT, 4 },
	{ WITH_V(PINSRQ), INSERT, 8 },
	{ ONLY(VINSERTF128), INSERT, 16 },
	{ ONLY(VINSERTI128), INSERT, 16 },
	{ ONLY(VINSERTI32X4), INSERT, 16 },
	{ ONLY(VINSERTI64X2), INSERT, 16 },
	{ ONLY(VINSERTI32X8), INSERT, 32 },
	{ ONLY(VINSERTI64X4), INSERT, 32 },
	{ WITH_V(PEXTRB), EXTRACT, 1 },
	{ WITH_V(PEXTRW), EXTRACT, 2 },
	{ WITH_V(PEXTRD), EXTRACT, 4 },
	{ WITH_V(EXTRACTPS), EXTRACT, 4 },
	{ WITH_V(PEXTRQ), EXTRACT, 8 },
	{ ONLY(VEXTRACTF128), EXTRACT, 16 },
	{ ONLY(VEXTRACTI128), EXTRACT, 16 },
	{ ONLY(VEXTRACTI32X4), EXTRACT, 16 },
	{ ONLY(VEXTRACTI64X2), EXTRACT, 16 },
	{ ONLY(VEXTRACTI32X8), EXTRACT, 32 },
	{ ONLY(VEXTRACTI64X4), EXTRACT, 32 },
	{ ONLY(VPBROADCASTB), BROADCAST, 1 },
	{ ONLY(VPBROADCASTW), BROADCAST, 2 },
	{ ONLY(VPBROADCASTD), BROADCAST, 4 },
	{ ONLY(VBROADCASTSS), BROADCAST, 4 },
	{ ONLY(VPBROADCASTQ), BROADCAST, 8 },
	{ ONLY(VBROADCASTSD), BROADCAST, 8 },
	{ ONLY(VBROADCASTI128), BROADCAST, 16 },
	{ ONLY(VBROADCASTF128), BROADCAST, 16 },
	{ WITH_V(MOVDDUP), DUPLICATE },
	{ WITH_V(PSHUFLW), PERMUTE, 2 },
	{ WITH_V(PSHUFD), PERMUTE, 4 },
	{ ONLY(VPERMILPS), PERMUTE, 4 },
	{ ONLY(VPERMQ), PERMUTE, 8 },
	{ ONLY(VPERMPD), PERMUTE, 8 },
	{ WITH_V(SHUFPS), SHUFFLE_SINGLES, 4 },
	{ WITH_V(SHUFPD), SHUFFLE_DOUBLES, 8 },
	{ WITH_V(PSHUFB), SHUFFLE_BYTES },
	{ WITH_V(PALIGNR), ALIGN },
	{ WITH_V(PSLLDQ), SHIFT_LEFT },
	{ WITH_V(PSRLDQ), SHIFT_RIGHT },
};

struct shuffle {
	const ZydisDecodedOperand *to;
	/* Where only one source is named, FIRST is the destination. */
	const ZydisDecodedOperand *first;
	const ZydisDecodedOperand *last;
	bool has_immediate;
	unsigned immediate;
	unsigned unit;
	/* The byte's offset, and that divided into its lane's start and the rest. */
	unsigned offset;
	unsigned lane;
	unsigned in_lane;
};

static struct chosen_byte choose(const ZydisDecodedOperand *operand, uint64_t offset)
{
	return (struct chosen_byte){ BYTE_COPIED, operand, offset };
}

static unsigned elements_in(const ZydisDecodedOperand *operand, unsigned unit)
{
	return MAX(zydis_register_place(operand->reg.value).size / unit, 1);
}

/* The immediate chooses each element from a group of four. */
static unsigned permuted(const struct shuffle *shuffle)
{
	unsigned group = shuffle->unit * SELECTORS;
	unsigned position = shuffle->offset / shuffle->unit % SELECTORS;
	unsigned element = (shuffle->immediate >> position * SELECTOR_BITS) % SELECTORS;

	return align_down(shuffle->offset, group) + element * shuffle->unit +
	       shuffle->offset % shuffle->unit;
}

static struct chosen_byte move_part(enum pattern pattern, const struct shuffle *shuffle)
{
	struct chosen_byte zero = { BYTE_ZERO_EXTENDED };
	struct chosen_byte same = choose(shuffle->first, shuffle->offset);
	const ZydisDecodedOperand *last = shuffle->last;
	unsigned offset = shuffle->offset;
	unsigned unit = shuffle->unit;

	switch (pattern) {
	case WHOLE:
		return offset < last->size / CHAR_BIT ? choose(last, offset) : zero;
	case SCALAR:
		if (offset < unit)
			return choose(last, offset);
		return operand_is_memory(last) ? zero : same;
	case LOW_HALF:
		return offset < HALF_LANE ? choose(last, offset) : same;
	case HIGH_HALF:
		if (operand_is_memory(shuffle->to))
			return choose(last, offset + HALF_LANE);
		return offset < HALF_LANE ? same : choose(last, offset - HALF_LANE);
	case HIGH_TO_LOW:
		return offset < HALF_LANE ? choose(last, offset + HALF_LANE) : same;
	case INSERT:
		if (offset / unit != shuffle->immediate % elements_in(shuffle->to, unit))
			return same;
		return choose(last, offset % unit);
	case EXTRACT:
		if (offset >= unit)
			return zero;
		return choose(last, shuffle->immediate % elements_in(last, unit) * unit + offset);
	case BROADCAST:
		return choose(last, offset % unit);
	default:
		return (struct chosen_byte){ BYTE_COMPUTED };
	}
}

static struct chosen_byte shuffle_by_bytes(const struct shuffle *shuffle,
					   const struct thread_values *values)
{
	if (operand_is_memory(shuffle->last))
		return (struct chosen_byte){ BYTE_COMPUTED };

	struct place control = zydis_register_place(shuffle->last->reg.value);
	uint8_t selector = values->vector.vectors[control.index][shuffle->offset];
	if (selector & TOP_BIT)
		return (struct chosen_byte){ BYTE_CONSTANT };
	return choose(shuffle->first, shuffle->lane + selector % LANE_SIZE);
}

static struct chosen_byte rearrange(enum pattern pattern, const struct shuffle *shuffle,
				    const struct thread_values *values)
{
	struct chosen_byte zero = { BYTE_CONSTANT };
	unsigned unit = MAX(shuffle->unit, 1);
	unsigned element = shuffle->in_lane / unit;
	unsigned lane = shuffle->lane;
	unsigned shifted = shuffle->in_lane + shuffle->immediate;
	const ZydisDecodedOperand *by_half =
		shuffle->in_lane < HALF_LANE ? shuffle->first : shuffle->last;

	switch (pattern) {
	case UNPACK_LOW:
	case UNPACK_HIGH:
		return choose(element % 2 ? shuffle->last : shuffle->first,
			      lane + (pattern == UNPACK_HIGH ? HALF_LANE : 0) + element / 2 * unit +
				      shuffle->offset % unit);
	case DUPLICATE:
		return choose(shuffle->last, lane + shuffle->offset % HALF_LANE);
	case PERMUTE:
		if (!shuffle->has_immediate)
			return (struct chosen_byte){ BYTE_COMPUTED };
		return choose(shuffle->last,
			      element < SELECTORS ? permuted(shuffle) : shuffle->offset);
	case SHUFFLE_SINGLES:
		return choose(by_half, permuted(shuffle));
	case SHUFFLE_DOUBLES:
		return choose(by_half,
			      lane + (shuffle->immediate >> shuffle->offset / unit & 1) * unit +
				      shuffle->offset % unit);
	case SHUFFLE_BYTES:
		return shuffle_by_bytes(shuffle, values);
	case ALIGN:
		if (shifted >= 2 * LANE_SIZE)
			return zero;
		return choose(shifted < LANE_SIZE ? shuffle->last : shuffle->first,
			      lane + shifted % LANE_SIZE);
	case SHIFT_LEFT:
		if (shuffle->in_lane < shuffle->immediate)
			return zero;
		return choose(shuffle->last, shuffle->offset - shuffle->immediate);
	case SHIFT_RIGHT:
		return shifted < LANE_SIZE ? choose(shuffle->last, lane + shifted) : zero;
	default:
		return move_part(pattern, shuffle);
	}
}

struct chosen_byte shuffle_byte(const struct decoded_insn *insn, const struct thread_values *values,
				uint64_t offset)
{
	const ZydisDecodedOperand *to = insn->operands;
	struct shuffle shuffle = { to,
				   to,
				   to,
				   .offset = offset,
				   .lane = align_down(offset, LANE_SIZE),
				   .in_lane = offset % LANE_SIZE };
	const struct rule *rule = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		if (rules[i].mnemonics[0] == insn->info.mnemonic ||
		    rules[i].mnemonics[1] == insn->info.mnemonic)
			rule = &rules[i];
	}
	bool repeats_element = insn->info.avx.broadcast.mode && !insn->info.avx.broadcast.is_static;
	if (!rule || repeats_element)
		return (struct chosen_byte){ BYTE_COMPUTED };

	for (const ZydisDecodedOperand *each = to + 1; each < to + insn->info.operand_count_visible;
	     each++) {
		if (each->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			shuffle.has_immediate = true;
			shuffle.immediate = (uint8_t)each->imm.value.u;
		} else if (each->encoding != ZYDIS_OPERAND_ENCODING_MASK) {
			shuffle.first = shuffle.last;
			shuffle.last = each;
		}
	}
	shuffle.unit = rule->unit;
	return rearrange(rule->pattern, &shuffle, values);
}

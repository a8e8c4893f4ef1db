/*
 * Remembers decoded instructions by their shape: the bytes before any displacement or immediate.
 * A program has few shapes, and a lookup is ten times as fast as decoding.
 */
#ifndef BACKTRAIL_TRANSLATE_X86_SHAPES_H
#define BACKTRAIL_TRANSLATE_X86_SHAPES_H

#include "replay/base/hash_map.h"
#include "replay/base/vector.h"
#include "src/translate/x86/decode.h"

/* All zeros is empty. */
struct shapes {
	struct hash_map indices; /* From 1, by a shape's bytes and length. */
	VECTOR(struct insn_shape) list;
	uint8_t lengths[UINT16_MAX +
			1]; /* By an instruction's first two bytes: bits worth a try. */
};

void shapes_deinit(struct shapes *shapes);

/*
 * Shapes hold for every program, so a table passes from one address space to the next. Taking gives
 * NULL if memory is short, and NULL may be given back.
 */
struct shapes *shapes_take(void);
void shapes_give_back(struct shapes *shapes);

/* CODE holds SIZE bytes, as many as could be read. */
enum step_reason shapes_decode(struct shapes *shapes, uint64_t address, const uint8_t *code,
			       size_t size, struct guest_insn *ret);

#endif

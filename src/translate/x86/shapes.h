/*
 * Remembers decoded instructions by their shape: the bytes before any displacement or immediate.
 * A program has few shapes, and a lookup is ten times as fast as decoding.
 */
#ifndef BACKTRAIL_TRANSLATE_X86_SHAPES_H
#define BACKTRAIL_TRANSLATE_X86_SHAPES_H

#include "replay/base/vector.h"
#include "src/translate/x86/decode.h"

/* For each next byte: 0, or the index of a node, or that of a shape with SHAPE_LEAF added. */
struct shape_node {
	uint16_t next[UINT8_MAX + 1];
};

/* A trie, whose root is the first node. All zeros is empty. */
struct shapes {
	VECTOR(struct shape_node) nodes;
	VECTOR(struct insn_shape) list;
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

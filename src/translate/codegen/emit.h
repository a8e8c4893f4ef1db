/* Writes single x86-64 instructions into an arena. None of them touches the flags unless it says
 * so. */
#ifndef BACKTRAIL_TRANSLATE_CODEGEN_EMIT_H
#define BACKTRAIL_TRANSLATE_CODEGEN_EMIT_H

#include "src/translate/codegen/block.h"

enum {
	MAX_TRANSLATION_SIZE = 24 * 1024,
};

struct code_writer {
	struct arena *arena;
	struct arena_part *part;
};

static inline bool fits_32_bits(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

static inline uint64_t emit_address(const struct code_writer *out)
{
	return out->arena->address + out->part->used;
}

static inline void emit_bytes(struct code_writer *out, const void *bytes, size_t size)
{
	memcpy(out->arena->bytes + out->part->used, bytes, size);
	out->part->used += size;
}

#define EMIT(out, ...)                                                                             \
	emit_bytes(out, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static inline void emit_32(struct code_writer *out, uint32_t value)
{
	emit_bytes(out, &value, sizeof(value));
}

/* Says what the next bytes are. translate() has made room for the note. */
static inline void note_relocation(struct code_writer *out, enum relocation_kind kind)
{
	struct arena *arena = out->arena;

	if (arena->is_relocatable)
		arena->relocations.items[arena->relocations.count++] =
			(struct relocation){ out->part->used, kind };
}

/* Ends an instruction with the displacement that leads to OFFSET in the arena. */
static inline void emit_displacement(struct code_writer *out, uint32_t offset)
{
	note_relocation(out, RELOCATE_IN_ARENA);
	emit_32(out, offset - (out->part->used + sizeof(int32_t)));
}

/* Returns the literal's offset in the arena. */
uint32_t emit_literal(struct code_writer *out, uint64_t value);

/* OPCODE between a 64-bit register and the word at OFFSET from the GS base. */
void emit_local(struct code_writer *out, uint8_t opcode, enum x86_register reg, int32_t offset);

/* Likewise, at the opcode's default width. REG is one of the first eight, or extends the opcode. */
void emit_local_without_rex(struct code_writer *out, uint8_t opcode, unsigned reg, int32_t offset);

/* Into rcx. */
void emit_load_local_byte(struct code_writer *out, int32_t offset);

/* Both take an address in the module. */
void emit_load_constant(struct code_writer *out, enum x86_register reg, uint64_t value);
void emit_push_constant(struct code_writer *out, uint64_t value);

void emit_add_to_rcx(struct code_writer *out, int32_t value);

/* Reverses its bytes. */
void emit_swap_rcx(struct code_writer *out);

/* To an offset in the arena, and through the literal at one. */
void emit_jump(struct code_writer *out, uint32_t offset);
void emit_jump_if(struct code_writer *out, unsigned condition, uint32_t offset);
void emit_jump_through(struct code_writer *out, uint32_t offset);

/* Through the word at OFFSET from the GS base. */
void emit_jump_through_local(struct code_writer *out, int32_t offset);

/* Stores ID in the newest word of the ring. */
void emit_exit_id(struct code_writer *out, exit_id id);

/* Before a jump that will be patched: keeps its displacement within one cache line. */
void emit_patch_padding(struct code_writer *out, unsigned opcode_size);

/* A jump that can be linked later. Returns the offset of its displacement. */
uint32_t emit_exit_jump(struct code_writer *out);

/* A jump over a few bytes. Give its result to emit_label() where it is to land. */
uint32_t emit_short_jump(struct code_writer *out, uint8_t opcode);
void emit_label(struct code_writer *out, uint32_t jump);

#endif

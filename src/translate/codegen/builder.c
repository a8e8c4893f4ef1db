#include "src/translate/codegen/builder.h"

#include <assert.h>

void builder_mark(struct builder *builder)
{
	uint16_t offset = builder->out.part->used - builder->start;

	if (builder->state_count && builder->state_map[builder->state_count - 1].offset == offset)
		builder->state_count--;
	assert(builder->state_count < MAX_STATES);
	builder->state_map[builder->state_count++] =
		(struct state_map_entry){ offset, builder->now.done, builder->now.state,
					  builder->now.spilled };
}

void builder_change(struct builder *builder, unsigned set, unsigned cleared)
{
	builder->now.state = (builder->now.state | set) & ~cleared;
	builder_mark(builder);
}

void builder_retire(struct builder *builder)
{
	builder->now.done++;
	builder_change(builder, 0, STATE_UNSTABLE);
}

void builder_free_r11(struct builder *builder)
{
	if (builder->now.state & STATE_R11_LIVE)
		emit_local(&builder->out, OPCODE_STORE, R11, LOCAL_R11);
	if (!builder->pointer_is_saved)
		emit_local(&builder->out, OPCODE_STORE, R11, LOCAL_POINTER);
	builder->pointer_is_saved = true;
	builder_change(builder, STATE_POINTER_SPILLED, STATE_R11_LIVE);
}

void builder_want_r11(struct builder *builder)
{
	if (builder->now.state & STATE_R11_LIVE)
		return;
	builder_free_r11(builder);
	emit_local(&builder->out, OPCODE_LOAD, R11, LOCAL_R11);
	builder_change(builder, STATE_R11_LIVE, 0);
}

void builder_want_pointer(struct builder *builder)
{
	if (!(builder->now.state & STATE_POINTER_SPILLED))
		return;
	builder_free_r11(builder);
	emit_local(&builder->out, OPCODE_LOAD, R11, LOCAL_POINTER);
	builder_change(builder, 0, STATE_POINTER_SPILLED);
}

void builder_spill(struct builder *builder, enum x86_register reg)
{
	if (builder->now.spilled == reg)
		return;
	builder_unspill(builder);
	if (builder->saved != reg)
		emit_local(&builder->out, OPCODE_STORE, reg, LOCAL_SPILL);
	builder->saved = reg;
	builder->now.spilled = reg;
	builder_mark(builder);
}

void builder_unspill(struct builder *builder)
{
	if (builder->now.spilled == NO_REGISTER)
		return;
	emit_local(&builder->out, OPCODE_LOAD, builder->now.spilled, LOCAL_SPILL);
	builder->now.spilled = NO_REGISTER;
	builder_mark(builder);
}

void builder_note_writes(struct builder *builder, const struct guest_insn *insn)
{
	if (insn->registers >> builder->saved & 1)
		builder->saved = NO_REGISTER;
}

/* INSN with another way to address its operand: MODE and RM, and then DISPLACEMENT. */
static void copy_readdressed(struct code_writer *out, const struct guest_insn *insn, unsigned mode,
			     unsigned rm, uint32_t displacement)
{
	size_t rest = insn->modrm_at + 1 + sizeof(displacement);

	emit_bytes(out, insn->code, insn->modrm_at);
	EMIT(out, modrm(mode, insn->code[insn->modrm_at] >> FIELD_SHIFT, rm));
	if (rm == RM_SIB)
		EMIT(out, modrm(SCALE_1, SIB_NO_INDEX, SIB_NO_BASE));
	if (mode == MODE_MEMORY && rm == RM_RIP)
		note_relocation(out, RELOCATE_PC_RELATIVE);
	emit_32(out, displacement);
	emit_bytes(out, insn->code + rest, insn->size - rest);
}

/* One that needs no change of prefix. No instruction with a memory operand uses all three. */
static enum x86_register unused_base(const struct guest_insn *insn)
{
	unsigned used = insn->registers;
	unsigned bank = insn->extends_base ? R8 : RAX;

	if (!(used >> (bank + RSI) & 1))
		return bank + RSI;
	return bank + (used >> (bank + RDI) & 1 ? RCX : RDI);
}

void builder_copy(struct builder *builder, const struct guest_insn *insn)
{
	struct code_writer *out = &builder->out;
	uint64_t distance = insn->target - (emit_address(out) + insn->size);

	if (!insn->is_pc_relative) {
		emit_bytes(out, insn->code, insn->size);
	} else if (fits_32_bits(distance)) {
		copy_readdressed(out, insn, MODE_MEMORY, RM_RIP, distance);
	} else if (fits_32_bits(insn->target) && !insn->extends_index &&
		   insn->size < MAX_INSN_SIZE) {
		copy_readdressed(out, insn, MODE_MEMORY, RM_SIB, insn->target);
	} else {
		enum x86_register base = unused_base(insn);

		builder_spill(builder, base);
		emit_load_constant(out, base, insn->target);
		copy_readdressed(out, insn, MODE_DISPLACEMENT_32, base & FIELD_MASK, 0);
	}
	builder_note_writes(builder, insn);
}

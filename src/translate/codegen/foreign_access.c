/*
 * What a block does while the process has foreign memory. Each read looks its address up in a
 * filter. One that may be foreign takes a detour after the block, where the recorder's runtime
 * decides. Results lie beyond the ring pointer until their instruction has run, so a thread that
 * stops before that has logged nothing.
 */
#include "src/translate/codegen/translation.h"

#include <assert.h>

/* The bytes of INSN's operand, from its ModRM byte to the end of its displacement. */
struct operand_bytes {
	unsigned mode;
	bool has_sib;
	size_t size;
};

static struct operand_bytes operand_bytes_of(const struct guest_insn *insn)
{
	const uint8_t *operand = insn->code + insn->modrm_at;
	struct operand_bytes ret = { *operand >> MODE_SHIFT, (*operand & FIELD_MASK) == RM_SIB };
	bool has_no_base = (operand[ret.has_sib] & FIELD_MASK) == SIB_NO_BASE;

	ret.size = 1 + ret.has_sib;
	if (ret.mode == MODE_DISPLACEMENT_8)
		ret.size++;
	else if (ret.mode == MODE_DISPLACEMENT_32 || has_no_base)
		ret.size += sizeof(int32_t);
	return ret;
}

void emit_address_to_rcx(struct code_writer *out, const struct guest_insn *insn)
{
	const uint8_t *operand = insn->code + insn->modrm_at;
	struct operand_bytes bytes = operand_bytes_of(insn);
	bool is_scaled = insn->access.displacement_scale > 1;

	if (insn->is_pc_relative) {
		emit_load_constant(out, RCX, insn->target);
		return;
	}
	EMIT(out, REX_W | (insn->extends_index ? REX_X : 0) | (insn->extends_base ? REX_B : 0),
	     OPCODE_LEA, modrm(is_scaled ? MODE_DISPLACEMENT_32 : bytes.mode, RCX, *operand));
	emit_bytes(out, operand + 1, bytes.size - 1 - is_scaled);
	if (is_scaled)
		emit_32(out, (int8_t)operand[bytes.size - 1] * insn->access.displacement_scale);
}

/* With rcx spilled and r11 free. The two ways back are described in src/recorder/runtime. */
static void call_runtime(struct builder *builder, const struct guest_insn *insn, unsigned request)
{
	struct code_writer *out = &builder->out;
	uint32_t start = out->part->used;

	EMIT(out, REX_W | REX_R, OPCODE_LEA, modrm(MODE_MEMORY, R11, RM_RIP));
	emit_displacement(out, start);
	EMIT(out, OPCODE_LOAD_IMMEDIATE + RCX);
	emit_32(out, request | insn->access.size);
	emit_jump_through_local(out, LOCAL_FOREIGN);
	assert(out->part->used == start + FOREIGN_CALL_SIZE);
}

/* The runtime does the whole copy if its source is foreign, and leaves nothing for INSN. */
static void check_copy(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;

	builder_spill(builder, RCX);
	builder_free_r11(builder);
	call_runtime(builder, insn, FOREIGN_COPY);
	builder_unspill(builder);
	builder_want_pointer(builder);
	log_next_exit(work, true);
}

struct detour *check_foreign_access(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;

	if (insn->access.kind == ACCESS_COPY) {
		check_copy(work, insn);
		return NULL;
	}
	if (insn->uses_r11)
		builder_want_r11(builder);
	if (insn->registers >> RCX & 1)
		builder_unspill(builder);
	builder_spill(builder, RCX);
	emit_address_to_rcx(out, insn);
	EMIT(out, OPCODE_ESCAPE, OPCODE_BSWAP + RCX);
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RCX, RCX));
	EMIT(out, PREFIX_GS, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE,
	     modrm(MODE_DISPLACEMENT_32, RCX, RCX));
	emit_32(out, SHARED_FOREIGN + FOREIGN_FILTER);

	/* A taken branch at each load would swamp the predictor, so the jump lies inside a nop. */
	uint32_t may_be_foreign = emit_short_jump(out, OPCODE_JRCXZ);
	EMIT(out, OPCODE_ESCAPE, OPCODE_LONG_NOP, modrm(MODE_DISPLACEMENT_32, 0, RM_SIB));
	emit_label(out, may_be_foreign);
	emit_jump(out, 0);

	assert(work->detour_count < MAX_BLOCK_CHECKED_INSNS);
	struct detour *detour = &work->detours[work->detour_count++];
	*detour = (struct detour){
		.insn = insn,
		.exit = work->logged,
		.before = out->part->used,
		.state = builder->now,
		.pointer_is_saved = builder->pointer_is_saved,
	};
	return detour;
}

void end_foreign_access(struct builder *builder, struct detour *detour)
{
	detour->after = builder->out.part->used;
	/* That is what the detour leaves in the spill field. */
	if (builder->saved != RCX)
		builder->saved = NO_REGISTER;
}

/* From a state in which the local state has both values of r11, to OFFSET in the block. */
static void rejoin(struct builder *builder, const struct detour *detour, uint32_t offset)
{
	builder_change(builder, STATE_UNSTABLE, 0);
	emit_local(&builder->out, OPCODE_LOAD, R11,
		   detour->state.state & STATE_R11_LIVE ? LOCAL_R11 : LOCAL_POINTER);
	emit_jump(&builder->out, offset);
}

/* One that needs no SIB byte and no change of prefix. No instruction uses all of them. */
static enum x86_register unused_base(const struct guest_insn *insn)
{
	static const enum x86_register choices[] = { RCX, RAX, RDX, RSI, RDI, RBP };
	unsigned bank = insn->extends_base ? R8 : RAX;
	size_t i = 0;

	while (i + 1 < ARRAY_SIZE(choices) && (insn->registers >> (bank + choices[i]) & 1))
		i++;
	return bank + choices[i];
}

/* The instruction reads the runtime's copy, so it uses the very bytes that were logged. */
static void load_from_copy(struct builder *builder, const struct guest_insn *insn)
{
	struct code_writer *out = &builder->out;
	enum x86_register base = unused_base(insn);
	size_t rest = insn->modrm_at + operand_bytes_of(insn).size;

	builder_spill(builder, base);
	emit_local(out, OPCODE_LOAD, base, LOCAL_ACCESS);
	emit_bytes(out, insn->code, insn->modrm_at);
	EMIT(out, modrm(MODE_DISPLACEMENT_8, insn->code[insn->modrm_at] >> FIELD_SHIFT, base), 0);
	emit_bytes(out, insn->code + rest, insn->size - rest);
	builder_note_writes(builder, insn);
	begin_logging(builder);

	EMIT(out, REX_W | REX_R | REX_B, OPCODE_LEA, modrm(MODE_DISPLACEMENT_8, R11, R11),
	     align_up(insn->access.size, sizeof(uint64_t)) / sizeof(uint64_t) * RESULT_WORDS *
		     RING_WORD_SIZE);
}

/* Loads rcx with up to eight of SIZE bytes, from OFFSET beyond where it points. */
static void emit_load_through_rcx(struct code_writer *out, size_t size, uint8_t offset)
{
	if (size < sizeof(uint32_t))
		EMIT(out, OPCODE_ESCAPE, size == 1 ? OPCODE_MOVZX_BYTE : OPCODE_MOVZX_WORD);
	else
		EMIT(out, size == sizeof(uint32_t) ? REX : REX_W, OPCODE_LOAD);
	EMIT(out, modrm(MODE_DISPLACEMENT_8, RCX, RCX), offset);
}

/* It must act on the memory itself to be atomic, so all that it gives the program is logged. */
static void update_in_place(struct builder *builder, const struct guest_insn *insn)
{
	builder_unspill(builder);
	builder_copy(builder, insn);
	begin_logging(builder);

	builder_spill(builder, RCX);
	for (size_t done = 0; done < insn->access.size; done += sizeof(uint64_t)) {
		emit_local(&builder->out, OPCODE_LOAD, RCX, LOCAL_ACCESS);
		emit_load_through_rcx(&builder->out, insn->access.size, done);
		emit_result(&builder->out, RCX);
	}
	builder_unspill(builder);
	log_outputs(builder, insn);
}

static void emit_detour(struct builder *builder, const struct detour *detour)
{
	static const unsigned requests[] = {
		[ACCESS_LOAD] = FOREIGN_LOAD,
		[ACCESS_UPDATE] = FOREIGN_UPDATE,
		[ACCESS_OTHER] = FOREIGN_STEP,
	};
	const struct guest_insn *insn = detour->insn;
	struct code_writer *out = &builder->out;
	int32_t distance = (int32_t)(out->part->used - detour->before);

	memcpy(out->arena->bytes + detour->before - sizeof(distance), &distance, sizeof(distance));
	builder->now = detour->state;
	builder->pointer_is_saved = detour->pointer_is_saved;
	builder->saved = RCX;
	builder_mark(builder);
	if (insn->registers >> RCX & 1)
		emit_local(out, OPCODE_LOAD, RCX, LOCAL_SPILL);
	emit_address_to_rcx(out, insn);
	emit_local(out, OPCODE_STORE, RCX, LOCAL_ACCESS);
	builder_free_r11(builder);
	call_runtime(builder, insn, requests[insn->access.kind]);

	struct machine_state returned = builder->now;
	uint32_t is_private = out->part->used;
	rejoin(builder, detour, detour->before);
	assert(out->part->used == is_private + FOREIGN_REJOIN_SIZE);
	if (insn->access.kind == ACCESS_OTHER)
		return;

	builder->now = returned;
	builder_mark(builder);
	if (insn->uses_r11)
		builder_want_r11(builder);
	if (insn->access.kind == ACCESS_LOAD)
		load_from_copy(builder, insn);
	else
		update_in_place(builder, insn);
	emit_exit_id(out, detour->exit);
	emit_local(out, OPCODE_STORE, R11, LOCAL_POINTER);
	/* The block may count on finding rcx there. */
	if (builder->saved != RCX)
		emit_local(out, OPCODE_STORE, RCX, LOCAL_SPILL);
	rejoin(builder, detour, detour->after);
}

void emit_detours(struct translation *work)
{
	for (size_t i = 0; i < work->detour_count; i++)
		emit_detour(&work->builder, &work->detours[i]);
}

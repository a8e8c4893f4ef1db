/*
 * Returns, and indirect jumps and calls. Each jumps through a table, by the low 16 bits of its
 * target, to a chain of stubs. A stub compares all 64, so a wild target never runs.
 */
#include "src/translate/codegen/translation.h"

/*
 * Leaves 0 in rcx if, and only if, it held VALUE. It needs no flags and no second register.
 * IN_FULL makes the code as long as any address of the program's could need.
 */
static void subtract_from_rcx(struct code_writer *out, uint64_t value, bool in_full)
{
	const int most_parts = 2;
	int32_t low = (int32_t)-value;
	uint64_t rest = __builtin_bswap64(value + low);

	emit_add_to_rcx(out, low);
	if (!rest)
		return;
	emit_swap_rcx(out);
	for (int parts = 0; rest || (in_full && parts < most_parts); parts++) {
		uint64_t part = MIN(rest, (uint64_t)INT32_MAX + 1);

		emit_add_to_rcx(out, (int32_t)-part);
		rest -= part;
	}
}

void relocate_comparison(struct arena *arena, uint32_t offset, uint64_t address)
{
	struct arena_part part = { offset, arena->size };

	subtract_from_rcx(&(struct code_writer){ arena, &part }, address, true);
}

void compare_rcx(struct code_writer *out, uint64_t address)
{
	bool may_move = out->arena->is_relocatable && !fits_32_bits(address);
	uint8_t *start = out->arena->bytes + out->part->used;

	if (may_move)
		note_relocation(out, RELOCATE_COMPARISON);
	subtract_from_rcx(out, address, may_move);
	if (may_move)
		memcpy(start, &address, sizeof(address));
}

/* Indirect branches come here if the low bits of their target match. */
void emit_ibl_stub(struct translation *work)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;

	builder->now.spilled = RCX;
	builder_change(builder, STATE_TARGET_SAVED, 0);
	emit_local(out, OPCODE_LOAD, RCX, LOCAL_TARGET);
	compare_rcx(out, work->plan->insns[0].address);

	uint32_t matches = emit_short_jump(out, OPCODE_JRCXZ);
	work->chain = emit_literal(out, 0);
	emit_jump_through(out, work->chain);
	emit_label(out, matches);
	emit_local(out, OPCODE_LOAD, RCX, LOCAL_SPILL);
	builder->now = (struct machine_state){ .spilled = NO_REGISTER };
}

/* Writes a move to rcx from the operand of an indirect jump or call. */
static void load_operand(struct code_writer *out, const struct guest_insn *insn)
{
	const uint8_t *operand = insn->code + insn->modrm_at;
	uint64_t distance = insn->target - emit_address(out);
	bool is_near = fits_32_bits(distance) && fits_32_bits(distance - MAX_INSN_SIZE);

	if (insn->is_pc_relative && !is_near)
		emit_load_constant(out, RCX, insn->target);
	if (insn->has_fs)
		EMIT(out, PREFIX_FS);
	if (insn->has_short_address)
		EMIT(out, PREFIX_ADDRESS_SIZE);

	if (!insn->is_pc_relative) {
		EMIT(out,
		     REX_W | (insn->extends_index ? REX_X : 0) | (insn->extends_base ? REX_B : 0),
		     OPCODE_LOAD, modrm(*operand >> MODE_SHIFT, RCX, *operand));
		emit_bytes(out, operand + 1, insn->size - insn->modrm_at - 1);
	} else if (is_near) {
		EMIT(out, REX_W, OPCODE_LOAD, modrm(MODE_MEMORY, RCX, RM_RIP));
		note_relocation(out, RELOCATE_PC_RELATIVE);
		emit_32(out, insn->target - (emit_address(out) + sizeof(int32_t)));
	} else {
		EMIT(out, REX_W, OPCODE_LOAD, modrm(MODE_MEMORY, RCX, RCX));
	}
}

static void pop_target(struct code_writer *out, const struct guest_insn *insn)
{
	uint8_t stack_top = modrm(SCALE_1, SIB_NO_INDEX, RSP);

	if (!insn->popped) {
		EMIT(out, OPCODE_POP + RCX);
		return;
	}
	EMIT(out, REX_W, OPCODE_LOAD, modrm(MODE_MEMORY, RCX, RM_SIB), stack_top);
	EMIT(out, REX_W, OPCODE_LEA, modrm(MODE_DISPLACEMENT_32, RSP, RM_SIB), stack_top);
	emit_32(out, sizeof(uint64_t) + insn->popped);
}

/* Does what INSN does, but for leaving the target in rcx and the local state. */
static void fetch_target(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;

	if (insn->registers >> RCX & 1)
		builder_unspill(builder);
	if (insn->uses_r11)
		builder_want_r11(builder);
	builder_spill(builder, RCX);
	if (insn->kind == INSN_RETURN)
		pop_target(out, insn);
	else
		load_operand(out, insn);
	if (insn->kind == INSN_CALL_INDIRECT)
		emit_call(work, insn);
	builder->now.state |= STATE_TARGET_IN_RCX;
	builder_retire(builder);

	emit_local(out, OPCODE_STORE, RCX, LOCAL_TARGET);
	builder_change(builder, STATE_TARGET_SAVED, STATE_TARGET_IN_RCX);
	builder_want_pointer(builder);
}

static void jump_to_ibl_stub(struct code_writer *out)
{
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RCX, RCX));
	EMIT(out, PREFIX_GS, OPCODE_INDIRECT, modrm(MODE_MEMORY, OPERATION_JMP, RM_SIB),
	     modrm(SCALE_8, RCX, SIB_NO_BASE));
	emit_32(out, SHARED_IBL_TABLE);
}

/* The pointer stays in r11: passing it through memory would hold up every later store to the ring.
 */
void translate_indirect(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	bool is_real = work->plan->has_real_calls;
	/* The check's short jump would not reach past a landing pad. */
	bool checks_last = is_real && insn->kind == INSN_CALL_INDIRECT;

	if (!checks_last)
		check_at_end(work);
	fetch_target(work, insn);
	if (checks_last && work->check.kind == CHECK_AT_END) {
		check_at_end(work);
		emit_local(&builder->out, OPCODE_LOAD, RCX, LOCAL_TARGET);
	}
	if (is_real && insn->kind == INSN_RETURN && !insn->popped)
		emit_real_return(builder);
	else
		jump_to_ibl_stub(&builder->out);
	add_exit(work, builder->now.done, 0, 0);
}

void translate_followed_indirect(struct translation *work, const struct guest_insn *insn,
				 uint64_t expected)
{
	struct builder *builder = &work->builder;
	struct code_writer stub = { work->arena, &work->arena->stubs };

	fetch_target(work, insn);
	subtract_from_rcx(&builder->out, expected, false);
	uint32_t as_expected = emit_short_jump(&builder->out, OPCODE_JRCXZ);
	emit_jump(&builder->out, stub.part->used);
	log_exit_in_stub(work);
	add_exit(work, builder->now.done, 0, 0);

	uint32_t is_full = compare_without_flags(&stub);
	emit_local(&stub, OPCODE_LOAD, RCX, LOCAL_TARGET);
	jump_to_ibl_stub(&stub);
	emit_label(&stub, is_full);
	add_ring_stub(work->arena, is_full);

	emit_label(&builder->out, as_expected);
	builder_change(builder, 0, STATE_TARGET_SAVED);
	builder_unspill(builder);
}

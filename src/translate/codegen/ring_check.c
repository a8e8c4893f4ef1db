/* The code with which a block makes sure that the ring has room. */
#include "src/translate/codegen/translation.h"

bool needs_check(const struct block_plan *plan, uint64_t target)
{
	uint64_t start = plan->insns[0].address;

	return plan->always_checks || target <= start ||
	       target / GRANULE_SIZE != start / GRANULE_SIZE;
}

struct ring_check plan_ring_check(const struct block_plan *plan)
{
	struct ring_check with_flags = { CHECK_NOWHERE };

	/* That is where a thread reports a call that has changed code. */
	if (plan->insns[plan->count - 1].kind == INSN_SYSCALL && !plan->records_values)
		return (struct ring_check){ CHECK_AT_END };
	for (size_t i = 0; i < plan->count; i++) {
		const struct guest_insn *insn = &plan->insns[i];

		if (insn->resets_flags && !insn->uses_r11)
			with_flags = (struct ring_check){ CHECK_WITH_FLAGS, i };
		if (with_flags.kind && insn->kind == INSN_CONDITIONAL &&
		    needs_check(plan, way_out(insn)))
			return with_flags;
	}
	if (!ends_indirectly(plan) && !needs_check(plan, plan->next))
		return (struct ring_check){ CHECK_NOWHERE };
	return with_flags.kind ? with_flags : (struct ring_check){ CHECK_AT_END };
}

uint32_t add_ring_stub(struct arena *arena, uint32_t resume)
{
	struct code_writer stub = { arena, &arena->stubs };
	uint32_t start = arena->stubs.used;

	emit_local(&stub, OPCODE_STORE, R11, LOCAL_POINTER);
	EMIT(&stub, REX_W | REX_R, OPCODE_LEA, modrm(MODE_MEMORY, R11, RM_RIP));
	emit_displacement(&stub, resume);
	emit_jump(&stub, runtime_layout.ring);
	return start;
}

void check_with_flags(struct builder *builder)
{
	struct code_writer *out = &builder->out;

	builder_want_pointer(builder);
	emit_local(out, OPCODE_CMP, R11, LOCAL_LIMIT);
	builder_change(builder, STATE_UNSTABLE, 0);
	emit_jump_if(out, CONDITION_ABOVE_OR_EQUAL, out->arena->stubs.used);
	add_ring_stub(out->arena, out->part->used);
}

uint32_t compare_without_flags(struct code_writer *out)
{
	emit_local(out, OPCODE_LOAD, RCX, LOCAL_NEGATED_LIMIT);
	EMIT(out, REX_W | REX_X, OPCODE_LEA, modrm(MODE_MEMORY, RCX, RM_SIB),
	     modrm(SCALE_1, R11, RCX));
	emit_swap_rcx(out);
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE, modrm(MODE_REGISTER, RCX, RCX));
	return emit_short_jump(out, OPCODE_JRCXZ);
}

uint32_t add_checking_exit(struct arena *arena)
{
	struct code_writer stub = { arena, &arena->stubs };

	emit_local(&stub, OPCODE_STORE, RCX, LOCAL_SPILL);
	uint32_t is_full = compare_without_flags(&stub);
	emit_local(&stub, OPCODE_LOAD, RCX, LOCAL_SPILL);
	uint32_t jump = emit_exit_jump(&stub);
	emit_label(&stub, is_full);
	add_ring_stub(arena, is_full);
	return jump;
}

void check_at_end(struct translation *work)
{
	if (work->check.kind != CHECK_AT_END)
		return;
	builder_want_pointer(&work->builder);
	builder_spill(&work->builder, RCX);
	work->full_jump = compare_without_flags(&work->builder.out);
	work->full_state = work->builder.now;
}

void finish_check_at_end(struct translation *work)
{
	struct builder *builder = &work->builder;

	if (work->check.kind != CHECK_AT_END)
		return;
	builder->now = work->full_state;
	builder_mark(builder);
	emit_label(&builder->out, work->full_jump);
	emit_jump(&builder->out, add_ring_stub(work->arena, work->full_jump));
}

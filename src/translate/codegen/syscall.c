/* The code for a system call. */
#include "src/translate/codegen/translation.h"

enum {
	JUMP_SIZE = 5,
};

_Static_assert(TIMESTAMP_SCALE == 1 << SCALE_4, "the code scales by that");

static void store_in_entry(struct code_writer *out, enum x86_register reg, size_t offset)
{
	EMIT(out, PREFIX_GS, OPCODE_STORE, modrm(MODE_MEMORY, reg, RM_SIB),
	     modrm(SCALE_4, RCX, SIB_NO_BASE));
	emit_32(out, LOCAL_TIMESTAMPS + offset);
}

static void add_to_rax(struct code_writer *out, uint8_t value)
{
	EMIT(out, REX_W, OPCODE_LEA, modrm(MODE_DISPLACEMENT_8, RAX, RAX), value);
}

/*
 * Notes when a call begins or ends. It runs with the pointer saved, and changes rcx. rdtsc can be
 * made to fault, so the state is stable up to and at it.
 */
static void emit_timestamp(struct builder *builder, bool is_before_call)
{
	struct code_writer *out = &builder->out;

	emit_local(out, OPCODE_LOAD, RCX, LOCAL_NEXT_TIMESTAMP);
	uint32_t may_not = emit_short_jump(out, OPCODE_JRCXZ);
	emit_local(out, OPCODE_STORE, RAX, LOCAL_RAX);
	emit_local(out, OPCODE_STORE, RDX, LOCAL_RDX);
	EMIT(out, OPCODE_ESCAPE, OPCODE_RDTSC);
	builder_change(builder, STATE_UNSTABLE, 0);

	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RCX, RCX));
	store_in_entry(out, RAX, offsetof(struct tsc_entry, ticks));
	store_in_entry(out, RDX, offsetof(struct tsc_entry, ticks) + sizeof(uint32_t));
	emit_local(out, OPCODE_LOAD, RAX, LOCAL_POINTER);
	if (is_before_call)
		add_to_rax(out, TIMESTAMP_BEFORE_CALL);
	store_in_entry(out, RAX, offsetof(struct tsc_entry, pointer));
	emit_local(out, OPCODE_LOAD, RAX, LOCAL_LAPS);
	store_in_entry(out, RAX, offsetof(struct tsc_entry, laps));
	emit_local(out, OPCODE_LOAD, RAX, LOCAL_NEXT_TIMESTAMP);
	add_to_rax(out, TIMESTAMP_STEP);
	emit_local(out, OPCODE_STORE, RAX, LOCAL_NEXT_TIMESTAMP);

	emit_local(out, OPCODE_LOAD, RAX, LOCAL_RAX);
	emit_local(out, OPCODE_LOAD, RDX, LOCAL_RDX);
	emit_label(out, may_not);
	builder_change(builder, 0, STATE_UNSTABLE);
}

void translate_syscall(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;

	builder_free_r11(builder);
	builder_spill(builder, RCX);
	emit_timestamp(builder, true);
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RCX, RAX));
	EMIT(out, PREFIX_GS, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE,
	     modrm(MODE_DISPLACEMENT_32, RCX, RCX));
	emit_32(out, SHARED_FILTER);
	uint32_t unfiltered = emit_short_jump(out, OPCODE_JRCXZ);
	EMIT(out, REX_W | REX_R, OPCODE_LEA, modrm(MODE_MEMORY, R11, RM_RIP));
	emit_32(out, JUMP_SIZE);
	emit_jump(out, runtime_layout.syscall);
	emit_label(out, unfiltered);

	work->syscall = out->part->used;
	if (work->plan->records_values)
		emit_recorded_syscall(out);
	else
		EMIT(out, OPCODE_ESCAPE, OPCODE_SYSCALL);
	builder->now.spilled = NO_REGISTER;
	builder->saved = NO_REGISTER;
	builder->now.state |= STATE_R11_LIVE | STATE_AFTER_SYSCALL;
	builder_retire(builder);
	emit_timestamp(builder, false);
	emit_load_constant(out, RCX, insn->address + insn->size);
	builder_change(builder, 0, STATE_AFTER_SYSCALL);
}

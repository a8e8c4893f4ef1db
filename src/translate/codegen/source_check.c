/* The code with which a block finds out that the program has rewritten its source. */
#include "src/translate/codegen/translation.h"

enum {
	/* More than the code of a comparison takes, and than the source that it compares. */
	COMPARISON_REACH = MAX_TRANSLATION_SIZE,
};

struct comparison {
	struct code_writer *out;
	uint64_t address;
	const uint8_t *code;
	bool is_near;   /* The source is addressed by the PC. Otherwise r11 points to it. */
	uint32_t stale; /* Where to go, in the arena, if it differs. */
};

/* The operand for the source at OFFSET, in an instruction that has TRAILING bytes after it. */
static void emit_source(const struct comparison *work, unsigned reg, size_t offset, size_t trailing)
{
	struct code_writer *out = work->out;

	if (work->is_near) {
		EMIT(out, modrm(MODE_MEMORY, reg, RM_RIP));
		emit_32(out,
			work->address + offset - (emit_address(out) + sizeof(int32_t) + trailing));
	} else {
		EMIT(out, modrm(MODE_DISPLACEMENT_32, reg, R11));
		emit_32(out, offset);
	}
}

/* WIDTH is 1, 4 or 8. The last takes rax. */
static void compare_part(const struct comparison *work, size_t offset, size_t width)
{
	struct code_writer *out = work->out;
	uint8_t rex = work->is_near ? REX : REX_B;

	if (width == sizeof(uint64_t)) {
		EMIT(out, REX_W, OPCODE_LOAD_IMMEDIATE + RAX);
		emit_bytes(out, work->code + offset, width);
		EMIT(out, rex | REX_W, OPCODE_CMP);
		emit_source(work, RAX, offset, 0);
	} else {
		EMIT(out, rex, width == 1 ? OPCODE_ARITHMETIC_BYTE : OPCODE_ARITHMETIC);
		emit_source(work, OPERATION_CMP, offset, width);
		emit_bytes(out, work->code + offset, width);
	}
	emit_jump_if(out, CONDITION_NOT_EQUAL, work->stale);
}

static size_t width_for(size_t size)
{
	if (size >= sizeof(uint64_t))
		return sizeof(uint64_t);
	return size >= sizeof(uint32_t) ? sizeof(uint32_t) : 1;
}

static bool is_near(const struct code_writer *out, uint64_t address)
{
	uint64_t distance = address - emit_address(out);

	return fits_32_bits(distance - COMPARISON_REACH) &&
	       fits_32_bits(distance + COMPARISON_REACH);
}

static uint32_t add_stale_stub(struct arena *arena, uint64_t address)
{
	struct code_writer stub = { arena, &arena->stubs };
	uint32_t start = arena->stubs.used;

	emit_local(&stub, OPCODE_STORE, R11, LOCAL_POINTER);
	emit_load_constant(&stub, R11, address);
	emit_jump(&stub, runtime_layout.stale);
	return start;
}

void verify_source(struct builder *builder, const struct block_plan *plan)
{
	struct code_writer *out = &builder->out;
	uint64_t address = plan->insns[0].address;
	uint8_t code[MAX_BLOCK_INSNS * MAX_INSN_SIZE];
	size_t size = gather_code(plan, code);
	size_t width = width_for(size);
	struct comparison work = { out, address, code, is_near(out, address),
				   runtime_layout.stale };

	/* Passing the pointer through memory holds up the stores to the ring. */
	if (work.is_near)
		work.stale = add_stale_stub(out->arena, address);
	else
		builder_free_r11(builder);
	builder_spill(builder, RAX);
	EMIT(out, OPCODE_LAHF, OPCODE_ESCAPE, OPCODE_SETO, modrm(MODE_REGISTER, 0, RAX));
	emit_local_without_rex(out, OPCODE_STORE, RAX, LOCAL_FLAGS);
	builder_change(builder, STATE_FLAGS_SPILLED, 0);

	if (!work.is_near)
		emit_load_constant(out, R11, address);
	for (size_t compared = 0; compared < size; compared += width)
		compare_part(&work, MIN(compared, size - width), width);

	if (width == sizeof(uint64_t))
		emit_local_without_rex(out, OPCODE_LOAD, RAX, LOCAL_FLAGS);
	EMIT(out, OPCODE_ADD_AL, OVERFLOW_IF_ONE, OPCODE_SAHF);
	builder_change(builder, 0, STATE_FLAGS_SPILLED);
	builder_unspill(builder);
	builder_want_pointer(builder);
}

/* If we die, the page loses its protection. The thread then leaves as at a miss. */
void verify_watcher(struct builder *builder, const struct block_plan *plan)
{
	struct code_writer *out = &builder->out;

	builder_spill(builder, RCX);
	emit_load_local_byte(out, SHARED_OWNER_DIED);

	uint32_t is_alive = emit_short_jump(out, OPCODE_JRCXZ);
	emit_load_constant(out, RCX, plan->insns[0].address);
	emit_local(out, OPCODE_STORE, RCX, LOCAL_TARGET);
	emit_jump(out, runtime_layout.indirect);
	emit_label(out, is_alive);
	builder_unspill(builder);
}

/* Should a store fault, the saved pointer tells us which block has made it. */
void announce_stores(struct builder *builder, const struct block_plan *plan)
{
	for (size_t i = 0; i < plan->count && !builder->pointer_is_saved; i++) {
		if (!plan->insns[i].stores_outside_stack)
			continue;
		emit_local(&builder->out, OPCODE_STORE, R11, LOCAL_POINTER);
		builder->pointer_is_saved = true;
	}
}

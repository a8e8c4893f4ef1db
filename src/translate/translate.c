/* Turns the instructions of a plan into a block. Nothing here touches the red zone. */
#include "src/translate/builder.h"

enum {
	WORD_SIZE = sizeof(uint32_t),
	OVERFLOW_IF_ONE = 0x7f,
	BYTE_BITS = 8,
	LOOP_ALIGNMENT = 32,
};

/* Where a block makes sure that the ring has room. */
struct ring_check {
	enum {
		CHECK_NOWHERE,
		CHECK_WITH_FLAGS, /* Before instruction INDEX, which resets them. */
		CHECK_INLINE,     /* Before instruction INDEX, without flags. */
		CHECK_AT_END,     /* The same, before the last exit, and with no branch taken. */
	} kind;
	size_t index;
};

struct translation {
	struct builder builder;
	const struct block_plan *plan;
	struct arena *arena;
	struct ring_check check;
	uint32_t entry;
	uint32_t chain;
	uint32_t syscall;

	/* Of a check at the end: its short jump, and the state there. */
	uint32_t full_jump;
	struct point full_point;
};

static bool needs_check(const struct block_plan *plan, uint64_t target)
{
	uint64_t start = plan->insns[0].address;

	return plan->always_checks || target <= start ||
	       target / GRANULE_SIZE != start / GRANULE_SIZE;
}

static bool ends_indirectly(const struct block_plan *plan)
{
	return kind_is_indirect(plan->insns[plan->count - 1].kind);
}

static struct ring_check place_check(const struct block_plan *plan)
{
	struct ring_check with_flags = { CHECK_NOWHERE };

	for (size_t i = 0; i < plan->count; i++) {
		const struct guest_insn *insn = &plan->insns[i];

		if (insn->resets_flags && !insn->uses_r11)
			with_flags = (struct ring_check){ CHECK_WITH_FLAGS, i };
		if (insn->kind == INSN_CONDITIONAL && needs_check(plan, insn->target))
			return with_flags.kind ? with_flags
					       : (struct ring_check){ CHECK_INLINE, i };
	}
	if (!ends_indirectly(plan) && !needs_check(plan, plan->next))
		return (struct ring_check){ CHECK_NOWHERE };
	return with_flags.kind ? with_flags : (struct ring_check){ CHECK_AT_END };
}

/* Writes a stub that calls on the runtime and goes on at RESUME. Returns its offset. */
static uint32_t add_ring_stub(struct arena *arena, uint32_t resume)
{
	struct code_writer stub = { arena, &arena->stubs };
	uint32_t start = arena->stubs.used;

	emit_context(&stub, OPCODE_STORE, R11, CONTEXT_POINTER);
	EMIT(&stub, REX_W | REX_R, OPCODE_LEA, modrm(MODE_MEMORY, R11, RM_RIP));
	emit_displacement(&stub, resume);
	emit_jump(&stub, runtime_layout.ring);
	return start;
}

static void check_with_flags(struct builder *builder)
{
	struct code_writer *out = &builder->out;

	builder_want_pointer(builder);
	emit_context(out, OPCODE_CMP, R11, CONTEXT_LIMIT);
	builder_change(builder, POINT_UNSTABLE, 0);
	emit_jump_if(out, CONDITION_ABOVE_OR_EQUAL, out->arena->stubs.used);
	add_ring_stub(out->arena, out->part->used);
}

/* Leaves 0 in rcx if the ring is full; or, with INVERTED, if it is not. */
static void compare_without_flags(struct builder *builder, bool inverted)
{
	struct code_writer *out = &builder->out;

	builder_want_pointer(builder);
	builder_spill(builder, RCX);
	emit_context(out, OPCODE_LOAD, RCX, CONTEXT_NEGATED_LIMIT);
	emit_add_r11_to_rcx(out);
	if (inverted)
		EMIT(out, REX_W, OPCODE_UNARY, modrm(MODE_REGISTER, OPERATION_NOT, RCX));
	EMIT(out, REX_W, OPCODE_ESCAPE, OPCODE_BSWAP + RCX);
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE, modrm(MODE_REGISTER, RCX, RCX));
}

static void check_inline(struct builder *builder)
{
	struct code_writer *out = &builder->out;

	compare_without_flags(builder, true);
	uint32_t has_room = emit_short_jump(out, OPCODE_JRCXZ);
	emit_jump(out, add_ring_stub(out->arena, out->part->used + JUMP_SIZE));
	emit_label(out, has_room);
	builder_unspill(builder);
}

/* Leaves rcx spilled. */
static void check_at_end(struct translation *work)
{
	if (work->check.kind != CHECK_AT_END)
		return;
	compare_without_flags(&work->builder, false);
	work->full_jump = emit_short_jump(&work->builder.out, OPCODE_JRCXZ);
	work->full_point = work->builder.now;
}

static void finish_check_at_end(struct translation *work)
{
	struct builder *builder = &work->builder;

	if (work->check.kind != CHECK_AT_END)
		return;
	builder->now = work->full_point;
	builder_mark(builder);
	emit_label(&builder->out, work->full_jump);
	emit_jump(&builder->out, add_ring_stub(work->arena, work->full_jump));
}

/* Indirect branches come here if the low bits of their target match. */
static void emit_landing(struct translation *work)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;
	uint64_t negated = -work->plan->insns[0].address;

	builder->now.spilled = RCX;
	builder_change(builder, POINT_TARGET_IN_R11 | POINT_POINTER_SPILLED, 0);
	if (fits_32_bits(negated)) {
		EMIT(out, REX_W | REX_B, OPCODE_LEA, modrm(MODE_DISPLACEMENT_32, RCX, R11));
		emit_32(out, negated);
	} else {
		emit_load_constant(out, RCX, negated);
		emit_add_r11_to_rcx(out);
	}

	uint32_t matches = emit_short_jump(out, OPCODE_JRCXZ);
	work->chain = emit_literal(out, 0);
	emit_jump_through(out, work->chain);
	emit_label(out, matches);
	emit_context(out, OPCODE_LOAD, RCX, CONTEXT_SPILL);
	emit_context(out, OPCODE_LOAD, R11, CONTEXT_POINTER);
	builder->now = (struct point){ .spilled = NO_REGISTER };
}

static size_t gather_code(const struct block_plan *plan, uint8_t *code)
{
	size_t size = 0;

	for (size_t i = 0; i < plan->count; i++) {
		memcpy(code + size, plan->insns[i].code, plan->insns[i].size);
		size += plan->insns[i].size;
	}
	return size;
}

/* Leaves for the runtime unless the program's memory still holds what was translated. */
static void verify_source(struct builder *builder, const struct block_plan *plan)
{
	struct code_writer *out = &builder->out;
	uint8_t code[MAX_BLOCK_INSNS * MAX_INSN_SIZE];
	size_t size = gather_code(plan, code);
	size_t width = size < WORD_SIZE ? 1 : WORD_SIZE;

	builder_free_r11(builder);
	builder_spill(builder, RAX);
	EMIT(out, OPCODE_LAHF, OPCODE_ESCAPE, OPCODE_SETO, modrm(MODE_REGISTER, 0, RAX));
	EMIT(out, PREFIX_GS, OPCODE_STORE, modrm(MODE_MEMORY, RAX, RM_SIB),
	     modrm(SCALE_1, SIB_NO_INDEX, SIB_NO_BASE));
	emit_32(out, CONTEXT_FLAGS);
	builder_change(builder, POINT_FLAGS_SPILLED, 0);

	emit_load_constant(out, R11, plan->insns[0].address);
	for (size_t compared = 0; compared < size; compared += width) {
		size_t offset = MIN(compared, size - width);

		EMIT(out, REX_B, width == 1 ? OPCODE_ARITHMETIC_BYTE : OPCODE_ARITHMETIC,
		     modrm(MODE_DISPLACEMENT_32, OPERATION_CMP, R11));
		emit_32(out, offset);
		emit_bytes(out, code + offset, width);
		emit_jump_if(out, CONDITION_NOT_EQUAL, runtime_layout.stale);
	}

	EMIT(out, OPCODE_ADD_AL, OVERFLOW_IF_ONE, OPCODE_SAHF);
	builder_change(builder, 0, POINT_FLAGS_SPILLED);
	builder_unspill(builder);
	builder_want_pointer(builder);
}

/* Stores the id of the next exit. After the first, its low byte is usually all that differs. */
static void log_next_exit(struct translation *work, bool is_first)
{
	struct code_writer *out = &work->builder.out;
	exit_id id = work->arena->first_exit + work->arena->exits.count;

	if (is_first || id >> BYTE_BITS != (id - 1) >> BYTE_BITS) {
		EMIT(out, REX_B, OPCODE_STORE_IMMEDIATE, modrm(MODE_MEMORY, 0, R11));
		emit_32(out, id);
	} else {
		EMIT(out, REX_B, OPCODE_STORE_IMMEDIATE_BYTE, modrm(MODE_MEMORY, 0, R11), id);
	}
}

static void emit_entry(struct translation *work)
{
	struct builder *builder = &work->builder;

	work->entry = builder->out.part->used;
	builder_mark(builder);
	if (work->plan->changing)
		verify_source(builder, work->plan);
	EMIT(&builder->out, REX_W | REX_R | REX_B, OPCODE_LEA, modrm(MODE_DISPLACEMENT_8, R11, R11),
	     WORD_SIZE);
	builder->pointer_is_saved = false;
	builder_change(builder, POINT_ENTERED, 0);
	log_next_exit(work, true);
}

/* If it is DIRECT, its displacement is the last thing written. */
static void add_exit(struct translation *work, size_t insn_count, uint64_t target, bool direct)
{
	struct arena *arena = work->arena;

	arena->targets[arena->exits.count] = target;
	arena->exits.items[arena->exits.count++] = (struct exit){
		.jump = direct ? arena->code.used - sizeof(int32_t) : 0,
		.syscall = work->syscall,
		.insn_count = insn_count,
	};
}

static void emit_direct_exit(struct translation *work, size_t insn_count, uint64_t target)
{
	emit_patch_padding(&work->builder.out, 1);
	emit_jump(&work->builder.out, runtime_layout.direct);
	add_exit(work, insn_count, target, true);
}

/* loop and jrcxz have only a short form. */
static void translate_counted_branch(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;

	if (insn->has_short_address)
		EMIT(out, PREFIX_ADDRESS_SIZE);
	uint32_t taken = emit_short_jump(out, insn->opcode);
	builder_change(builder, POINT_UNSTABLE, 0);
	uint32_t not_taken = emit_short_jump(out, OPCODE_JMP_SHORT);
	emit_label(out, taken);
	emit_direct_exit(work, builder->now.done + 1, insn->target);
	emit_label(out, not_taken);
}

static void translate_conditional(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;

	builder_want_pointer(builder);
	if (insn->opcode >= OPCODE_LOOPNE) {
		translate_counted_branch(work, insn);
	} else {
		emit_patch_padding(&builder->out, 2);
		emit_jump_if(&builder->out, insn->opcode & CONDITION_MASK, runtime_layout.direct);
		add_exit(work, builder->now.done + 1, insn->target, true);
	}
	builder_retire(builder);
	log_next_exit(work, false);
}

/* A move to r11 from the operand of an indirect jump or call. */
static struct guest_insn load_of_target(const struct guest_insn *branch)
{
	struct guest_insn load = *branch;
	uint8_t operand = branch->code[branch->modrm_at];
	size_t rest = branch->size - branch->modrm_at - 1;

	load.size = 0;
	if (branch->has_fs)
		load.code[load.size++] = PREFIX_FS;
	if (branch->has_short_address)
		load.code[load.size++] = PREFIX_ADDRESS_SIZE;
	load.code[load.size++] = REX_W | REX_R | (branch->extends_index ? REX_X : 0) |
				 (branch->extends_base ? REX_B : 0);
	load.code[load.size++] = OPCODE_LOAD;
	load.modrm_at = load.size;
	load.code[load.size++] = modrm(operand >> MODE_SHIFT, R11, operand);
	memcpy(load.code + load.size, branch->code + branch->modrm_at + 1, rest);
	load.size += rest;
	return load;
}

static void pop_target(struct builder *builder, const struct guest_insn *insn)
{
	struct code_writer *out = &builder->out;
	uint8_t stack_top = modrm(SCALE_1, SIB_NO_INDEX, RSP);

	builder_free_r11(builder);
	if (!insn->popped) {
		EMIT(out, REX_B, OPCODE_POP + (R11 & FIELD_MASK));
		return;
	}
	EMIT(out, REX_W | REX_R, OPCODE_LOAD, modrm(MODE_MEMORY, R11, RM_SIB), stack_top);
	EMIT(out, REX_W, OPCODE_LEA, modrm(MODE_DISPLACEMENT_32, RSP, RM_SIB), stack_top);
	emit_32(out, sizeof(uint64_t) + insn->popped);
}

static void load_target(struct builder *builder, const struct guest_insn *insn)
{
	struct guest_insn load = load_of_target(insn);

	builder_unspill(builder);
	if (insn->uses_r11)
		builder_want_r11(builder);
	builder_free_r11(builder);
	builder_copy(builder, &load);
	if (insn->kind == INSN_CALL_INDIRECT)
		emit_push_constant(&builder->out, insn->address + insn->size);
}

static void translate_indirect(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;

	check_at_end(work);
	if (insn->kind == INSN_RETURN)
		pop_target(builder, insn);
	else
		load_target(builder, insn);
	builder->now.state |= POINT_TARGET_IN_R11;
	builder_retire(builder);

	builder_spill(builder, RCX);
	EMIT(out, REX_B, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RCX, R11));
	EMIT(out, PREFIX_GS, OPCODE_INDIRECT, modrm(MODE_MEMORY, OPERATION_JMP, RM_SIB),
	     modrm(SCALE_8, RCX, SIB_NO_BASE));
	emit_32(out, SHARED_LANDINGS);
	add_exit(work, builder->now.done, 0, false);
}

static void translate_syscall(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;

	builder_free_r11(builder);
	builder_spill(builder, RCX);
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RCX, RAX));
	EMIT(out, PREFIX_GS, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE,
	     modrm(MODE_DISPLACEMENT_32, RCX, RCX));
	emit_32(out, SHARED_FILTER);
	uint32_t unfiltered = emit_short_jump(out, OPCODE_JRCXZ);
	emit_jump(out, runtime_layout.syscall);
	emit_label(out, unfiltered);

	work->syscall = out->part->used;
	EMIT(out, OPCODE_ESCAPE, OPCODE_SYSCALL);
	builder->now.spilled = NO_REGISTER;
	builder->now.state |= POINT_R11_LIVE | POINT_AFTER_SYSCALL;
	builder_retire(builder);
	emit_load_constant(out, RCX, insn->address + insn->size);
	builder_change(builder, 0, POINT_AFTER_SYSCALL);
}

static void translate_insn(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;

	switch (insn->kind) {
	case INSN_PLAIN:
		if (insn->uses_r11)
			builder_want_r11(builder);
		builder_copy(builder, insn);
		builder_retire(builder);
		builder_unspill(builder);
		break;
	case INSN_CONDITIONAL:
		translate_conditional(work, insn);
		break;
	case INSN_CALL:
		emit_push_constant(&builder->out, insn->address + insn->size);
		builder_retire(builder);
		break;
	case INSN_JUMP:
		builder_retire(builder);
		break;
	case INSN_SYSCALL:
		translate_syscall(work, insn);
		break;
	default:
		translate_indirect(work, insn);
		break;
	}
}

static void emit_block(struct translation *work)
{
	const struct block_plan *plan = work->plan;
	struct builder *builder = &work->builder;

	if (plan->with_landing)
		emit_landing(work);
	emit_entry(work);
	for (size_t i = 0; i < plan->count; i++) {
		if (work->check.index == i && work->check.kind == CHECK_WITH_FLAGS)
			check_with_flags(builder);
		if (work->check.index == i && work->check.kind == CHECK_INLINE)
			check_inline(builder);
		translate_insn(work, &plan->insns[i]);
	}
	if (!ends_indirectly(plan)) {
		check_at_end(work);
		builder_unspill(builder);
		builder_want_pointer(builder);
		emit_direct_exit(work, plan->count, plan->next);
	}
	finish_check_at_end(work);
}

static struct block *describe(const struct translation *work)
{
	const struct block_plan *plan = work->plan;
	const struct builder *builder = &work->builder;
	uint8_t code[MAX_BLOCK_INSNS * MAX_INSN_SIZE];
	size_t code_size = gather_code(plan, code);
	size_t points_size = builder->point_count * sizeof(struct point);
	struct block *block = malloc(sizeof(*block) + plan->count * sizeof(struct block_insn) +
				     points_size + code_size);
	if (!block)
		return NULL;

	*block = (struct block){
		.address = plan->insns[0].address,
		.next = plan->next,
		.arena = work->arena,
		.mapping = plan->mapping,
		.start = builder->start,
		.entry = work->entry,
		.chain = work->chain,
		.changing = plan->changing,
		.insn_count = plan->count,
		.point_count = builder->point_count,
		.code_size = code_size,
	};
	for (size_t i = 0; i < plan->count; i++) {
		const struct guest_insn *insn = &plan->insns[i];

		block->insns[i] = (struct block_insn){ (int32_t)(insn->address - block->address),
						       insn->size, insn->kind, insn->popped };
	}
	block->points = memcpy(block->insns + plan->count, builder->points, points_size);
	block->code = memcpy(block->points + block->point_count, code, code_size);
	return block;
}

static bool is_loop(const struct block_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		if (insn_is_direct(plan->insns[i].kind) &&
		    plan->insns[i].target == plan->insns[0].address)
			return true;
	}
	return false;
}

struct bkt_error *translate(const struct block_plan *plan, struct arena *arena, struct block **ret)
{
	size_t first_exit = arena->exits.count;
	struct translation work;

	TRY(vector_reserve(&arena->exits, first_exit + plan->count + 1));
	TRY(vector_reserve(&arena->blocks, arena->blocks.count + 1));
	if (is_loop(plan))
		arena->code.used = align_up(arena->code.used, LOOP_ALIGNMENT);

	/* Field by field, to leave the large array of points alone. */
	work.builder.out = (struct code_writer){ arena, &arena->code };
	work.builder.start = arena->code.used;
	work.builder.now = (struct point){ .spilled = NO_REGISTER };
	work.builder.point_count = 0;
	work.builder.pointer_is_saved = false;
	work.plan = plan;
	work.arena = arena;
	work.check = place_check(plan);
	work.chain = 0;
	work.syscall = 0;
	work.full_jump = 0;
	emit_block(&work);

	*ret = describe(&work);
	if (!*ret) {
		arena->exits.count = first_exit;
		return error_no_memory();
	}
	for (size_t i = first_exit; i < arena->exits.count; i++)
		arena->exits.items[i].block = *ret;
	arena->blocks.items[arena->blocks.count++] = *ret;
	return NULL;
}

/* Turns the instructions of a plan into a block. Nothing here touches the red zone. */
#include "src/translate/codegen/translation.h"

#include <assert.h>

enum {
	LOOP_ALIGNMENT = 32,
	MAX_RELOCATIONS = MAX_TRANSLATION_SIZE / sizeof(int32_t),
};

size_t gather_code(const struct block_plan *plan, uint8_t *code)
{
	size_t size = 0;

	for (size_t i = 0; i < plan->count; i++) {
		memcpy(code + size, plan->insns[i].code, plan->insns[i].size);
		size += plan->insns[i].size;
	}
	return size;
}

/* After the first, the low byte of an id is usually all that differs from the one in the ring. */
static void log_exit(struct code_writer *out, exit_id id, exit_id logged)
{
	if (!logged || id / EXIT_ID_ALIGNMENT != logged / EXIT_ID_ALIGNMENT)
		emit_exit_id(out, id);
	else if (id != logged)
		EMIT(out, REX_B, OPCODE_STORE_IMMEDIATE_BYTE, modrm(MODE_MEMORY, 0, R11), id);
}

void log_next_exit(struct translation *work, bool is_first)
{
	const struct block_plan *plan = work->plan;
	exit_id id = next_exit_id(work);

	for (size_t i = work->builder.now.done; i < plan->count; i++) {
		if (plan->insns[i].seldom_leaves)
			id++;
		else if (plan->insns[i].kind == INSN_CONDITIONAL)
			break;
	}
	log_exit(&work->builder.out, id, is_first ? 0 : work->logged);
	work->logged = id;
}

void log_exit_in_stub(struct translation *work)
{
	log_exit(&(struct code_writer){ work->arena, &work->arena->stubs }, next_exit_id(work),
		 work->logged);
}

static void emit_entry(struct translation *work)
{
	struct builder *builder = &work->builder;

	work->entry = builder->out.part->used;
	builder_mark(builder);
	if (work->plan->changing)
		verify_source(builder, work->plan);
	if (work->plan->is_watched && work->plan->may_outlive_us)
		verify_watcher(builder, work->plan);
	EMIT(&builder->out, REX_W | REX_R | REX_B, OPCODE_LEA, modrm(MODE_DISPLACEMENT_8, R11, R11),
	     RING_WORD_SIZE);
	builder->pointer_is_saved = false;
	builder_change(builder, STATE_ENTERED, 0);
	log_next_exit(work, true);
	if (work->plan->is_watched)
		announce_stores(builder, work->plan);
}

void add_exit(struct translation *work, size_t insn_count, uint64_t target, uint32_t jump)
{
	struct arena *arena = work->arena;

	arena->targets[arena->exits.count] = target;
	arena->exits.items[arena->exits.count++] =
		(struct exit){ .jump = jump, .syscall = work->syscall, .insn_count = insn_count };
}

/* These three jump to OFFSET if INSN leaves the path, and return the offset of that displacement.
 */
static uint32_t branch_on_flags(struct code_writer *out, const struct guest_insn *insn,
				uint32_t offset)
{
	emit_patch_padding(out, 2);
	emit_jump_if(out, (insn->opcode & CONDITION_MASK) ^ insn->is_followed, offset);
	return out->part->used - sizeof(int32_t);
}

static uint32_t branch_on_count(struct builder *builder, const struct guest_insn *insn,
				uint32_t offset)
{
	struct code_writer *out = &builder->out;

	if (insn->has_short_address)
		EMIT(out, PREFIX_ADDRESS_SIZE);
	uint32_t taken = emit_short_jump(out, insn->opcode);
	builder_change(builder, STATE_UNSTABLE, 0);
	uint32_t not_taken = emit_short_jump(out, OPCODE_JMP_SHORT);
	emit_label(out, taken);
	emit_patch_padding(out, 1);
	emit_jump(out, offset);
	emit_label(out, not_taken);
	return out->part->used - sizeof(int32_t);
}

static uint32_t branch(struct builder *builder, const struct guest_insn *insn, uint32_t offset)
{
	if (is_counted_branch(insn))
		return branch_on_count(builder, insn, offset);
	return branch_on_flags(&builder->out, insn, offset);
}

static void translate_conditional(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	bool has_checked =
		work->check.kind == CHECK_WITH_FLAGS && work->check.index < builder->now.done;
	bool must_check = !has_checked && needs_check(work->plan, way_out(insn));
	uint32_t jump;

	builder_want_pointer(builder);
	if (!must_check && !insn->seldom_leaves) {
		jump = branch(builder, insn, runtime_layout.direct);
	} else {
		struct code_writer stub = { work->arena, &work->arena->stubs };

		branch(builder, insn, stub.part->used);
		log_exit_in_stub(work);
		jump = must_check ? add_checking_exit(work->arena) : emit_exit_jump(&stub);
	}
	builder_note_writes(builder, insn);
	builder_retire(builder);
	add_exit(work, builder->now.done, way_out(insn), jump);
	log_next_exit(work, false);
}

static uint64_t address_after(const struct block_plan *plan, const struct guest_insn *insn)
{
	return insn + 1 < plan->insns + plan->count ? insn[1].address : plan->next;
}

static void translate_insn(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;
	bool is_logged = work->plan->records_values && insn_is_logged(insn, work->plan->is_in_vdso);

	/* The check for foreign memory leaves rcx spilled, as the next may come before it is used.
	 */
	if (is_logged || (insn->registers >> RCX & 1) || insn->kind == INSN_CONDITIONAL)
		builder_unspill(builder);
	if (is_logged) {
		translate_logged(work, insn);
		return;
	}
	if (work->plan->records_values && insn->clears_x87_pointers) {
		translate_fnstenv(builder, insn);
		return;
	}
	switch (insn->kind) {
	case INSN_PLAIN:
		if (insn->code[0] == OPCODE_POPF)
			check_popped_flags(builder);
		if (insn->uses_r11)
			builder_want_r11(builder);
		builder_copy(builder, insn);
		builder_retire(builder);
		if (builder->now.spilled != RCX || work->plan->foreign_checks == CHECKS_NONE)
			builder_unspill(builder);
		break;
	case INSN_CONDITIONAL:
		translate_conditional(work, insn);
		break;
	case INSN_CALL:
		emit_call(work, insn);
		builder_retire(builder);
		break;
	case INSN_JUMP:
		builder_retire(builder);
		break;
	case INSN_SYSCALL:
		translate_syscall(work, insn);
		break;
	default:
		if (insn->is_followed)
			translate_followed_indirect(work, insn, address_after(work->plan, insn));
		else
			translate_indirect(work, insn);
		break;
	}
}

static void emit_block(struct translation *work)
{
	const struct block_plan *plan = work->plan;
	struct builder *builder = &work->builder;

	if (plan->with_ibl_stub)
		emit_ibl_stub(work);
	emit_entry(work);
	for (size_t i = 0; i < plan->count; i++) {
		struct detour *detour = NULL;

		if (work->check.index == i && work->check.kind == CHECK_WITH_FLAGS)
			check_with_flags(builder);
		if (plan_checks_access(plan, &plan->insns[i]))
			detour = check_foreign_access(work, &plan->insns[i]);
		translate_insn(work, &plan->insns[i]);
		if (detour)
			end_foreign_access(builder, detour);
	}
	if (!ends_indirectly(plan)) {
		check_at_end(work);
		builder_unspill(builder);
		builder_want_pointer(builder);
		add_exit(work, plan->count, plan->next, emit_exit_jump(&builder->out));
	}
	finish_check_at_end(work);
	emit_detours(work);
	add_landing_exit(work);
}

static struct block *describe(const struct translation *work, struct pool *pool)
{
	const struct block_plan *plan = work->plan;
	const struct builder *builder = &work->builder;
	uint8_t code[MAX_BLOCK_INSNS * MAX_INSN_SIZE];
	size_t code_size = gather_code(plan, code);
	size_t state_map_size = builder->state_count * sizeof(struct state_map_entry);
	struct block *block =
		pool_take(pool, sizeof(*block) + plan->count * sizeof(struct block_insn) +
					state_map_size + code_size);
	if (!block)
		return NULL;

	struct block_insn *insns = (void *)(block + 1);
	*block = (struct block){
		.address = plan->insns[0].address,
		.next = plan->next,
		.arena = work->arena,
		.mapping = plan->mapping,
		.start = builder->start,
		.entry = work->entry,
		.chain = work->chain,
		.changing = plan->changing,
		.is_watched = plan->is_watched,
		.is_superblock = plan->is_superblock,
		.insn_count = plan->count,
		.state_count = builder->state_count,
		.code_size = code_size,
	};
	for (size_t i = 0; i < plan->count; i++) {
		const struct guest_insn *insn = &plan->insns[i];

		insns[i] = (struct block_insn){ (int32_t)(insn->address - block->address),
						insn->size, insn->kind, insn->popped };
	}
	memcpy(mempcpy(insns + plan->count, builder->state_map, state_map_size), code, code_size);
	block_set_tables(block, insns);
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

struct bkt_error *translate(const struct block_plan *plan, struct arena *arena, struct pool *pool,
			    struct block **ret)
{
	size_t first_exit = arena->exits.count;
	struct translation work;

	TRY(vector_reserve(&arena->exits, first_exit + plan->count + 2));
	TRY(vector_reserve(&arena->blocks, arena->blocks.count + 1));
	if (arena->is_relocatable)
		TRY(vector_reserve(&arena->relocations,
				   arena->relocations.count + MAX_RELOCATIONS));
	arena_populate(arena, GUEST_PAGE_SIZE);
	if (plan->is_superblock && is_loop(plan))
		arena->code.used = align_up(arena->code.used, LOOP_ALIGNMENT);

	/* Field by field, to leave the large array of points alone. */
	work.builder.out = (struct code_writer){ arena, &arena->code };
	work.builder.start = arena->code.used;
	work.builder.now = (struct machine_state){ .spilled = NO_REGISTER };
	work.builder.state_count = 0;
	work.builder.pointer_is_saved = false;
	work.builder.saved = NO_REGISTER;
	work.plan = plan;
	work.arena = arena;
	work.check = plan_ring_check(plan);
	work.chain = 0;
	work.syscall = 0;
	work.landing_jump = 0;
	work.full_jump = 0;
	work.detour_count = 0;
	emit_block(&work);
	assert(arena->code.used <= arena->code.end && arena->stubs.used <= arena->stubs.end &&
	       arena->literals.used <= arena->literals.end);

	*ret = describe(&work, pool);
	if (!*ret) {
		arena->exits.count = first_exit;
		return error_no_memory();
	}
	for (size_t i = first_exit; i < arena->exits.count; i++)
		arena->exits.items[i].block = *ret;
	arena->blocks.items[arena->blocks.count++] = *ret;
	return NULL;
}

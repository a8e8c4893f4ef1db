/*
 * A block is a row of segments. A segment is counted and hashed as it begins, and multiplies the
 * hash at most once. It ends at a branch that has a choice, whose exit is then a bare jump, unless
 * that branch seldom leaves. Nothing here touches the program's stack.
 */
#include "src/replayer/cache/codegen.h"

#include "src/replayer/cache/generator.h"
#include "src/replayer/cache/insn_traits.h"
#include "src/replayer/sandbox/runtime.h"

enum {
	CONDITION_LESS = 12,
	NO_CHECK = MAX_PLAN_INSNS,
};

static void add_stub(struct generator *work, enum point_kind kind, uint32_t jump)
{
	work->stubs[work->stub_count++] = (struct stub){ point_here(work, kind), jump };
}

static void add_exit(struct generator *work, uint64_t target, uint32_t jump)
{
	struct point point = {
		.pc = target,
		.kind = POINT_MISS,
		.spilled = NO_REGISTER,
		.is_careful = work->now.is_careful,
	};

	work->stubs[work->stub_count++] = (struct stub){ point, jump };
}

static void swap_register(struct generator *work, enum x86_register reg, bool to_program)
{
	bool *has_own = reg == R10 ? &work->now.has_own_r10 : &work->now.has_own_r11;
	uint32_t theirs = reg == R10 ? SLOT_R10 : SLOT_R11;
	uint32_t ours = reg == R10 ? SLOT_HASH : SLOT_COUNTDOWN;

	if (*has_own == to_program)
		return;
	if (to_program || (work->changed_registers >> reg & 1))
		put_slot(work->out, OPCODE_STORE, reg, to_program ? ours : theirs);
	put_slot(work->out, OPCODE_LOAD, reg, to_program ? theirs : ours);
	work->changed_registers &= ~(1U << reg);
	*has_own = to_program;
}

static void give_registers(struct generator *work, const struct guest_insn *insn)
{
	for (enum x86_register reg = R10; reg <= R11; reg++) {
		if (insn->registers >> reg & 1)
			swap_register(work, reg, true);
	}
	work->changed_registers |= insn->written_registers;
}

static void take_registers(struct generator *work)
{
	swap_register(work, R10, false);
	swap_register(work, R11, false);
}

static void put_path_step(struct code_buffer *out, struct path_step step)
{
	if (step.multiplier == 1)
		PUT(out, REX_R | REX_B, OPCODE_LEA, modrm(MODE_DISPLACEMENT_32, R10, R10));
	else
		PUT(out, REX_R | REX_X | REX_B, OPCODE_LEA,
		    modrm(MODE_DISPLACEMENT_32, R10, RM_SIB), modrm(SCALE_8, R10, R10));
	put_32(out, step.addend);
}

/* A detour cannot take a multiplication back, so in its segment none comes after it. */
static size_t end_of_segment(const struct replay_plan *plan, size_t first)
{
	size_t cut = 0;

	if (plan->variant & VARIANT_CAREFUL)
		return first + 1;
	for (size_t i = first; i < plan->count; i++) {
		const struct guest_insn *insn = &plan->insns[i];

		if (may_go_backwards(insn) && cut)
			return cut;
		if (has_choice(insn) && !insn->seldom_leaves)
			return i + 1;
		if (may_go_backwards(insn) || insn->seldom_leaves)
			cut = i + 1;
	}
	return plan->count;
}

static void begin_segment(struct generator *work, size_t first)
{
	const struct replay_plan *plan = work->plan;
	struct code_buffer *out = work->out;
	size_t end = end_of_segment(plan, first);

	take_registers(work);
	if (plan->variant & VARIANT_CAREFUL) {
		PUT(out, REX_W | REX_R, OPCODE_EXCHANGE, modrm(MODE_REGISTER, R11, RCX));
		trap_if_rcx_is_zero(work, POINT_END);
		PUT(out, REX_W | REX_R, OPCODE_EXCHANGE, modrm(MODE_REGISTER, R11, RCX));
	}
	work->segment = work->done = NO_PATH_STEP;
	for (size_t i = first; i < end; i++)
		work->segment = path_extend(work->segment, &plan->insns[i]);
	work->now.pending = end - first;

	put_add(out, R11, -(int32_t)work->now.pending);
	put_path_step(out, work->segment);
}

_Static_assert(MAX_PLAN_INSNS + BLOCK_LEAD <= INT8_MAX, "a check compares with a signed byte");

/* The first instruction before which the flags are free for our use, if it comes soon enough. */
static size_t place_of_check(const struct replay_plan *plan)
{
	for (size_t i = 0; i < MIN(plan->count, (size_t)BLOCK_LEAD); i++) {
		if (has_choice(&plan->insns[i]))
			break;
		if (!plan->is_logged[i] && insn_overwrites_flags(&plan->insns[i]))
			return i;
	}
	return NO_CHECK;
}

/* What is left must cover this block, and the next one up to its own check. */
static void check_countdown(struct generator *work, size_t index)
{
	struct code_buffer *out = work->out;
	uint8_t needed = work->plan->count - index - work->now.pending + BLOCK_LEAD;

	if (work->now.has_own_r11)
		put_slot_with_immediate(out, OPCODE_ARITHMETIC_SHORT, OPERATION_CMP, SLOT_COUNTDOWN,
					needed, sizeof(needed));
	else
		PUT(out, REX_W | REX_B, OPCODE_ARITHMETIC_SHORT,
		    modrm(MODE_REGISTER, OPERATION_CMP, R11), needed);
	add_stub(work, POINT_NEAR_END, put_jump_if(out, CONDITION_LESS, 0));
}

/* Its trap lies just before the block, so that the usual way takes no jump. */
static void check_countdown_without_flags(struct generator *work, uint32_t near_end)
{
	spill(work, RCX);
	put_is_r11_enough(work->out, (int32_t)work->plan->count + BLOCK_LEAD);
	PUT(work->out, OPCODE_JRCXZ, near_end - (work->out->used + 2));
	unspill(work);
}

static void end_comparing(struct generator *work)
{
	put_slot(work->out, OPCODE_LOAD, R11, SLOT_COUNTDOWN);
	put_restore_flags(work->out);
	put_slot(work->out, OPCODE_LOAD, RAX, SLOT_SPILL);
}

/* Such a block follows no jump, so its code is in one piece. */
static void compare_source(struct generator *work)
{
	struct code_buffer *out = work->out;
	uint8_t code[MAX_PLAN_INSNS * MAX_INSN_SIZE];
	size_t size = 0;

	for (size_t i = 0; i < work->plan->count; i++) {
		memcpy(code + size, work->plan->insns[i].code, work->plan->insns[i].size);
		size += work->plan->insns[i].size;
	}

	uint32_t begin = put_short_jump(out, OPCODE_JMP_SHORT);
	uint32_t stale = out->used;
	end_comparing(work);
	trap(work, POINT_STALE);
	put_label(out, begin);

	size_t width = size < sizeof(uint32_t) ? 1 : sizeof(uint32_t);
	put_slot(out, OPCODE_STORE, RAX, SLOT_SPILL);
	put_save_flags(out);
	put_slot(out, OPCODE_STORE, R11, SLOT_COUNTDOWN);
	put_constant(out, R11, work->now.pc);
	for (size_t compared = 0; compared < size; compared += width) {
		size_t offset = MIN(compared, size - width);

		PUT(out, REX_B, width == 1 ? OPCODE_ARITHMETIC_BYTE : OPCODE_ARITHMETIC,
		    modrm(MODE_DISPLACEMENT_32, OPERATION_CMP, R11));
		put_32(out, offset);
		put_bytes(out, code + offset, width);
		put_jump_if(out, CONDITION_NOT_EQUAL, stale);
	}
	end_comparing(work);
}

static void generate_entry(struct generator *work, bool needs_check)
{
	struct code_buffer *out = work->out;
	uint32_t matches = 0;

	mark(work, POINT_OURS);
	if (work->plan->chain) {
		work->block->landing = out->used;
		put_slot(out, OPCODE_LOAD, RCX, SLOT_TARGET);
		put_subtract_from_rcx(out, work->now.pc);
		matches = put_short_jump(out, OPCODE_JRCXZ);
		work->block->chain_jump = put_jump(out, work->plan->chain);
	}

	uint32_t near_end = out->used;
	work->now.spilled = RCX;
	if (needs_check)
		trap(work, POINT_NEAR_END);
	if (matches) {
		put_label(out, matches);
		unspill(work);
	}
	work->now.spilled = NO_REGISTER;
	work->block->entry = out->used;
	if (needs_check)
		check_countdown_without_flags(work, near_end);
	if (work->plan->is_changing)
		compare_source(work);
}

static void copy_insn(struct generator *work, const struct guest_insn *insn)
{
	struct code_buffer *out = work->out;
	uint64_t distance = insn->target - (out->address + out->used + insn->size);

	if (!insn->is_pc_relative) {
		mark(work, POINT_INSN);
		/* So that a debug trap inside it is not taken for one after the last instruction.
		 */
		if (insn_repeats(insn))
			PUT(out, OPCODE_NOP);
		put_bytes(out, insn->code, insn->size);
	} else if (is_32_bits(distance)) {
		mark(work, POINT_INSN);
		put_readdressed(out, insn, MODE_MEMORY, RM_RIP, distance);
	} else if (is_32_bits(insn->target) && !insn->extends_index && insn->size < MAX_INSN_SIZE) {
		mark(work, POINT_INSN);
		put_readdressed(out, insn, MODE_MEMORY, RM_SIB, insn->target);
	} else {
		enum x86_register base = insn_unused_base(insn);

		spill(work, base);
		put_constant(out, base, insn->target);
		mark(work, POINT_INSN);
		put_readdressed(out, insn, MODE_DISPLACEMENT_32, base & FIELD_MASK, 0);
		unspill(work);
	}
}

/* As the recorded program's translation did. A watchpoint has already seen the fnstenv. */
static void clear_x87_pointers(struct generator *work, const struct guest_insn *insn)
{
	struct memory_operand operands[MAX_MEMORY_OPERANDS];

	if (!insn->clears_x87_pointers || !find_memory_operands(insn, operands))
		return;
	mark(work, POINT_OURS);
	spill(work, RCX);
	put_address(work->out, &operands[0]);
	for (size_t at = X87_POINTERS_START; at < X87_ENVIRONMENT_SIZE; at += sizeof(uint64_t)) {
		PUT(work->out, REX_W, OPCODE_STORE_IMMEDIATE, modrm(MODE_DISPLACEMENT_8, 0, RCX),
		    at);
		put_32(work->out, 0);
	}
	unspill(work);
}

/* One store of eight bytes, so that the load by the return is forwarded from it. */
static void push_return_address(struct generator *work, const struct guest_insn *insn)
{
	uint64_t value = insn->address + insn->size;

	if (is_32_bits(value)) {
		PUT(work->out, OPCODE_PUSH_IMMEDIATE);
		put_32(work->out, value);
		return;
	}
	PUT(work->out, OPCODE_INDIRECT, modrm(MODE_MEMORY, OPERATION_PUSH, RM_RIP));
	work->literals[work->literal_count++] =
		(struct literal){ value, put_displacement(work->out, 0) };
}

static void generate_jcc(struct generator *work, const struct guest_insn *insn)
{
	unsigned condition = (insn->opcode & CONDITION_MASK) ^ insn->is_followed;
	uint64_t target = insn->is_followed ? insn->address + insn->size : insn->target;

	if (work->now.pending == 1) {
		take_registers(work);
		add_exit(work, target, put_jump_if(work->out, condition, 0));
		return;
	}

	struct detour *detour = &work->detours[work->detour_count++];
	*detour = (struct detour){ work->now, work->changed_registers,
				   path_extend(work->done, insn).addend - work->segment.addend,
				   put_jump_if(work->out, condition, 0) };
	detour->state.pc = target;
	detour->state.pending--;
}

static void generate_conditional(struct generator *work, const struct guest_insn *insn)
{
	struct code_buffer *out = work->out;

	if (insn->opcode < OPCODE_LOOPNE) {
		generate_jcc(work, insn);
		return;
	}
	take_registers(work);
	if (insn->has_short_address)
		PUT(out, PREFIX_ADDRESS_SIZE);

	uint32_t taken = put_short_jump(out, insn->opcode);
	uint32_t not_taken = put_short_jump(out, OPCODE_JMP_SHORT);
	put_label(out, taken);
	add_exit(work, insn->target, put_jump(out, 0));
	put_label(out, not_taken);
}

/* It leads to a chain of landings, each of which compares the whole address. */
static void jump_through_table(struct code_buffer *out)
{
	PUT(out, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RCX, RCX));
	PUT(out, PREFIX_GS, OPCODE_INDIRECT, modrm(MODE_MEMORY, OPERATION_JMP, RM_SIB),
	    modrm(SCALE_8, RCX, SIB_NO_BASE));
	put_32(out, AREA_TABLE);
}

static void generate_indirect(struct generator *work, const struct guest_insn *insn)
{
	struct code_buffer *out = work->out;

	spill(work, RCX);
	mark(work, POINT_INSN);
	if (insn->kind == INSN_RETURN) {
		PUT(out, OPCODE_POP + RCX);
		if (insn->popped)
			put_add(out, RSP, insn->popped);
	} else if (insn->is_pc_relative) {
		put_constant(out, RCX, insn->target);
		if (insn->has_fs)
			PUT(out, PREFIX_FS);
		PUT(out, REX_W, OPCODE_LOAD, modrm(MODE_MEMORY, RCX, RCX));
	} else {
		put_load_target(out, insn);
	}
	if (insn->kind == INSN_CALL_INDIRECT)
		push_return_address(work, insn);
	put_slot(out, OPCODE_STORE, RCX, SLOT_TARGET);
	take_registers(work);
	if (work->plan->variant & VARIANT_CAREFUL) {
		put_jump(out, replay_runtime_layout.indirect_miss);
		return;
	}
	if (!insn->is_followed) {
		jump_through_table(out);
		return;
	}

	const struct replay_plan *plan = work->plan;
	bool is_last = insn + 1 == plan->insns + plan->count;
	put_subtract_from_rcx(out, is_last ? plan->next : insn[1].address);

	uint32_t as_expected = put_short_jump(out, OPCODE_JRCXZ);
	put_slot(out, OPCODE_LOAD, RCX, SLOT_TARGET);
	jump_through_table(out);
	put_label(out, as_expected);
	unspill(work);
}

static void generate_syscall(struct generator *work, const struct guest_insn *insn)
{
	take_registers(work);
	put_constant(work->out, RCX, insn->address + insn->size);
	put_slot(work->out, OPCODE_STORE, RCX, SLOT_TARGET);
	put_jump(work->out, replay_runtime_layout.after_syscall);
}

static void generate_probe(struct generator *work)
{
	const struct probe *probe = probe_set_find(work->plan->probes, work->now.pc);

	if (!probe)
		return;
	take_registers(work);
	spill(work, RCX);
	put_slot(work->out, OPCODE_LOAD, RCX, SLOT_PROBE_OFFSET);
	trap_if_rcx_is_zero(work, POINT_PROBES_FULL);
	put_probe_record(work->out, work->plan->probes, probe, work->now.pending);
	unspill(work);
}

/* Returns whether the block can go on after it. */
static bool generate_insn(struct generator *work, size_t index)
{
	const struct guest_insn *insn = &work->plan->insns[index];

	generate_probe(work);
	give_registers(work, insn);
	if (work->plan->is_logged[index]) {
		generate_logged(work, insn);
		return true;
	}

	struct memory_operand watched[MAX_MEMORY_OPERANDS];
	size_t count = find_watched_operands(work, insn, watched);
	for (size_t i = 0; i < count; i++)
		check_watched_before(work, &watched[i]);
	check_foreign_before(work, insn);
	switch (insn->kind) {
	case INSN_PLAIN:
		copy_insn(work, insn);
		clear_x87_pointers(work, insn);
		for (size_t i = 0; i < count; i++)
			check_watched_after(work, &watched[i]);
		check_foreign_after(work, insn);
		return true;
	case INSN_CONDITIONAL:
		generate_conditional(work, insn);
		return true;
	case INSN_CALL:
		mark(work, POINT_INSN);
		push_return_address(work, insn);
		return true;
	case INSN_JUMP:
		return true;
	case INSN_SYSCALL:
		generate_syscall(work, insn);
		return false;
	default:
		generate_indirect(work, insn);
		return insn->is_followed;
	}
}

static void generate_detour(struct generator *work, const struct detour *detour)
{
	struct code_buffer *out = work->out;

	work->now = detour->state;
	work->changed_registers = detour->changed_registers;
	set_displacement(out, detour->jump, out->used);
	mark(work, POINT_OURS);
	take_registers(work);
	put_add(out, R11, work->now.pending);
	put_path_step(out, (struct path_step){ 1, detour->addend });
	add_exit(work, work->now.pc, put_jump(out, 0));
}

static void generate_tail(struct generator *work)
{
	struct code_buffer *out = work->out;

	for (size_t i = 0; i < work->detour_count; i++)
		generate_detour(work, &work->detours[i]);
	for (struct stub *stub = work->stubs; stub < work->stubs + work->stub_count; stub++) {
		stub->point.offset = out->used;
		add_point(work, stub->point);
		set_displacement(out, stub->jump, out->used);
		if (stub->point.kind == POINT_MISS)
			work->block->exits[work->block->exit_count++] =
				(struct block_exit){ stub->point.pc, stub->jump, out->used };
		PUT(out, OPCODE_TRAP);
	}
	for (size_t i = 0; i < work->literal_count; i++) {
		out->used = align_up(out->used, sizeof(uint64_t));
		set_displacement(out, work->literals[i].user, out->used);
		put_bytes(out, &work->literals[i].value, sizeof(uint64_t));
	}
}

void generate_block(const struct replay_plan *plan, struct code_buffer *buffer,
		    point_vector *points, struct generated_block *ret)
{
	bool is_careful = plan->variant & VARIANT_CAREFUL;
	size_t check = is_careful ? NO_CHECK : place_of_check(plan);
	struct generator work = {
		.plan = plan,
		.out = buffer,
		.points = points,
		.block = ret,
		.now = { .pc = plan->insns[0].address,
			 .spilled = NO_REGISTER,
			 .is_careful = is_careful },
	};
	bool goes_on = true;

	ret->landing = 0;
	ret->exit_count = 0;
	generate_entry(&work, !is_careful && check == NO_CHECK);
	for (size_t i = 0; i < plan->count; i++) {
		work.now.pc = plan->insns[i].address;
		if (!work.now.pending)
			begin_segment(&work, i);
		if (i == check)
			check_countdown(&work, i);
		goes_on = generate_insn(&work, i);
		work.now.pending--;
		work.done = path_extend(work.done, &plan->insns[i]);
	}
	if (goes_on) {
		take_registers(&work);
		add_exit(&work, plan->next, put_jump(buffer, 0));
	}
	generate_tail(&work);
}

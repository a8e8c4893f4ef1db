/* The code that takes logged results: for rdtsc and its kin, and for reads of foreign memory. */
#include "src/replayer/cache/generator.h"

static void take_result(struct generator *work)
{
	struct code_buffer *out = work->out;

	put_slot(out, OPCODE_LOAD, RCX, SLOT_RESULT_INDEX);
	trap_if_rcx_is_zero(work, POINT_NO_RESULTS);
	put_add(out, RCX, 1);
	put_slot(out, OPCODE_STORE, RCX, SLOT_RESULT_INDEX);
	PUT(out, PREFIX_GS, REX_W, OPCODE_LOAD, modrm(MODE_MEMORY, RCX, RM_SIB),
	    modrm(SCALE_8, RCX, SIB_NO_BASE));
	put_32(out, AREA_RESULTS_END - sizeof(uint64_t));
}

void generate_logged(struct generator *work, const struct guest_insn *insn)
{
	struct code_buffer *out = work->out;

	spill(work, RCX);
	for (enum x86_register reg = RAX; reg <= R15; reg++) {
		if (!(insn->written_registers >> reg & 1))
			continue;
		take_result(work);
		if (reg == RCX)
			put_slot(out, OPCODE_STORE, RCX, SLOT_SPILL);
		else
			PUT(out, REX_W | (reg >= R8 ? REX_B : 0), OPCODE_STORE,
			    modrm(MODE_REGISTER, RCX, reg));
	}
	if (insn->writes_flags) {
		take_result(work);
		PUT(out, REX_W, OPCODE_EXCHANGE, modrm(MODE_REGISTER, RAX, RCX));
		put_restore_flags(out);
		PUT(out, REX_W, OPCODE_STORE, modrm(MODE_REGISTER, RCX, RAX));
	}
	unspill(work);
}

static void put_request(struct code_buffer *out, unsigned request)
{
	put_constant_in_slot(out, SLOT_FOREIGN_REQUEST, request);
}

/* Spills rcx, and leaves the operand's address there and in its slot. */
static void find_address(struct generator *work, const struct memory_operand *operand)
{
	spill(work, RCX);
	put_address(work->out, operand);
	put_slot(work->out, OPCODE_STORE, RCX, SLOT_FOREIGN_START);
}

/* Has the runtime do REQUEST if the address in rcx is foreign. If it is not, rcx is left 0. */
static void call_if_foreign(struct generator *work, unsigned request)
{
	struct code_buffer *out = work->out;
	uint32_t is_private = 0;

	if (!(request & (REQUEST_REPEATS | REQUEST_HAS_FS))) {
		PUT(out, OPCODE_ESCAPE, OPCODE_BSWAP + RCX);
		PUT(out, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RCX, RCX));
		PUT(out, PREFIX_GS, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE,
		    modrm(MODE_DISPLACEMENT_32, RCX, RCX));
		put_32(out, AREA_FOREIGN + FOREIGN_FILTER);

		uint32_t may_be_foreign = put_short_jump(out, OPCODE_JRCXZ);
		PUT(out, OPCODE_LOAD_IMMEDIATE + RCX);
		put_32(out, 0);
		is_private = put_short_jump(out, OPCODE_JMP_SHORT);
		put_label(out, may_be_foreign);
	}
	put_request(out, request);
	put_call(out, replay_runtime_layout.foreign_access);
	if (is_private)
		put_label(out, is_private);
}

static unsigned request_for(const struct memory_operand *operand)
{
	return operand->size | (operand->repeats ? REQUEST_REPEATS : 0) |
	       (operand->has_fs ? REQUEST_HAS_FS : 0);
}

/* No result tells what such a read gets, so it may go ahead only if its bytes are known. */
static bool reads_unlogged(const struct generator *work, const struct guest_insn *insn)
{
	return (work->plan->variant & VARIANT_FREE) || insn->has_fs ||
	       insn->access.kind == ACCESS_OTHER;
}

static void check_read(struct generator *work, const struct guest_insn *insn,
		       const struct memory_operand *operand)
{
	find_address(work, operand);
	if (reads_unlogged(work, insn)) {
		call_if_foreign(work, request_for(operand));

		uint32_t is_private = put_short_jump(work->out, OPCODE_JRCXZ);
		trap(work, POINT_UNLOGGED_READ);
		put_label(work->out, is_private);
	} else if (insn->access.kind != ACCESS_UPDATE) {
		call_if_foreign(work, request_for(operand) | REQUEST_RESULTS | REQUEST_JOURNAL);
	}
	unspill(work);
}

/* To leave a store out only leaves its bytes unknown. */
static bool is_plain_store(const struct memory_operand *operand)
{
	return operand->writes && !operand->reads && !operand->element_size && !operand->has_fs &&
	       !operand->is_short && operand->base != RSP && operand->size <= LARGEST_ACCESS;
}

static bool is_checked_read(const struct guest_insn *insn, const struct memory_operand *operand)
{
	return operand->reads && insn->access.kind != ACCESS_NONE &&
	       insn->access.kind != ACCESS_INDIRECT;
}

void check_foreign_before(struct generator *work, const struct guest_insn *insn)
{
	struct memory_operand operands[MAX_MEMORY_OPERANDS];
	size_t count = work->plan->checks_accesses ? find_memory_operands(insn, operands) : 0;

	/* We do not work out where these read, so any byte that is not known stops them. */
	if (count && insn->access.kind == ACCESS_INDIRECT && (work->plan->variant & VARIANT_FREE)) {
		put_constant_in_slot(work->out, SLOT_FOREIGN_START, 0);
		put_constant_in_slot(work->out, SLOT_FOREIGN_END, UINT32_MAX);
		trap(work, POINT_UNLOGGED_READ);
	}
	for (size_t i = 0; i < count; i++) {
		if (is_checked_read(insn, &operands[i]))
			check_read(work, insn, &operands[i]);
	}
	for (size_t i = 0; i < count; i++) {
		if (!is_plain_store(&operands[i]) || (operands[i].repeats && insn->has_fs))
			continue;
		find_address(work, &operands[i]);
		call_if_foreign(work, request_for(&operands[i]) | REQUEST_JOURNAL);
		unspill(work);
	}
}

/* It has run on stale bytes, for the sake of watchpoints. Now it gets its true outputs. */
void check_foreign_after(struct generator *work, const struct guest_insn *insn)
{
	struct code_buffer *out = work->out;

	if (!work->plan->checks_accesses || insn->access.kind != ACCESS_UPDATE ||
	    reads_unlogged(work, insn))
		return;
	spill(work, RCX);
	put_slot(out, OPCODE_LOAD, RCX, SLOT_FOREIGN_START);
	call_if_foreign(work, insn->access.size | REQUEST_RESULTS | REQUEST_JOURNAL);

	uint32_t is_private = put_short_jump(out, OPCODE_JRCXZ);
	uint32_t is_foreign = put_short_jump(out, OPCODE_JMP_SHORT);
	put_label(out, is_private);
	put_slot(out, OPCODE_LOAD, RCX, SLOT_SPILL);

	uint32_t done = put_jump(out, 0);
	put_label(out, is_foreign);
	unspill(work);
	generate_logged(work, insn);
	set_displacement(out, done, out->used);
}

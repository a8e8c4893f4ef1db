#include "replay/image/unwind.h"

#include <dwarf.h>

#include "replay/image/image_private.h"

enum {
	MAX_STACK_DEPTH = 32,

	X86_64_RBP = 6,
	A64_FP = 29,
	A64_LR = 30,
	A64_ADDRESS_BITS = 48, /* Above them, a saved return address may be signed. */
};

struct unwinder {
	const struct arch *arch;
	enum isa isa;
	const struct unwind_memory *memory;
	const struct registers *registers;
	struct unwind_step *step;
};

/* Our number for a DWARF register, or -1. */
static int register_index(enum isa isa, uint64_t dwarf)
{
	static const int x86_64_first[] = { 0, 3, 2, 1 }; /* rax rdx rcx rbx */
	const unsigned x86_64_last = 16;
	const unsigned a64_last = 31;

	if (isa == ISA_A64)
		return dwarf <= a64_last ? (int)dwarf : -1;
	if (dwarf < ARRAY_SIZE(x86_64_first))
		return x86_64_first[dwarf];
	return dwarf <= x86_64_last ? (int)dwarf : -1;
}

static enum unwind_status get_register(const struct registers *registers, int index, uint64_t *ret)
{
	if (index < 0 || !(registers->known >> index & 1))
		return UNWIND_UNAVAILABLE;
	*ret = registers->values[index];
	return UNWIND_OK;
}

static void set_register(struct registers *registers, unsigned index, uint64_t value)
{
	registers->values[index] = value;
	registers->known |= (uint64_t)1 << index;
}

static enum unwind_status load(const struct unwinder *unwinder, uint64_t address, uint64_t *ret)
{
	if (unwinder->memory->read(unwinder->memory->context, address, ret, sizeof(*ret)))
		return UNWIND_OK;
	unwinder->step->bad_address = address;
	return UNWIND_BAD_MEMORY;
}

static bool apply_binary(uint8_t operation, uint64_t *left, uint64_t right)
{
	const unsigned bits = 64;

	switch (operation) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_or:
		*left |= right;
		return true;
	case DW_OP_shl:
		*left = right < bits ? *left << right : 0;
		return true;
	case DW_OP_shr:
		*left = right < bits ? *left >> right : 0;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	case DW_OP_lt:
		*left = (int64_t)*left < (int64_t)right;
		return true;
	default:
		return false;
	}
}

/* The value of an operation that only pushes. False for any other, and for an unknown register. */
static bool operand_of(const struct unwinder *unwinder, const Dwarf_Op *op, uint64_t *ret)
{
	uint64_t dwarf_register = op->number;
	uint64_t offset = op->number2;

	switch (op->atom) {
	case DW_OP_call_frame_cfa:
		*ret = unwinder->step->cfa;
		return true;
	case DW_OP_lit0 ... DW_OP_lit31:
		*ret = op->atom - DW_OP_lit0;
		return true;
	case DW_OP_const1u ... DW_OP_consts:
		*ret = op->number;
		return true;
	case DW_OP_breg0 ... DW_OP_breg31:
		dwarf_register = op->atom - DW_OP_breg0;
		offset = op->number;
		break;
	case DW_OP_regx:
		offset = 0;
		break;
	case DW_OP_bregx:
		break;
	default:
		return false;
	}
	if (get_register(unwinder->registers, register_index(unwinder->isa, dwarf_register), ret) !=
	    UNWIND_OK)
		return false;
	*ret += offset;
	return true;
}

/* The operations that compilers, linkers and C libraries use in call frame information. */
static enum unwind_status evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops,
				   size_t count, uint64_t *ret)
{
	uint64_t stack[MAX_STACK_DEPTH];
	size_t depth = 0;

	for (size_t i = 0; i < count; i++) {
		const Dwarf_Op *op = &ops[i];

		if (depth < MAX_STACK_DEPTH && operand_of(unwinder, op, &stack[depth])) {
			depth++;
			continue;
		}
		if (depth == 0)
			return UNWIND_UNAVAILABLE;

		uint64_t *top = &stack[depth - 1];

		if (op->atom == DW_OP_deref) {
			if (load(unwinder, *top, top) != UNWIND_OK)
				return UNWIND_BAD_MEMORY;
		} else if (op->atom == DW_OP_plus_uconst) {
			*top += op->number;
		} else if (op->atom == DW_OP_drop ||
			   (depth > 1 && apply_binary(op->atom, top - 1, *top))) {
			depth--;
		} else if (op->atom != DW_OP_stack_value) {
			return UNWIND_UNAVAILABLE;
		}
	}
	if (depth == 0)
		return UNWIND_UNAVAILABLE;
	*ret = stack[depth - 1];
	return UNWIND_OK;
}

/* The caller's value of a register. UNWIND_OUTERMOST if no rule gives one. */
static enum unwind_status recover(const struct unwinder *unwinder, Dwarf_Frame *rules, int dwarf,
				  uint64_t *ret)
{
	Dwarf_Op storage[3];
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_register(rules, dwarf, storage, &ops, &count) != 0)
		return UNWIND_UNAVAILABLE;
	if (count == 0 && ops)
		return UNWIND_OUTERMOST;
	if (count == 0)
		return get_register(unwinder->registers, register_index(unwinder->isa, dwarf), ret);

	enum unwind_status status = evaluate(unwinder, ops, count, ret);
	uint8_t last = ops[count - 1].atom;

	if (status != UNWIND_OK || last == DW_OP_stack_value || last == DW_OP_regx)
		return status;
	return load(unwinder, *ret, ret);
}

static enum unwind_status follow_rules(const struct unwinder *unwinder, Dwarf_Frame *rules)
{
	struct unwind_step *step = unwinder->step;
	struct registers *caller = &step->caller.registers;
	int return_column = dwarf_frame_info(rules, NULL, NULL, &step->is_signal_frame);
	uint64_t value;
	Dwarf_Op *ops;
	size_t count;

	if (return_column < 0 || dwarf_frame_cfa(rules, &ops, &count) != 0)
		return UNWIND_UNAVAILABLE;

	enum unwind_status status = evaluate(unwinder, ops, count, &step->cfa);

	if (status != UNWIND_OK)
		return status;

	/* As in GDB, a register that has no rule keeps its value. */
	set_register(caller, unwinder->arch->sp_register, step->cfa);
	for (int dwarf = 0, index; (index = register_index(unwinder->isa, dwarf)) >= 0; dwarf++) {
		bool is_sp = (unsigned)index == unwinder->arch->sp_register;

		status = recover(unwinder, rules, dwarf, &value);
		if (status == UNWIND_OK && (!is_sp || value != unwinder->registers->values[index]))
			set_register(caller, index, value);
		else if (status != UNWIND_OK && status != UNWIND_OUTERMOST)
			caller->known &= ~((uint64_t)1 << index);
	}

	status = recover(unwinder, rules, return_column, &value);
	if (status == UNWIND_OK)
		set_register(caller, unwinder->arch->pc_register, value);
	return status;
}

/* The caller frees them. */
static Dwarf_Frame *find_rules(struct image *image, mapping_id mapping, uint64_t address)
{
	const struct mapping_entry *entry = image_entry(image, mapping);
	Dwarf_Frame *rules;

	if (dwarf_cfi_addrframe(module_cfi(entry->module), address - entry->bias, &rules) == 0)
		return rules;

	const struct debug_info *info = module_debug_info(entry->module);

	if (info &&
	    dwarf_cfi_addrframe(dwarf_getcfi(info->dwarf), address - entry->bias, &rules) == 0)
		return rules;
	return NULL;
}

/* For a function that has done nothing yet, or a call to a bad address. */
static enum unwind_status undo_call(const struct unwinder *unwinder)
{
	struct unwind_step *step = unwinder->step;
	uint64_t sp;
	uint64_t pc;
	enum unwind_status status =
		get_register(unwinder->registers, (int)unwinder->arch->sp_register, &sp);

	if (status != UNWIND_OK)
		return status;
	if (unwinder->isa == ISA_A64) {
		step->cfa = sp;
		status = get_register(unwinder->registers, A64_LR, &pc);
	} else {
		step->cfa = sp + sizeof(pc);
		status = load(unwinder, sp, &pc);
	}
	if (status != UNWIND_OK)
		return status;
	set_register(&step->caller.registers, unwinder->arch->sp_register, step->cfa);
	set_register(&step->caller.registers, unwinder->arch->pc_register, pc);
	return UNWIND_OK;
}

static enum unwind_status follow_frame_pointer(const struct unwinder *unwinder)
{
	struct unwind_step *step = unwinder->step;
	int index = unwinder->isa == ISA_A64 ? A64_FP : X86_64_RBP;
	uint64_t frame;
	uint64_t outer_frame;
	uint64_t pc;

	if (get_register(unwinder->registers, index, &frame) != UNWIND_OK)
		return UNWIND_UNAVAILABLE;
	if (frame == 0)
		return UNWIND_OUTERMOST;
	if (load(unwinder, frame, &outer_frame) != UNWIND_OK ||
	    load(unwinder, frame + sizeof(frame), &pc) != UNWIND_OK)
		return UNWIND_BAD_MEMORY;
	step->cfa = frame + sizeof(frame) + sizeof(pc);
	set_register(&step->caller.registers, index, outer_frame);
	set_register(&step->caller.registers, unwinder->arch->sp_register, step->cfa);
	set_register(&step->caller.registers, unwinder->arch->pc_register, pc);
	return UNWIND_OK;
}

/* Linux gives its AArch64 signal trampoline no call frame information that would restore all. */
static bool is_a64_sigreturn(const struct unwinder *unwinder, uint64_t pc)
{
	const uint64_t sigreturn = 0xd4000001d2801168; /* mov x8, #__NR_rt_sigreturn; svc #0 */
	uint64_t code;

	return unwinder->isa == ISA_A64 &&
	       unwinder->memory->read(unwinder->memory->context, pc, &code, sizeof(code)) &&
	       code == sigreturn;
}

static enum unwind_status undo_a64_signal(const struct unwinder *unwinder)
{
	const uint64_t registers_offset = 312; /* In the kernel's struct rt_sigframe. */
	struct unwind_step *step = unwinder->step;
	uint64_t value;

	step->is_signal_frame = true;
	if (get_register(unwinder->registers, (int)unwinder->arch->sp_register, &step->cfa) !=
	    UNWIND_OK)
		return UNWIND_UNAVAILABLE;
	for (unsigned i = 0; i < unwinder->arch->register_count; i++) {
		if (load(unwinder, step->cfa + registers_offset + i * sizeof(value), &value) !=
		    UNWIND_OK)
			return UNWIND_BAD_MEMORY;
		set_register(&step->caller.registers, i, value);
	}
	return UNWIND_OK;
}

static bool has_just_been_called(struct image *image, const struct space *space, uint64_t pc)
{
	const struct space_range *range = space_find(space, pc);
	struct function_record record;

	if (!range || !range->executable)
		return true;
	return image_find_function(image, range->mapping, pc, &record) &&
	       (record.function.start == pc ||
		(record.function.symbol && strstr(record.function.symbol, "@plt")));
}

static enum unwind_status find_caller(const struct unwinder *unwinder, struct image *image,
				      const struct space *space, uint64_t pc, bool after_call)
{
	if (is_a64_sigreturn(unwinder, pc))
		return undo_a64_signal(unwinder);

	uint64_t address = after_call ? pc - 1 : pc;
	AUTO_FREE Dwarf_Frame *rules = find_rules(image, space_mapping_at(space, address), address);

	if (rules)
		return follow_rules(unwinder, rules);
	if (!after_call && has_just_been_called(image, space, pc))
		return undo_call(unwinder);
	return follow_frame_pointer(unwinder);
}

/* makecontext() has a coroutine return to glibc's __start_context, which stripping leaves nameless.
 */
static bool is_context_start(struct image *image, const struct space *space, uint64_t address)
{
	static const uint8_t rbx_to_rsp[] = { 0x48, 0x89, 0xdc };
	mapping_id mapping = space_mapping_at(space, address);
	uint8_t code[sizeof(rbx_to_rsp)];

	if (image_read(image, mapping, address, code, sizeof(code)) != sizeof(code) ||
	    memcmp(code, rbx_to_rsp, sizeof(code)) != 0)
		return false;

	/* A real call would have call frame information. */
	AUTO_FREE Dwarf_Frame *rules = find_rules(image, mapping, address - 1);

	return !rules;
}

enum unwind_status unwind_step(struct image *image, const struct space *space, enum isa isa,
			       const struct unwind_memory *memory, const struct unwind_frame *frame,
			       struct unwind_step *ret)
{
	const struct registers registers = frame->registers;
	const bool after_call = frame->after_call;
	const struct arch *arch = arch_of(isa);
	const struct unwinder unwinder = { arch, isa, memory, &registers, ret };
	uint64_t pc;

	*ret = (struct unwind_step){ .caller.registers = registers };
	if ((isa != ISA_X86_64 && isa != ISA_A64) ||
	    get_register(&registers, (int)arch->pc_register, &pc) != UNWIND_OK)
		return UNWIND_UNAVAILABLE;

	enum unwind_status status = find_caller(&unwinder, image, space, pc, after_call);
	uint64_t *caller = ret->caller.registers.values;

	ret->caller.after_call = !ret->is_signal_frame;
	if (status != UNWIND_OK || ret->is_signal_frame)
		return status;
	if (isa == ISA_A64)
		caller[arch->pc_register] &= ((uint64_t)1 << A64_ADDRESS_BITS) - 1;
	if (caller[arch->pc_register] == 0 ||
	    (isa == ISA_X86_64 && is_context_start(image, space, caller[arch->pc_register])))
		return UNWIND_OUTERMOST;

	/* Only the innermost function can have its return address in a register, and no frame. */
	uint64_t sp = registers.values[arch->sp_register];

	if (caller[arch->sp_register] < sp || (caller[arch->sp_register] == sp && after_call))
		return UNWIND_NO_PROGRESS;
	return UNWIND_OK;
}

bool unwind_is_outermost(struct image *image, mapping_id mapping, uint64_t address)
{
	AUTO_FREE Dwarf_Frame *rules = find_rules(image, mapping, address);
	int return_column = rules ? dwarf_frame_info(rules, NULL, NULL, NULL) : -1;
	Dwarf_Op storage[3];
	Dwarf_Op *ops;
	size_t count;

	return return_column >= 0 &&
	       dwarf_frame_register(rules, return_column, storage, &ops, &count) == 0 &&
	       count == 0 && ops;
}

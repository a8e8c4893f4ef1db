/*
 * What an indirect function can stand for. GDB asks the process which one the resolver chose, but
 * a saved trace has no process, so we read the resolver for the addresses that it takes.
 */
#include "replay/base/reader.h"
#include "replay/image/image_private.h"
#include "replay/image/isa/insn.h"
#include "replay/image/lookup.h"

enum {
	MAX_RESOLVER_SIZE = 4 * KIB,
	REX_MASK = 0xf0,
	REX = 0x40,
	OPCODE_LEA = 0x8d,
	OPCODE_MOVE_IMMEDIATE = 0xc7,
	OPCODE_MOVE_TO_REGISTER = 0xb8, /* The register is in its low bits. */
	REGISTER_BITS = 0x07,
	MODRM_OPERAND_MASK = 0xc7,
	MODRM_RIP_RELATIVE = 0x05,
	MODRM_REGISTER = 0xc0,
};

/* The constant that the x86-64 instruction at CODE puts in a register, or 0. */
static uint64_t constant_loaded(uint64_t address, const uint8_t *code, size_t size)
{
	struct reader insn = reader_make(code, size, "instruction", 0);
	uint8_t opcode = reader_u8(&insn);

	if ((opcode & REX_MASK) == REX)
		opcode = reader_u8(&insn);
	if ((opcode & ~REGISTER_BITS) == OPCODE_MOVE_TO_REGISTER)
		return reader_u32(&insn);

	uint8_t modrm = reader_u8(&insn);
	int32_t operand = (int32_t)reader_u32(&insn);

	if (opcode == OPCODE_LEA && (modrm & MODRM_OPERAND_MASK) == MODRM_RIP_RELATIVE)
		return address + size + operand;
	if (opcode == OPCODE_MOVE_IMMEDIATE && (modrm & ~REGISTER_BITS) == MODRM_REGISTER)
		return operand;
	return 0;
}

/* Whether INSN goes to other code, which might supply the answer. */
static bool delegates(struct image *image, mapping_id mapping, const struct symbol *resolver,
		      const struct insn *insn)
{
	struct symbol callee;

	if (!insn_is_direct(insn->kind))
		return insn->kind != INSN_PLAIN && insn->kind != INSN_RETURN;
	if (insn->target - resolver->address < resolver->size)
		return false;
	return !image_symbol_at(image, mapping, insn->target, &callee) ||
	       strcmp(callee.name, "__cpu_indicator_init") != 0;
}

static bool starts_function(struct image *image, mapping_id mapping, uint64_t address)
{
	struct function_record record;

	return address && image_find_function(image, mapping, address, &record) &&
	       record.function.start == address;
}

static struct bkt_error *add_choice(u64_vector *choices, size_t first, uint64_t address)
{
	for (size_t i = first; i < choices->count; i++) {
		if (choices->items[i] == address)
			return NULL;
	}
	return vector_push(choices, address);
}

struct bkt_error *image_ifunc_choices(struct image *image, mapping_id mapping,
				      const struct symbol *resolver, u64_vector *choices)
{
	struct module_header header = module_header(image_entry(image, mapping)->module);
	uint8_t code[MAX_RESOLVER_SIZE];
	size_t first = choices->count;
	size_t size = resolver->size;
	struct insn insn;

	if (!header.has_isa || header.isa != ISA_X86_64 || size > sizeof(code) ||
	    image_read(image, mapping, resolver->address, code, size) < size)
		return NULL;

	for (size_t offset = 0; offset < size; offset += insn.size) {
		uint64_t address = resolver->address + offset;

		if (!insn_decode(header.isa, address, code + offset, size - offset, &insn) ||
		    delegates(image, mapping, resolver, &insn)) {
			choices->count = first;
			break;
		}

		uint64_t constant = constant_loaded(address, code + offset, insn.size);

		if (starts_function(image, mapping, constant))
			TRY(add_choice(choices, first, constant));
	}
	return NULL;
}

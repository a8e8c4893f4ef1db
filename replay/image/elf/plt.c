#include "replay/image/elf/plt.h"

#include <inttypes.h>

#include "replay/base/reader.h"
#include "replay/base/text.h"

/* Linkers differ in the size and order of entries, so we look for the jumps themselves. */
struct plt_format {
	unsigned alignment;
	unsigned max_entry_size;
	/* The GOT slot of the entry that CODE is at, or 0. */
	uint64_t (*slot_of)(struct reader *code, uint64_t section_address, uint64_t got);
};

static void skip_if(struct reader *code, const char *bytes, size_t size)
{
	if (reader_remaining(code) >= size && memcmp(code->data + code->position, bytes, size) == 0)
		reader_bytes(code, size);
}

enum {
	X86_JUMP_MEMORY = 0x25ff, /* jmp *disp32(%rip), or on i386 jmp *address */
	X86_JUMP_EBX = 0xa3ff,    /* jmp *disp32(%ebx) */
};

static uint64_t x86_64_slot(struct reader *code, uint64_t section_address, uint64_t got)
{
	skip_if(code, "\xf3\x0f\x1e\xfa", 4); /* endbr64 */
	skip_if(code, "\xf2", 1);             /* bnd */
	if (reader_u16(code) != X86_JUMP_MEMORY)
		return 0;

	int32_t displacement = (int32_t)reader_u32(code);

	return section_address + code->position + displacement;
}

static uint64_t x86_32_slot(struct reader *code, uint64_t section_address, uint64_t got)
{
	skip_if(code, "\xf3\x0f\x1e\xfb", 4); /* endbr32 */

	uint16_t opcode = reader_u16(code);
	uint32_t operand = reader_u32(code);

	if (opcode == X86_JUMP_EBX)
		return (uint32_t)(got + operand);
	return opcode == X86_JUMP_MEMORY ? operand : 0;
}

static uint64_t a64_slot(struct reader *code, uint64_t section_address, uint64_t got)
{
	const uint32_t adrp_mask = 0x9f00001f;
	const uint32_t adrp_x16 = 0x90000010;
	const uint32_t load_mask = 0xffc003ff;
	const uint32_t load_x17_from_x16 = 0xf9400211;
	const uint64_t page_size = 4 * KIB;

	skip_if(code, "\x5f\x24\x03\xd5", 4); /* bti c */

	uint64_t page = align_down(section_address + code->position, page_size);
	uint32_t adrp = reader_u32(code);
	uint32_t load = reader_u32(code);

	if ((adrp & adrp_mask) != adrp_x16 || (load & load_mask) != load_x17_from_x16)
		return 0;

	/* The page count is signed: bits 23 to 5, then bits 30 and 29. */
	int64_t pages = (int64_t)((int32_t)(adrp << 8) >> 13) * 4 + ((adrp >> 29) & 3);

	return page + pages * page_size + ((load >> 10) & 0xfff) * sizeof(uint64_t);
}

static uint32_t arm_immediate(uint32_t instruction)
{
	uint32_t value = instruction & 0xff;
	unsigned rotation = (instruction >> 8 & 0xf) * 2;

	return rotation ? value >> rotation | value << (32 - rotation) : value;
}

static uint64_t arm_slot(struct reader *code, uint64_t section_address, uint64_t got)
{
	const uint32_t operand_mask = 0xfff;
	const uint32_t add_ip_pc = 0xe28fc000;
	const uint32_t add_ip_ip = 0xe28cc000;
	const uint32_t load_pc_from_ip = 0xe5bcf000;
	const unsigned pc_ahead = 8;

	/* The way in from Thumb: bx pc, and either filler. */
	skip_if(code, "\x78\x47\xc0\x46", 4);
	skip_if(code, "\x78\x47\xfd\xe7", 4);

	uint32_t slot = section_address + code->position + pc_ahead;
	uint32_t instruction = reader_u32(code);

	if ((instruction & ~operand_mask) != add_ip_pc)
		return 0;
	do {
		slot += arm_immediate(instruction);
		instruction = reader_u32(code);
	} while ((instruction & ~operand_mask) == add_ip_ip);
	if ((instruction & ~operand_mask) != load_pc_from_ip)
		return 0;
	return slot + (instruction & operand_mask);
}

static const struct plt_format formats[] = {
	[ISA_X86_64] = { 8, 16, x86_64_slot }, [ISA_X86_32] = { 8, 16, x86_32_slot },
	[ISA_A64] = { 4, 24, a64_slot },       [ISA_A32] = { 4, 20, arm_slot },
	[ISA_T32] = { 4, 20, arm_slot },
};

struct plt_reader {
	const struct elf_file *file;
	struct names *names;
	const elf_symbol_vector *symbols;
	uint64_t got;
	elf_symbol_vector entries;
	struct hash_map entry_of_slot; /* One more than the index. */
	Elf_Data *dynamic_symbols;
	size_t dynamic_strings;
};

static struct bkt_error *find_entries(struct plt_reader *plt, const char *section_name)
{
	const struct plt_format *format = &formats[plt->file->header.isa];
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(plt->file, section_name, &header);
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	size_t first = plt->entries.count;

	for (size_t offset = 0; data && offset < data->d_size;) {
		struct reader code = reader_make(data->d_buf, data->d_size, section_name, 0);

		reader_bytes(&code, offset);

		uint64_t slot = format->slot_of(&code, header.sh_addr, plt->got);

		if (!slot || code.failed) {
			offset += format->alignment;
			continue;
		}

		struct elf_symbol entry = {
			.address = header.sh_addr + offset,
			.end = header.sh_addr + MIN(offset + format->max_entry_size, data->d_size),
			.kind = SYMBOL_PLT,
			.has_size = true,
		};

		if (plt->entries.count > first)
			vector_last(&plt->entries)->end =
				MIN(vector_last(&plt->entries)->end, entry.address);
		TRY(vector_push(&plt->entries, entry));
		TRY(hash_map_put(&plt->entry_of_slot, slot, plt->entries.count));
		offset = align_up(code.position, format->alignment);
	}
	return NULL;
}

/* Of two names for one function, whether A is the better known: strchr, and not index. */
static bool is_better_alias(const char *a, const char *b)
{
	if ((*a == '_') != (*b == '_'))
		return *b == '_';
	return strcspn(a, "@") > strcspn(b, "@");
}

/* An entry for an indirect function within the module has only the address of its resolver. */
static const char *name_by_resolver(struct plt_reader *plt, uint64_t resolver)
{
	const char *best = NULL;

	vector_for_each(symbol, plt->symbols) {
		if (symbol->address == resolver && symbol->kind == SYMBOL_IFUNC &&
		    (!best || is_better_alias(symbol->name, best)))
			best = symbol->name;
	}
	if (best)
		return names_take(plt->names,
				  text_format("%.*s@plt", (int)strcspn(best, "@"), best));
	return resolver ? names_take(plt->names, text_format("ifunc_0x%" PRIx64 "@plt", resolver))
			: "ifunc@plt";
}

static const char *name_for(struct plt_reader *plt, const GElf_Rela *relocation)
{
	int index = (int)GELF_R_SYM(relocation->r_info);
	GElf_Sym symbol;

	if (index == 0)
		return name_by_resolver(plt, (uint64_t)relocation->r_addend);
	if (!gelf_getsym(plt->dynamic_symbols, index, &symbol))
		return NULL;

	const char *name = elf_strptr(plt->file->elf, plt->dynamic_strings, symbol.st_name);

	return name ? names_take(plt->names, text_format("%s@plt", name)) : NULL;
}

static bool get_relocation(Elf_Data *data, int index, GElf_Rela *ret)
{
	GElf_Rel plain;

	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, ret);
	if (!gelf_getrel(data, index, &plain))
		return false;
	*ret = (GElf_Rela){ .r_offset = plain.r_offset, .r_info = plain.r_info };
	return true;
}

static void name_entries(struct plt_reader *plt)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(plt->file->elf, section));) {
		GElf_Shdr header;
		GElf_Rela relocation;

		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
		    (header.sh_type != SHT_RELA && header.sh_type != SHT_REL))
			continue;

		Elf_Data *data = elf_getdata(section, NULL);

		for (int i = 0; data && get_relocation(data, i, &relocation); i++) {
			uint64_t entry = hash_map_get(&plt->entry_of_slot, relocation.r_offset);

			if (entry)
				plt->entries.items[entry - 1].name = name_for(plt, &relocation);
		}
	}
}

static void plt_reader_deinit(struct plt_reader *plt)
{
	vector_deinit(&plt->entries);
	hash_map_deinit(&plt->entry_of_slot);
}

struct bkt_error *plt_read(const struct elf_file *file, struct names *names,
			   elf_symbol_vector *symbols)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	CLEANUP(plt_reader_deinit) struct plt_reader plt = { file, names, symbols };
	GElf_Shdr header;
	Elf_Scn *dynamic_symbols = elf_file_section_of_type(file, SHT_DYNSYM, &header);

	if (!file->header.has_isa || !dynamic_symbols)
		return NULL;
	plt.dynamic_symbols = elf_getdata(dynamic_symbols, NULL);
	plt.dynamic_strings = header.sh_link;
	if (elf_file_section(file, ".got.plt", &header) || elf_file_section(file, ".got", &header))
		plt.got = header.sh_addr;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		TRY(find_entries(&plt, sections[i]));
	if (plt.entries.count == 0)
		return NULL;
	name_entries(&plt);
	vector_for_each(entry, &plt.entries) {
		if (entry->name)
			TRY(vector_push(symbols, *entry));
	}
	return NULL;
}

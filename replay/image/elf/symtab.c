#include "replay/image/elf/symtab.h"

#include "replay/base/text.h"
#include "replay/image/elf/plt.h"

/* Compiler labels, and Arm's marks for where code and data begin. */
static bool is_marker(const struct elf_file *file, const char *name)
{
	return !*name || text_starts_with(name, ".L") ||
	       (*name == '$' && !isa_is_x86(file->header.isa));
}

static bool convert(const struct elf_file *file, const GElf_Sym *raw, struct elf_symbol *ret)
{
	unsigned type = GELF_ST_TYPE(raw->st_info);
	bool is_arm = file->header.isa == ISA_A32 || file->header.isa == ISA_T32;
	GElf_Shdr section;

	if (type == STT_SECTION || type == STT_FILE || type == STT_TLS ||
	    raw->st_shndx == SHN_UNDEF || raw->st_shndx >= SHN_LORESERVE ||
	    !gelf_getshdr(elf_getscn(file->elf, raw->st_shndx), &section) ||
	    !(section.sh_flags & SHF_ALLOC))
		return false;

	ret->address = raw->st_value;
	if (is_arm && (type == STT_FUNC || type == STT_GNU_IFUNC))
		ret->address = align_down(ret->address, 2); /* The low bit means Thumb. */
	ret->has_size = raw->st_size != 0;
	ret->end = ret->has_size ? ret->address + raw->st_size : section.sh_addr + section.sh_size;
	ret->is_global = GELF_ST_BIND(raw->st_info) != STB_LOCAL;
	if (type == STT_GNU_IFUNC)
		ret->kind = SYMBOL_IFUNC;
	else
		ret->kind = section.sh_flags & SHF_EXECINSTR ? SYMBOL_FUNCTION : SYMBOL_DATA;
	return ret->address < ret->end;
}

static struct bkt_error *read_table(const struct elf_file *file, uint32_t type, bool is_debug_file,
				    elf_symbol_vector *symbols)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section_of_type(file, type, &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Sym raw;

	for (int i = 1; data && gelf_getsym(data, i, &raw); i++) {
		struct elf_symbol symbol = { .is_from_debug_file = is_debug_file };

		if (!convert(file, &raw, &symbol))
			continue;
		symbol.name = elf_strptr(file->elf, header.sh_link, raw.st_name);
		if (symbol.name && !is_marker(file, symbol.name))
			TRY(vector_push(symbols, symbol));
	}
	return NULL;
}

/* Of aliases GDB takes the last by name, and one in the file itself before the debug file's. */
static int compare_symbols(const void *left, const void *right)
{
	const struct elf_symbol *a = left;
	const struct elf_symbol *b = right;

	if (a->address != b->address)
		return compare_numbers(a->address, b->address);
	if (a->is_from_debug_file != b->is_from_debug_file)
		return a->is_from_debug_file ? -1 : 1;
	return strcmp(a->name, b->name);
}

static void link_symbols(elf_symbol_vector *symbols)
{
	uint64_t next_address = UINT64_MAX;
	uint32_t last_sized = 0;

	for (size_t i = 0; i < symbols->count; i++) {
		if (symbols->items[i].has_size)
			last_sized = i + 1;
		symbols->items[i].last_sized = last_sized;
	}
	for (size_t i = symbols->count; i-- > 0;) {
		struct elf_symbol *symbol = &symbols->items[i];

		if (!symbol->has_size)
			symbol->end = MIN(symbol->end, next_address);
		if (i > 0 && symbol[-1].address != symbol->address)
			next_address = symbol->address;
	}
}

struct bkt_error *symtab_read(const struct elf_file *file, const struct elf_file *debug_file,
			      struct names *names, elf_symbol_vector *symbols)
{
	if (!file->elf)
		return NULL;
	TRY(read_table(file, SHT_SYMTAB, false, symbols));
	if (symbols->count == 0) {
		TRY(read_table(file, SHT_DYNSYM, false, symbols));
		if (debug_file)
			TRY(read_table(debug_file, SHT_SYMTAB, true, symbols));
	}
	TRY(plt_read(file, names, symbols));
	vector_sort(symbols, compare_symbols);
	link_symbols(symbols);
	return NULL;
}

static bool is_exported_function(const struct elf_symbol *symbol)
{
	return symbol->kind == SYMBOL_FUNCTION && symbol->is_global;
}

/* GDB looks one alias back for an exported function. */
static const struct elf_symbol *choose_alias(const elf_symbol_vector *symbols,
					     const struct elf_symbol *symbol)
{
	if (symbol == symbols->items || is_exported_function(symbol))
		return symbol;

	const struct elf_symbol *before = symbol - 1;
	bool is_alias = before->address == symbol->address && before->end == symbol->end &&
			before->is_from_debug_file == symbol->is_from_debug_file;

	return is_alias && is_exported_function(before) ? before : symbol;
}

const struct elf_symbol *symtab_find(const elf_symbol_vector *symbols, uint64_t address,
				     struct range *extent)
{
	/* How far to look back for a function that has others nested in it. */
	const unsigned max_nested = 8;
	size_t count = count_up_to(symbols, address);

	extent->start = 0;
	extent->end = count < symbols->count ? symbols->items[count].address : UINT64_MAX;
	if (count == 0)
		return NULL;

	const struct elf_symbol *nearest = &symbols->items[count - 1];
	const struct elf_symbol *found = address < nearest->end ? nearest : NULL;
	size_t sized = nearest->last_sized;

	/* A label does not end the function that it lies in. */
	for (unsigned i = 0; sized && i < max_nested; i++) {
		if (address < symbols->items[sized - 1].end) {
			found = &symbols->items[sized - 1];
			break;
		}
		sized = sized > 1 ? symbols->items[sized - 2].last_sized : 0;
	}
	if (!found) {
		extent->start = nearest->end;
		return NULL;
	}
	extent->start = found->address;
	extent->end = MIN(extent->end, found->end);
	return choose_alias(symbols, found);
}

#include "replay/image/scan.h"

#include "replay/base/reader.h"
#include "replay/image/module_private.h"

/* Of the function tables of Go 1.18, and of 1.20 on. What we read is the same in both. */
#define GO_118_MAGIC 0xfffffff0
#define GO_120_MAGIC 0xfffffff1

static Elf_Scn *find_section(struct module *module, const char *name, GElf_Shdr *header)
{
	const struct elf_file *file = module_file(module);

	return file && file->elf ? elf_file_section(file, name, header) : NULL;
}

static const Elf_Data *read_section(Elf_Scn *section)
{
	const Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;

	return data && data->d_buf ? data : NULL;
}

bool module_has_section(struct module *module, const char *name)
{
	GElf_Shdr header;

	return find_section(module, name, &header);
}

bool module_section_has_text(struct module *module, const char *name, const char *text)
{
	GElf_Shdr header;
	const Elf_Data *data = read_section(find_section(module, name, &header));

	return data && memmem(data->d_buf, data->d_size, text, strlen(text));
}

/* A sanitizer that is linked in starts from .preinit_array, which little else uses. */
bool module_has_sanitizer(struct module *program)
{
	return module_has_section(program, ".preinit_array") ||
	       module_section_has_text(program, ".dynstr", "san.so");
}

static struct bkt_error *scan_symbols(struct module *module, Elf_Scn *section,
				      const GElf_Shdr *header, function_visitor *visit,
				      void *context)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;

	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
			continue;

		const char *name = elf_strptr(module->file->elf, header->sh_link, symbol.st_name);
		if (name)
			TRY(visit(context, name, symbol.st_value));
	}
	return NULL;
}

static struct reader reader_at(const Elf_Data *data, uint64_t offset)
{
	struct reader reader = reader_make(data->d_buf, data->d_size, ".gopclntab", 0);

	reader_bytes(&reader, offset);
	return reader;
}

static struct bkt_error *scan_go_table(const Elf_Data *data, uint64_t text_section,
				       function_visitor *visit, void *context)
{
	struct reader header = reader_at(data, 0);
	uint32_t magic = reader_u32(&header);

	reader_bytes(&header, 3); /* Padding, and the size of the shortest instruction. */
	if ((magic != GO_118_MAGIC && magic != GO_120_MAGIC) ||
	    reader_u8(&header) != sizeof(uint64_t))
		return NULL;

	uint64_t count = reader_u64(&header);
	reader_u64(&header); /* The number of files. */
	uint64_t text = reader_u64(&header) ?: text_section;
	uint64_t names = reader_u64(&header);
	reader_bytes(&header, 3 * sizeof(uint64_t)); /* Where units, files and lines are. */
	uint64_t functions = reader_u64(&header);

	struct reader index = reader_at(data, functions);
	for (uint64_t i = 0; i < count && reader_remaining(&index) >= sizeof(uint64_t); i++) {
		uint32_t entry = reader_u32(&index);
		struct reader function = reader_at(data, functions + reader_u32(&index));

		if (reader_u32(&function) != entry)
			return NULL;

		struct reader name = reader_at(data, names + reader_u32(&function));
		TRY(visit(context, reader_string(&name) ?: "", text + entry));
	}
	return NULL;
}

struct bkt_error *module_scan_functions(struct module *module, function_visitor *visit,
					void *context)
{
	GElf_Shdr header;
	Elf_Scn *section = find_section(module, ".symtab", &header);

	if (section)
		return scan_symbols(module, section, &header, visit, context);

	/* With C code in the program, Go's need not come first in the section. */
	const Elf_Data *go_table = read_section(find_section(module, ".gopclntab", &header));
	if (go_table && !module_has_section(module, ".init") &&
	    find_section(module, ".text", &header))
		return scan_go_table(go_table, header.sh_addr, visit, context);

	section = find_section(module, ".dynsym", &header);
	return section ? scan_symbols(module, section, &header, visit, context) : NULL;
}

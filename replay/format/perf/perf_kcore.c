/*
 * The kernel's code as it ran, with its patches and its modules, which `perf record --kcore` copies
 * into a core file. Its symbols come as text, and are added to our copy as a symbol table.
 */
#include "replay/format/perf/perf_index.h"

#include <elf.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/base/writer.h"

enum {
	MAX_KCORE_SIZE = 1 << 30, /* The manual states it. */
	MAX_KCORE_SEGMENTS = 1024,
};

struct kcore {
	char *bytes;
	size_t size;
	Elf64_Ehdr header;
	VECTOR(Elf64_Shdr) sections; /* The null one, and one for each segment. */
	struct writer symbols;
	struct writer names;
	struct writer whole;
};

static void kcore_deinit(struct kcore *kcore)
{
	free(kcore->bytes);
	vector_deinit(&kcore->sections);
	writer_deinit(&kcore->symbols);
	writer_deinit(&kcore->names);
	writer_deinit(&kcore->whole);
}

static struct bkt_error *read_segments(struct kcore *kcore, const char *path)
{
	struct reader file = reader_make(kcore->bytes, kcore->size, path, 0);
	struct reader table = file;
	const void *header = reader_bytes(&file, sizeof(kcore->header));

	if (header)
		memcpy(&kcore->header, header, sizeof(kcore->header));
	if (memcmp(kcore->header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    kcore->header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    kcore->header.e_phnum > MAX_KCORE_SEGMENTS)
		return error_new(BKT_ERROR_BAD_DATA, "%s is not the core file of a 64-bit kernel",
				 path);
	reader_bytes(&table, kcore->header.e_phoff);
	TRY(vector_push(&kcore->sections, (Elf64_Shdr){ 0 }));
	for (unsigned i = 0; i < kcore->header.e_phnum; i++) {
		const void *entry = reader_bytes(&table, sizeof(Elf64_Phdr));
		Elf64_Phdr segment;

		TRY(reader_check(&table, "a segment"));
		memcpy(&segment, entry, sizeof(segment));
		if (segment.p_type != PT_LOAD ||
		    segment.p_vaddr + segment.p_filesz <= segment.p_vaddr)
			continue;
		TRY(vector_push(&kcore->sections,
				(Elf64_Shdr){ .sh_type = SHT_PROGBITS,
					      .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
					      .sh_addr = segment.p_vaddr,
					      .sh_offset = segment.p_offset,
					      .sh_size = segment.p_filesz }));
	}
	return NULL;
}

/* LINE is like "ffffffffc0201000 t ext4_readdir\t[ext4]". */
static void add_symbol(struct kcore *kcore, char *line)
{
	Elf64_Sym symbol = { .st_value = strtoull(line, &line, 16) };

	if (line[0] != ' ' || !line[1] || !strchr("tTwW", line[1]) || line[2] != ' ')
		return;

	const char *name = line + strlen(" t ");
	vector_for_each(section, &kcore->sections) {
		if (symbol.st_value - section->sh_addr < section->sh_size)
			symbol.st_shndx = (Elf64_Section)(section - kcore->sections.items);
	}
	symbol.st_info = ELF64_ST_INFO(line[1] == 't' ? STB_LOCAL : STB_GLOBAL, STT_FUNC);
	symbol.st_name = (Elf64_Word)kcore->names.bytes.count;
	writer_bytes(&kcore->symbols, &symbol, sizeof(symbol));
	writer_bytes(&kcore->names, name, strcspn(name, " \t\r"));
	writer_u8(&kcore->names, 0);
}

static struct bkt_error *read_symbols(struct kcore *kcore, const char *path)
{
	AUTO_FREE char *text = NULL;

	TRY(file_read_all(path, MAX_KCORE_SIZE, NULL, &text));
	for (char *rest = text; rest;)
		add_symbol(kcore, strsep(&rest, "\n"));
	return NULL;
}

/* Returns its offset. */
static uint64_t append(struct writer *whole, const void *bytes, size_t size)
{
	writer_zeros(whole, -whole->bytes.count % sizeof(uint64_t));

	uint64_t offset = whole->bytes.count;
	writer_bytes(whole, bytes, size);
	return offset;
}

static struct bkt_error *write_whole(struct kcore *kcore)
{
	struct writer *whole = &kcore->whole;
	const byte_vector *symbols = &kcore->symbols.bytes;
	const byte_vector *names = &kcore->names.bytes;
	Elf64_Half names_index = (Elf64_Half)kcore->sections.count;
	Elf64_Shdr tables[] = {
		{ .sh_type = SHT_STRTAB, .sh_size = names->count },
		{ .sh_type = SHT_SYMTAB,
		  .sh_size = symbols->count,
		  .sh_link = names_index,
		  .sh_entsize = sizeof(Elf64_Sym) },
	};

	TRY(writer_check(&kcore->symbols));
	TRY(writer_check(&kcore->names));
	append(whole, kcore->bytes, kcore->size);
	tables[0].sh_offset = append(whole, names->items, names->count);
	tables[1].sh_offset = append(whole, symbols->items, symbols->count);
	kcore->header.e_shoff =
		append(whole, kcore->sections.items, kcore->sections.count * sizeof(Elf64_Shdr));
	append(whole, tables, sizeof(tables));
	TRY(writer_check(whole));
	kcore->header.e_shentsize = sizeof(Elf64_Shdr);
	kcore->header.e_shnum = (Elf64_Half)(names_index + ARRAY_SIZE(tables));
	kcore->header.e_shstrndx = names_index;
	memcpy(whole->bytes.items, &kcore->header, sizeof(kcore->header));
	return NULL;
}

/* The rest of the trace can be decoded without the file. */
static struct bkt_error *go_without(const struct perf_data *data, struct bkt_error *error,
				    const char *what)
{
	if (!error || error->code == BKT_ERROR_NO_MEMORY)
		return error;
	observer_notice(data->observer, "%s; the kernel's %s missing", error->message, what);
	error_free(error);
	return NULL;
}

struct bkt_error *perf_map_kcore(struct perf_data *data, struct space *space)
{
	CLEANUP(kcore_deinit) struct kcore kcore = { 0 };
	AUTO_FREE char *path = text_format("%s/kcore", data->sideband->kcore_directory);
	AUTO_FREE char *symbols_path = text_format("%s/kallsyms", data->sideband->kcore_directory);
	struct module *module = NULL;
	mapping_id mapping = 0;

	if (!path || !symbols_path)
		return error_no_memory();

	struct bkt_error *error = file_read_all(path, MAX_KCORE_SIZE, &kcore.size, &kcore.bytes);
	error = error ?: read_segments(&kcore, path);
	if (error)
		return go_without(data, error, "code is");
	writer_zeros(&kcore.symbols, sizeof(Elf64_Sym));
	writer_u8(&kcore.names, 0);
	TRY(go_without(data, read_symbols(&kcore, symbols_path), "symbols are"));
	TRY(write_whole(&kcore));
	TRY(image_add_memory(data->trace->image, "[kernel.kcore]", kcore.whole.bytes.items,
			     kcore.whole.bytes.count, &module));
	TRY(image_map_with_bias(data->trace->image, module, 0, &mapping));
	vector_for_each(section, &kcore.sections) {
		struct space_range range = { section->sh_addr, section->sh_addr + section->sh_size,
					     .mapping = mapping, .executable = true };

		if (section->sh_size)
			TRY(space_insert(space, range));
	}
	data->sideband->has_kcore = true;
	return NULL;
}

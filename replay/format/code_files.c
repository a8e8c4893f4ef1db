#include "replay/format/code_files.h"

#include <link.h>
#include <sys/auxv.h>

#include "replay/base/file.h"

enum {
	MAX_RAW_CODE_SIZE = 1 << 30,
	SMALLEST_PAGE_SIZE = 4096,
};

static struct bkt_error *map_elf(struct image *image, const struct code_file *file,
				 struct space_range *ret)
{
	struct module *module = NULL;

	TRY(image_add_file(image, file->path, file->path, &module));

	struct module_header header = module_header(module);
	if (!header.is_elf)
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s is not an ELF file; for bare code, use --raw FILE:ADDRESS",
				 file->path);

	/* A loader gives the address of the ELF segment's page, and a program header its own. */
	uint64_t bias = 0;
	if (file->has_address && file->address % SMALLEST_PAGE_SIZE == 0)
		bias = file->address - align_down(header.start, SMALLEST_PAGE_SIZE);
	else if (file->has_address)
		bias = file->address - header.start;
	ret->start = header.start + bias;
	ret->end = header.end + bias;
	return image_map_with_bias(image, module, bias, &ret->mapping);
}

static struct bkt_error *map_bytes(struct image *image, const char *name, const void *bytes,
				   size_t size, uint64_t address, struct space_range *ret)
{
	struct module *module = NULL;

	TRY(image_add_memory(image, name, bytes, size, &module));
	*ret = (struct space_range){ address, address + size, .executable = true };
	return image_map(image, module, address, 0, &ret->mapping);
}

static struct bkt_error *map_raw(struct image *image, const struct code_file *file,
				 struct space_range *ret)
{
	AUTO_FREE char *bytes = NULL;
	size_t size = 0;

	TRY(file_read_all(file->path, MAX_RAW_CODE_SIZE, &size, &bytes));
	return map_bytes(image, file->path, bytes, size, file->address, ret);
}

static struct bkt_error *load(struct image *image, const struct code_file *file,
			      struct space_range *ret)
{
	ret->executable = true;
	TRY(file->is_elf ? map_elf(image, file, ret) : map_raw(image, file, ret));
	if (ret->start == ret->end)
		return error_new(BKT_ERROR_BAD_DATA, "%s has no code to load", file->path);
	if (ret->start > ret->end)
		return error_new(BKT_ERROR_INVALID, "%s does not fit at that address", file->path);
	return NULL;
}

struct bkt_error *code_file_map(struct image *image, const struct code_file *file,
				struct space *space, mapping_id *ret)
{
	struct space_range range = { 0 };

	TRY(load(image, file, &range));
	*ret = range.mapping;
	return space_insert(space, range);
}

struct bkt_error *code_file_map_x86(struct trace *trace, const struct code_file *file)
{
	struct space_range range = { 0 };

	TRY(load(trace->image, file, &range));

	struct module_header header =
		module_header(image_mapping(trace->image, range.mapping).module);
	if (header.is_elf && !(header.has_isa && isa_is_x86(header.isa)))
		return error_new(BKT_ERROR_INVALID, "%s is not x86 code", file->path);
	if (header.is_elf && !trace->program) {
		trace->program = range.mapping;
		trace->isa = header.isa;
	}
	return space_insert(&trace->space, range);
}

struct bkt_error *code_bytes_map(struct trace *trace, const char *name, const void *bytes,
				 size_t size, uint64_t address)
{
	struct space_range range = { 0 };

	if (address + size <= address)
		return error_new(BKT_ERROR_INVALID, "%s is empty, or does not fit at that address",
				 name);
	TRY(map_bytes(trace->image, name, bytes, size, address, &range));
	return space_insert(&trace->space, range);
}

struct bkt_error *code_file_own_vdso(struct image *image, struct module **ret)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	*ret = NULL;
	if (!header)
		return NULL;
	return image_add_memory(image, "[vdso]", header,
				header->e_shoff + (size_t)header->e_shnum * header->e_shentsize,
				ret);
}

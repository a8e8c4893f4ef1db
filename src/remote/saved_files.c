/* What GDB needs to find the program and the libraries of a saved trace. */
#include "src/remote/saved.h"

#include <elf.h>
#include <inttypes.h>

#include "replay/base/text.h"

static bool is_vdso(const struct module *module)
{
	return strcmp(module_path(module), "[vdso]") == 0;
}

static void write_auxv_entry(const struct trace *trace, FILE *stream, uint64_t type, uint64_t value)
{
	size_t size = arch_of(trace->isa)->pointer_size;

	fwrite(&type, size, 1, stream);
	fwrite(&value, size, 1, stream);
}

static bool is_dynamic_linker(const struct module *module)
{
	const char *name = text_base_name(module_path(module));

	return text_starts_with(name, "ld-") || text_starts_with(name, "ld.so");
}

void saved_write_auxv(const struct trace *trace, FILE *stream)
{
	if (trace->auxv.count) {
		fwrite(trace->auxv.items, trace->auxv.count, 1, stream);
		return;
	}

	vector_for_each(range, &trace->space.ranges) {
		struct mapping mapping = image_mapping(trace->image, range->mapping);

		if (!mapping.module || !range->executable)
			continue;
		if (range->mapping == trace->program)
			write_auxv_entry(trace, stream, AT_ENTRY,
					 module_header(mapping.module).entry + mapping.bias);
		else if (is_dynamic_linker(mapping.module))
			write_auxv_entry(trace, stream, AT_BASE, mapping.bias);
		else if (is_vdso(mapping.module))
			write_auxv_entry(trace, stream, AT_SYSINFO_EHDR, range->start);
	}
	write_auxv_entry(trace, stream, AT_NULL, 0);
}

void saved_write_maps(const struct trace *trace, FILE *stream)
{
	vector_for_each(range, &trace->space.ranges) {
		const struct module *module = image_mapping(trace->image, range->mapping).module;

		/* GDB would try to read its symbols from memory. */
		if (module && is_vdso(module) && !module_header(module).is_elf)
			continue;
		fprintf(stream, "%" PRIx64 "-%" PRIx64 " r%c%cp 00000000 00:00 0 ", range->start,
			range->end, range->changing ? 'w' : '-', range->executable ? 'x' : '-');
		text_write(stream, TEXT_TERMINAL, module ? module_path(module) : "");
		fputc('\n', stream);
	}
}

static void write_library(struct mapping mapping, mapping_id id, FILE *stream)
{
	const char *path = mapping.module ? module_elf_path(mapping.module) : NULL;

	if (!path)
		return;
	fputs("<library name=\"", stream);
	text_write(stream, TEXT_XML, path);
	/* There is no link map to point to: any number that tells the libraries apart will do. */
	fprintf(stream,
		"\" lmid=\"0x0\" lm=\"0x%x\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIx64 "\"/>\n",
		id, mapping.bias, mapping.bias + module_header(mapping.module).dynamic);
}

struct bkt_error *saved_write_libraries(const struct trace *trace, FILE *stream)
{
	CLEANUP(hash_map_deinit) struct hash_map listed = { 0 };

	fputs("<library-list-svr4 version=\"1.0\">\n", stream);
	vector_for_each(range, &trace->space.ranges) {
		if (range->mapping == trace->program || hash_map_get(&listed, range->mapping))
			continue;
		TRY(hash_map_put(&listed, range->mapping, true));
		write_library(image_mapping(trace->image, range->mapping), range->mapping, stream);
	}
	fputs("</library-list-svr4>\n", stream);
	return NULL;
}

#include "src/target/program.h"

#include <elf.h>
#include <inttypes.h>

#include "replay/base/text.h"
#include "src/process/code_map.h"
#include "src/process/procfs.h"
#include "src/target/target_private.h"

char *target_running_program(const struct target *target)
{
	return target_has_process(target) ? procfs_program_path(target_pid(target)) : NULL;
}

const char *target_program_file(const struct target *target)
{
	struct module *module = image_mapping(target->trace->image, target->trace->program).module;

	if (!module || !module_elf_path(module))
		return NULL;
	return target->is_saved ? module_elf_path(module) : module_path(module);
}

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

void target_write_auxv(const struct target *target, FILE *stream)
{
	const struct trace *trace = target->trace;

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

static void write_saved_map(const struct trace *trace, FILE *stream)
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

/* Leaves out the tracer's memory, which `gcore` would otherwise dump. */
static bool copy_memory_map(const char *path, FILE *copy)
{
	AUTO_FCLOSE FILE *map = fopen(path, "re");
	AUTO_FREE char *line = NULL;
	bool is_ours = false;
	size_t capacity = 0;

	while (map && getline(&line, &capacity, map) > 0) {
		bool starts_region = line[strspn(line, "0123456789abcdef")] == '-';

		if (starts_region)
			is_ours = text_ends_with(line, " /memfd:" OWN_MEMORY_NAME " (deleted)\n");
		if (!is_ours)
			fputs(line, copy);
	}
	return map;
}

bool target_write_memory_map(struct target *target, const char *path, FILE *stream)
{
	if (target_shows_values(target) && timeline_write_memory_map(&target->timeline, stream))
		return true;
	if (!target->is_saved)
		return copy_memory_map(path, stream);
	write_saved_map(target->trace, stream);
	return true;
}

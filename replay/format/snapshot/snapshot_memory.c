#include "replay/format/snapshot/snapshot_memory.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>

#include "replay/format/code_files.h"

#define DUMP_PREFIX "dump"

enum {
	MAX_DUMPS = 8192,
};

struct reading {
	struct snapshot_memory *memory;
	const struct input *input;
	struct trace *trace;
	const struct snapshot_device *device;
};

static struct bkt_error *open_dump(const struct reading *reading, const char *name,
				   struct module **module, uint64_t *size)
{
	AUTO_FREE char *path = NULL;
	struct stat status;

	TRY(snapshot_find_file(reading->input->path, name, &path));
	if (stat(path, &status) < 0)
		return error_system(errno, "%s", path);
	*size = (uint64_t)status.st_size;
	return image_add_file(reading->trace->image, name, path, module);
}

/* A processor may see other memory at one address in another security state or level. */
static void check_overlap(const struct reading *reading, const struct ini_section *section,
			  struct space_range range)
{
	vector_for_each(dump, &reading->memory->dumps) {
		if (dump->device == reading->device && dump->range.mapping != range.mapping &&
		    dump->range.start < range.end && range.start < dump->range.end) {
			observer_notice(reading->input->observer,
					"%s:%u: [%s] overlaps an earlier dump, which is used at "
					"0x%" PRIx64,
					section->path, section->line, section->name,
					MAX(range.start, dump->range.start));
			return;
		}
	}
}

static struct bkt_error *read_dump(const struct reading *reading, const struct ini_section *section)
{
	struct space_range range = { .executable = true };
	struct module *module = NULL;
	const char *name = NULL;
	uint64_t offset = 0;
	uint64_t length = 0;
	uint64_t size = 0;

	if (reading->memory->dumps.count == MAX_DUMPS)
		return error_new(BKT_ERROR_BAD_DATA, "%s has more than %d dumps",
				 reading->input->path, MAX_DUMPS);
	TRY(ini_need_text(section, "file", &name));
	TRY(ini_need_number(section, "address", &range.start));
	TRY(ini_optional_number(section, "offset", &offset));
	TRY(ini_optional_number(section, "length", &length));

	struct bkt_error *error = open_dump(reading, name, &module, &size);
	if (error && error->code == BKT_ERROR_NOT_FOUND) {
		observer_notice(reading->input->observer, "%s:%u: [%s] is skipped: %s",
				section->path, section->line, section->name, error->message);
		error_free(error);
		return NULL;
	}
	TRY(error);

	size -= MIN(size, offset);
	range.end = range.start + MIN(MIN(length ?: size, size), UINT64_MAX - range.start);
	if (range.end == range.start)
		return NULL;
	TRY(image_map(reading->trace->image, module, range.start, offset, &range.mapping));
	check_overlap(reading, section, range);
	return vector_push(&reading->memory->dumps, (struct dump){ reading->device, range });
}

static struct bkt_error *add_given_code(const struct reading *reading, struct space *given)
{
	struct trace *trace = reading->trace;

	vector_for_each(file, &reading->input->options->code_files) {
		mapping_id mapping = 0;

		TRY(code_file_map(trace->image, file, given, &mapping));

		struct module_header header =
			module_header(image_mapping(trace->image, mapping).module);
		if (header.is_elf && (!header.has_isa || isa_is_x86(header.isa)))
			return error_new(BKT_ERROR_INVALID, "%s is not Arm code", file->path);
		if (header.is_elf && !trace->program)
			trace->program = mapping;
	}
	vector_for_each(range, &given->ranges)
		TRY(vector_push(&reading->memory->dumps, (struct dump){ .range = *range }));
	return NULL;
}

struct bkt_error *snapshot_memory_read(struct snapshot_memory *memory,
				       const struct snapshot_layout *layout,
				       const struct input *input, struct trace *trace)
{
	struct reading reading = { memory, input, trace };

	vector_for_each(device, &layout->devices) {
		reading.device = device;
		vector_for_each(section, &device->file.sections) {
			if (strncasecmp(section->name, DUMP_PREFIX, strlen(DUMP_PREFIX)) == 0)
				TRY(read_dump(&reading, section));
		}
	}

	struct space given = { 0 };
	struct bkt_error *error = add_given_code(&reading, &given);
	space_deinit(&given);
	return error;
}

void snapshot_memory_deinit(struct snapshot_memory *memory)
{
	vector_deinit(&memory->dumps);
}

enum precedence {
	OTHER_CORE,
	OWN_CORE,
	GIVEN,
};

static enum precedence precedence_of(const struct dump *dump, const struct snapshot_device *core)
{
	if (!dump->device)
		return GIVEN;
	return dump->device == core ? OWN_CORE : OTHER_CORE;
}

struct bkt_error *snapshot_memory_of_core(const struct snapshot_memory *memory,
					  const struct snapshot_device *core, struct space *space)
{
	for (enum precedence precedence = OTHER_CORE; precedence <= GIVEN; precedence++) {
		for (size_t i = memory->dumps.count; i-- > 0;) {
			if (precedence_of(&memory->dumps.items[i], core) == precedence)
				TRY(space_insert(space, memory->dumps.items[i].range));
		}
	}
	return NULL;
}

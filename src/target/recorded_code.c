#include "src/target/recorded_code.h"

#include "replay/base/hash_map.h"

enum {
	CODE_PAGE_SIZE = 64,
};

struct code_page {
	uint8_t bytes[CODE_PAGE_SIZE];
	uint64_t known; /* A bit for each byte. */
};

struct final_memory {
	const struct trace *trace;
	struct hash_map code_pages; /* By address divided by CODE_PAGE_SIZE. */
};

size_t recorded_code_read(const struct trace *trace, struct code_location location, uint8_t *buffer,
			  size_t size, uint64_t *next)
{
	const struct module *module = image_mapping(trace->image, location.mapping).module;
	size_t done = 0;

	*next = UINT64_MAX;
	if (!module || module_kind(module) == MODULE_GENERATED)
		return 0;
	for (run_id id = 1; id < run_table_end(trace->runs); id++) {
		if (run_table_is_mark(trace->runs, id))
			continue;

		struct run run = run_table_run(trace->runs, id);
		uint64_t offset = location.address - run.address;

		if (run.mapping != location.mapping)
			continue;
		if (run.address > location.address)
			*next = MIN(*next, run.address);

		size_t length = run.address <= location.address ? run_code_size(&run) : 0;
		if (offset < length && MIN(length - offset, size) > done) {
			done = MIN(length - offset, size);
			memcpy(buffer, run.code + offset, done);
		}
	}
	return done;
}

static struct code_page *find_page(const struct final_memory *memory, uint64_t address)
{
	return (void *)(uintptr_t)hash_map_get(&memory->code_pages, address / CODE_PAGE_SIZE);
}

static struct bkt_error *keep_byte(struct final_memory *memory, uint64_t address, uint8_t byte)
{
	if (!find_page(memory, address)) {
		AUTO_FREE struct code_page *added = calloc(1, sizeof(*added));

		if (!added)
			return error_no_memory();
		TRY(hash_map_put(&memory->code_pages, address / CODE_PAGE_SIZE, (uintptr_t)added));
		added = NULL;
	}

	struct code_page *page = find_page(memory, address);
	page->bytes[address % CODE_PAGE_SIZE] = byte;
	page->known |= (uint64_t)1 << address % CODE_PAGE_SIZE;
	return NULL;
}

/* Later runs overwrite earlier ones. Code that another mapping has replaced is left out. */
static struct bkt_error *keep_code(struct final_memory *memory)
{
	const struct trace *trace = memory->trace;

	for (run_id id = 1; id < run_table_end(trace->runs); id++) {
		if (run_table_is_mark(trace->runs, id))
			continue;

		struct run run = run_table_run(trace->runs, id);
		mapping_id present = space_mapping_at(&trace->space, run.address);

		if (present && present != run.mapping)
			continue;

		size_t size = run_code_size(&run);
		for (size_t i = 0; i < size; i++)
			TRY(keep_byte(memory, run.address + i, run.code[i]));
	}
	return NULL;
}

struct bkt_error *final_memory_create(const struct trace *trace, struct final_memory **ret)
{
	struct final_memory *memory = calloc(1, sizeof(*memory));
	if (!memory)
		return error_no_memory();
	memory->trace = trace;

	struct bkt_error *error = keep_code(memory);
	if (error)
		final_memory_destroy(memory);
	else
		*ret = memory;
	return error;
}

void final_memory_destroy(struct final_memory *memory)
{
	if (!memory)
		return;

	hash_map_for_each(entry, &memory->code_pages)
		free((void *)(uintptr_t)entry->value);
	hash_map_deinit(&memory->code_pages);
	free(memory);
}

static bool read_byte(const struct final_memory *memory, uint64_t address, uint8_t *ret)
{
	const struct trace *trace = memory->trace;
	const struct code_page *page = find_page(memory, address);

	if (page && page->known >> address % CODE_PAGE_SIZE & 1) {
		*ret = page->bytes[address % CODE_PAGE_SIZE];
		return true;
	}

	mapping_id mapping = space_mapping_at(&trace->space, address);
	return mapping && image_is_read_only(trace->image, mapping, address) &&
	       image_read(trace->image, mapping, address, ret, 1);
}

size_t final_memory_read(const struct final_memory *memory, uint64_t address, uint8_t *buffer,
			 size_t size)
{
	size_t done = 0;

	while (done < size && read_byte(memory, address + done, buffer + done))
		done++;
	return done;
}

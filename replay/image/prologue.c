/* Where GDB takes the body of a function to begin. */
#include <dwarf.h>

#include "replay/base/text.h"
#include "replay/image/image_private.h"
#include "replay/image/lookup.h"

static bool skip_code(struct image *image, mapping_id mapping, uint64_t *address, const char *code)
{
	char found[MAX_INSN_SIZE];
	size_t size = strlen(code);

	if (image_read(image, mapping, *address, found, size) < size ||
	    memcmp(found, code, size) != 0)
		return false;
	*address += size;
	return true;
}

static uint64_t skip_x86_64_frame(struct image *image, mapping_id mapping, uint64_t start)
{
	uint64_t address = start;

	skip_code(image, mapping, &address, "\xf3\x0f\x1e\xfa"); /* endbr64 */
	/* push %rbp, and either encoding of mov %rsp,%rbp */
	if (skip_code(image, mapping, &address, "\x55\x48\x89\xe5") ||
	    skip_code(image, mapping, &address, "\x55\x48\x8b\xec"))
		return address;
	return start;
}

static bool is_made_by(struct debug_function *function, const char *compiler)
{
	return function &&
	       strstr(debug_string(&function->unit->die, DW_AT_producer) ?: "", compiler);
}

uint64_t image_skip_prologue(struct image *image, mapping_id mapping, uint64_t address)
{
	struct mapping_entry *entry = image_entry(image, mapping);
	struct function_record record;
	struct source_line line;
	uint64_t limit;

	if (!image_find_function(image, mapping, address, &record) ||
	    record.function.start != address)
		return address;
	if (restored_function_at(&entry->restored, address, &limit))
		return record.body > address && record.body < record.function.end ? record.body
										  : address;

	struct debug_info *info = module_debug_info(entry->module);
	struct debug_function *function =
		info ? debug_function_at(info, address - entry->bias) : NULL;
	struct module_header header = module_header(entry->module);
	uint64_t body = address;

	if (function) {
		uint64_t marked = debug_prologue_end(info, function->unit, address - entry->bias,
						     record.function.end - entry->bias);

		if (marked)
			return marked + entry->bias;
	}

	/* GCC's optimised code describes its variables from the first instruction on. */
	if (is_made_by(function, "GNU ") &&
	    (function->unit->has_location_lists || is_made_by(function, "GNU AS")))
		return address;

	if (header.has_isa && header.isa == ISA_X86_64 && !entry->module->lacks_code)
		body = skip_x86_64_frame(image, mapping, address);
	else if (image_line_at(image, mapping, address, &line) && line.end < record.function.end)
		body = line.end;

	if (image_line_at(image, mapping, body, &line) && line.start != body &&
	    line.end < record.function.end)
		body = line.end;
	return body;
}

#include "replay/image/readable/own_entries.h"

#include <dwarf.h>

#include "replay/image/image_private.h"
#include "replay/image/readable/system_code.h"

static struct bkt_error *add_function(struct image *image, mapping_id mapping,
				      struct debug_info *info, struct debug_function *function)
{
	struct mapping_entry *entry = image_entry(image, mapping);
	struct source_line source;

	if (!debug_function_source(info, function, &source))
		return NULL;
	if (!image_is_system_source(image, mapping, debug_string(&function->die, DW_AT_name),
				    source.path))
		return vector_push(&entry->own_entries, function->entry + entry->bias);

	const inlined_call_vector *calls = debug_inlined_calls(info, function);

	vector_for_each(call, calls) {
		struct inlined_call moved = *call;

		moved.entry += entry->bias;
		if (!image_is_system_inlined(image, mapping, &moved))
			TRY(vector_push(&entry->own_entries, call->start + entry->bias));
	}
	return NULL;
}

struct bkt_error *image_own_entries(struct image *image, mapping_id mapping, const u64_vector **ret)
{
	struct mapping_entry *entry = image_entry(image, mapping);

	*ret = &entry->own_entries;
	if (entry->knows_own_entries || image_is_system_library(image, mapping))
		return NULL;

	struct debug_info *info = module_debug_info(entry->module);

	entry->own_entries.count = 0;
	for (size_t i = 0; info && i < info->units.count; i++) {
		struct debug_unit *unit = &info->units.items[i];

		TRY(observer_progress(info->observer, "Reading symbols", i, info->units.count));
		debug_read_functions(info, unit);
		vector_for_each(function, &unit->functions)
			TRY(add_function(image, mapping, info, function));
	}
	entry->knows_own_entries = true;
	return NULL;
}

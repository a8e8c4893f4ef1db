#include "replay/image/saved.h"

#include "replay/image/common/range.h"
#include "replay/image/image_private.h"

struct bkt_error *image_lines_in(struct image *image, mapping_id mapping, uint64_t start,
				 uint64_t end, source_line_vector *lines)
{
	struct source_line line;

	for (uint64_t address = start; address < end; address = line.end) {
		if (image_next_line(image, mapping, address, &line))
			TRY(vector_push(lines, line));
	}
	return NULL;
}

struct bkt_error *image_function_aliases(struct image *image, function_id id, name_vector *symbols)
{
	struct function function = image_function(image, id);
	const struct mapping_entry *mapping = image_entry(image, function.mapping);
	const struct restored *restored = &mapping->restored;
	size_t first = symbols->count;

	for (size_t i = vector_partition(alias, &restored->aliases, alias->id < id);
	     i < restored->aliases.count && restored->aliases.items[i].id == id; i++)
		TRY(vector_push(symbols, restored->aliases.items[i].symbol));
	if (symbols->count > first || !function.symbol || !mapping->module)
		return NULL;

	/* Nothing is read for this: a function that was not restored has come from the table. */
	const elf_symbol_vector *table = &mapping->module->symbols;
	uint64_t start = function.start - mapping->bias;
	const char *previous = function.symbol;

	for (size_t i = count_up_to(table, start); i-- > 0 && table->items[i].address == start;) {
		const struct elf_symbol *symbol = &table->items[i];

		if (symbol->kind == SYMBOL_FUNCTION && symbol->is_global &&
		    strcmp(symbol->name, function.symbol) != 0 &&
		    strcmp(symbol->name, previous) != 0)
			TRY(vector_push(symbols, symbol->name));
		previous = symbol->name;
	}
	return NULL;
}

struct bkt_error *image_restore_module(struct image *image, const char *path, enum module_kind kind,
				       const struct build_id *build_id, struct module **ret)
{
	if (build_id && build_id->size > MAX_BUILD_ID_SIZE)
		return error_new(BKT_ERROR_BAD_DATA, "%s: a build ID of %u bytes is too long", path,
				 build_id->size);
	TRY(image_new_module(image, path, kind, ret));
	(*ret)->is_restored = true;
	if (build_id)
		(*ret)->build_id = *build_id;
	return NULL;
}

struct bkt_error *image_restore_mapping(struct image *image, struct module *module, uint64_t bias,
					mapping_id *ret)
{
	return image_new_mapping(image, module, bias, ret);
}

/* Replaces *TEXT, which may be NULL, with the image's copy. */
static struct bkt_error *keep(struct image *image, const char **text)
{
	if (!*text)
		return NULL;
	*text = names_add(&image->context.names, *text);
	return *text ? NULL : error_no_memory();
}

static struct bkt_error *check_mapping(const struct image *image, mapping_id mapping)
{
	if (mapping >= image->mappings.count)
		return error_new(BKT_ERROR_BAD_DATA, "there is no mapping %u", mapping);
	return NULL;
}

static struct restored *open_for_adding(struct image *image, mapping_id mapping)
{
	struct restored *restored = &image_entry(image, mapping)->restored;

	restored->needs_sorting = true;
	return restored;
}

struct bkt_error *image_restore_function(struct image *image, const struct function_record *record,
					 function_id *ret)
{
	struct function_entry entry = { .record = *record, .is_named = true, .is_located = true };
	const struct function *function = &record->function;
	struct restored *restored = open_for_adding(image, function->mapping);

	TRY(check_mapping(image, function->mapping));
	TRY(keep(image, &entry.record.function.symbol));
	TRY(keep(image, &entry.record.name));
	TRY(keep(image, &entry.record.frame_name));
	TRY(keep(image, &entry.record.file));
	TRY(keep(image, &entry.record.path));
	TRY(image_new_function(image, &entry, ret));
	if (function->start >= function->end)
		return NULL;
	return vector_push(&restored->functions,
			   (struct restored_function){ function->start, function->end, *ret });
}

struct bkt_error *image_restore_alias(struct image *image, function_id id, const char *symbol)
{
	struct restored *restored =
		&image_entry(image, image_function(image, id).mapping)->restored;

	TRY(keep(image, &symbol));
	return vector_push(&restored->aliases, ((struct restored_alias){ id, symbol }));
}

struct bkt_error *image_restore_line(struct image *image, mapping_id mapping,
				     const struct source_line *line)
{
	struct restored_line copy = { line->start, *line };
	struct restored *restored = open_for_adding(image, mapping);

	if (line->start >= line->end || !line->file)
		return NULL;
	copy.line.path = line->path ?: line->file;
	TRY(check_mapping(image, mapping));
	TRY(keep(image, &copy.line.file));
	TRY(keep(image, &copy.line.path));
	return vector_push(&restored->lines, copy);
}

struct bkt_error *image_restore_inlined(struct image *image, mapping_id mapping,
					const struct inlined_call *call)
{
	struct inlined_call copy = *call;
	struct restored *restored = open_for_adding(image, mapping);

	if (call->start >= call->end || !call->name)
		return NULL;
	TRY(check_mapping(image, mapping));
	TRY(keep(image, &copy.name));
	TRY(keep(image, &copy.call_file));
	TRY(keep(image, &copy.call_path));
	TRY(keep(image, &copy.path));
	restored->longest_call = MAX(restored->longest_call, call->end - call->start);
	return vector_push(&restored->calls, copy);
}

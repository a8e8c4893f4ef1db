/* From names to addresses and back. What a recording has kept comes before what its files say. */
#include "replay/image/lookup.h"
#include "replay/base/text.h"

#include "replay/image/image_private.h"
#include "replay/image/saved.h"

struct name_search {
	struct image *image;
	struct mapping_entry *mapping;
	const char *wanted;
	const char *stem;
	size_t stem_length;
	symbol_vector *found;
	struct hash_map addresses;
};

static void name_search_deinit(struct name_search *search)
{
	hash_map_deinit(&search->addresses);
}

static struct bkt_error *add_symbol(struct name_search *search, struct symbol symbol)
{
	if (hash_map_get(&search->addresses, symbol.address))
		return NULL;
	TRY(hash_map_put(&search->addresses, symbol.address, true));
	return vector_push(search->found, symbol);
}

static bool is_wanted(const struct name_search *search, const char *name)
{
	return name && name_matches(name, search->wanted);
}

static struct bkt_error *search_elf_symbols(struct name_search *search)
{
	const elf_symbol_vector *symbols = module_symbols(search->mapping->module);

	if (!symbols)
		return NULL;
	vector_for_each(symbol, symbols) {
		/* Demangling is slow, so look for the stem first. */
		if (!memmem(symbol->name, strlen(symbol->name), search->stem, search->stem_length))
			continue;

		const char *name =
			names_demangle(&search->image->context.names, symbol->name, NAME_SIGNATURE);
		bool is_moved_part = strstr(symbol->name, ".cold");

		if (strcmp(symbol->name, search->wanted) != 0 &&
		    (is_moved_part || !is_wanted(search, name)))
			continue;
		TRY(add_symbol(search, (struct symbol){ name, symbol->kind,
							symbol->address + search->mapping->bias,
							symbol->end - symbol->address }));
	}
	return NULL;
}

static struct bkt_error *search_debug_info(struct name_search *search)
{
	struct module *module = search->mapping->module;
	AUTO_VECTOR symbol_vector copies = { 0 };

	/* Every session looks for main, which is not worth reading each library's DWARF for. */
	if (!module || strcmp(search->wanted, "main") == 0 ||
	    !module_may_have_name(module, search->stem, search->stem_length))
		return NULL;

	struct debug_info *info = module_debug_info(module);

	if (info)
		TRY(debug_find_functions(info, search->wanted, &copies));
	vector_for_each(copy, &copies) {
		copy->address += search->mapping->bias;
		TRY(add_symbol(search, *copy));
	}
	return NULL;
}

static struct bkt_error *search_restored(struct name_search *search)
{
	const struct restored *restored = &search->mapping->restored;

	vector_for_each(function, &restored->functions) {
		const struct function_record *record =
			image_named_function(search->image, function->id);
		const char *symbol = record->function.symbol;
		bool is_moved_part = record->entry && record->entry != function->start;

		if (!is_wanted(search, symbol) &&
		    (is_moved_part || !is_wanted(search, record->name)))
			continue;
		TRY(add_symbol(search, (struct symbol){ record->name ?: symbol,
							symbol && text_ends_with(symbol, "@plt")
								? SYMBOL_PLT
								: SYMBOL_FUNCTION,
							function->start,
							function->end - function->start }));
	}
	vector_for_each(alias, &restored->aliases) {
		struct function function = image_function(search->image, alias->id);

		if (function.end && is_wanted(search, alias->symbol))
			TRY(add_symbol(search, (struct symbol){ image_function_name(search->image,
										    alias->id),
								SYMBOL_FUNCTION, function.start,
								function.end - function.start }));
	}
	vector_for_each(call, &restored->calls) {
		if (is_wanted(search, call->name))
			TRY(add_symbol(search,
				       (struct symbol){ call->name, SYMBOL_INLINED, call->entry }));
	}
	return NULL;
}

static struct bkt_error *search_perf_map(struct name_search *search)
{
	struct module *module = search->mapping->module;

	if (!module)
		return NULL;
	TRY(perf_map_update(&module->perf_map, &search->image->context.names));
	vector_for_each(entry, &module->perf_map.entries) {
		if (strcmp(entry->name, search->wanted) == 0)
			TRY(add_symbol(search,
				       (struct symbol){ entry->name, SYMBOL_FUNCTION, entry->start,
							entry->end - entry->start }));
	}
	return NULL;
}

struct bkt_error *image_find_symbols(struct image *image, mapping_id mapping, const char *name,
				     symbol_vector *symbols)
{
	CLEANUP(name_search_deinit)
	struct name_search search = {
		.image = image,
		.mapping = image_entry(image, mapping),
		.wanted = name,
		.found = symbols,
	};

	if (!*name)
		return NULL;
	search.stem = name_stem(name, &search.stem_length);
	TRY(search_elf_symbols(&search));
	TRY(search_restored(&search));
	TRY(search_perf_map(&search));
	return search_debug_info(&search);
}

static struct bkt_error *complete(const char *name, const char *prefix, name_vector *names)
{
	return name && text_starts_with(name, prefix) ? vector_push(names, name) : NULL;
}

struct bkt_error *image_complete_symbol(struct image *image, mapping_id mapping, const char *prefix,
					name_vector *names)
{
	const struct mapping_entry *entry = image_entry(image, mapping);
	const elf_symbol_vector *symbols = module_symbols(entry->module);

	vector_for_each(function, &entry->restored.functions)
		TRY(complete(image_named_function(image, function->id)->name, prefix, names));
	if (!symbols)
		return NULL;
	vector_for_each(symbol, symbols) {
		const char *name =
			names_demangle(&image->context.names, symbol->name, NAME_SIGNATURE);

		if (symbol->kind != SYMBOL_PLT)
			TRY(complete(name, prefix, names));
	}
	return NULL;
}

bool image_symbol_at(struct image *image, mapping_id mapping, uint64_t address, struct symbol *ret)
{
	const struct mapping_entry *entry = image_entry(image, mapping);
	const elf_symbol_vector *symbols = module_symbols(entry->module);
	struct range extent;
	const struct elf_symbol *symbol =
		symbols ? symtab_find(symbols, address - entry->bias, &extent) : NULL;
	struct function_record record;

	if (image_find_function(image, mapping, address, &record) && record.name) {
		*ret = (struct symbol){
			.name = record.name,
			.kind = text_ends_with(record.name, "@plt") ? SYMBOL_PLT : SYMBOL_FUNCTION,
			.address = record.entry ?: record.function.start,
			.size = record.function.end - record.function.start,
		};
		/* The first address of a moved part goes by its own symbol. */
		if (!symbol || address != record.function.start || address == ret->address)
			return true;
	}
	if (!symbol)
		return false;
	*ret = (struct symbol){
		.name = names_demangle(&image->context.names, symbol->name, NAME_FULL),
		.kind = symbol->kind,
		.address = symbol->address + entry->bias,
		.size = symbol->end - symbol->address,
	};
	return true;
}

/* The inlined calls that overlap START to END, which lie in one function. */
static struct bkt_error *add_calls(struct image *image, mapping_id mapping, uint64_t start,
				   uint64_t end, inlined_call_vector *calls)
{
	struct mapping_entry *entry = image_entry(image, mapping);
	uint64_t limit;

	if (restored_function_at(&entry->restored, start, &limit))
		return restored_calls_in(&entry->restored, start, end, calls);

	struct debug_info *info = module_debug_info(entry->module);
	struct debug_function *function =
		info ? debug_function_at(info, start - entry->bias) : NULL;

	if (!function)
		return NULL;

	const inlined_call_vector *own_calls = debug_inlined_calls(info, function);

	vector_for_each(own, own_calls) {
		struct inlined_call call = *own;

		call.entry += entry->bias;
		call.start += entry->bias;
		call.end += entry->bias;
		if (call.start < end && call.end > start)
			TRY(vector_push(calls, call));
	}
	return NULL;
}

static int compare_depths(const void *left, const void *right)
{
	const struct inlined_call *a = left;
	const struct inlined_call *b = right;

	return compare_numbers(b->depth, a->depth);
}

struct bkt_error *image_inlined_at(struct image *image, mapping_id mapping, uint64_t address,
				   inlined_call_vector *calls)
{
	size_t first = calls->count;

	TRY(add_calls(image, mapping, address, address + 1, calls));
	if (calls->count > first)
		qsort(calls->items + first, calls->count - first, sizeof(*calls->items),
		      compare_depths);
	return NULL;
}

struct source_line image_inlined_source(struct image *image, mapping_id mapping,
					const struct inlined_call *call)
{
	AUTO_VECTOR inlined_call_vector calls = { 0 };
	struct source_line line;

	if (call->path)
		return (struct source_line){ call->path, call->path, call->line };

	/* GCC does not say it of lambdas, nor do all recordings. Its first line comes close. */
	error_free(image_inlined_at(image, mapping, call->entry, &calls));
	vector_for_each(inner, &calls) {
		if (inner->depth == call->depth + 1)
			return (struct source_line){ inner->call_file, inner->call_path,
						     inner->call_line };
	}
	return image_line_at(image, mapping, call->entry, &line) ? line : (struct source_line){ 0 };
}

struct bkt_error *image_inlined_in(struct image *image, function_id id, inlined_call_vector *calls)
{
	struct function function = image_function(image, id);

	if (function.end == 0)
		return NULL;
	return add_calls(image, function.mapping, function.start, function.end, calls);
}

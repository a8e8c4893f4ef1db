/*
 * An image's functions. Recording needs only their bounds, which come from ELF symbols; their
 * names, for which GDB prefers debug information, are found when somebody asks.
 */
#include "replay/base/text.h"
#include "replay/image/image_private.h"
#include "replay/image/lookup.h"
#include "replay/image/saved.h"

static const char unknown_name[] = "??";
static const char unnamed_plt_prefix[] = "*ABS*";

static bool is_same_function(const struct function *a, const struct function *b)
{
	if (a->mapping != b->mapping || a->start != b->start || a->end != b->end)
		return false;
	return a->symbol && b->symbol ? strcmp(a->symbol, b->symbol) == 0 : a->symbol == b->symbol;
}

/* The id of FUNCTION; or 0, and then *KEY is the free key to store it under. */
static function_id find_id(const struct image *image, const struct function *function,
			   uint64_t *key)
{
	function_id id;

	*key = hash_bytes(&function->start, sizeof(function->start), function->mapping);
	while ((id = hash_map_get(&image->function_ids, *key)) &&
	       !is_same_function(&image->functions.items[id].record.function, function))
		++*key;
	return id;
}

struct bkt_error *image_new_function(struct image *image, const struct function_entry *entry,
				     function_id *ret)
{
	uint64_t key;

	TRY(vector_push(&image->functions, *entry));
	*ret = image->functions.count - 1;
	if (find_id(image, &entry->record.function, &key))
		return NULL;
	return hash_map_put(&image->function_ids, key, *ret);
}

static struct bkt_error *find_bounds(struct image *image, mapping_id mapping, uint64_t address,
				     struct function *ret, uint64_t *limit)
{
	struct mapping_entry *entry = image_entry(image, mapping);
	function_id restored = restored_function_at(&entry->restored, address, limit);
	uint64_t own_limit;

	if (restored) {
		*ret = image_function(image, restored);
		return NULL;
	}
	TRY(module_function_at(entry->module, address - entry->bias, ret, &own_limit));
	*limit = MIN(*limit, moved_limit(own_limit, entry->bias, address));
	ret->mapping = entry->module ? mapping : 0;
	if (ret->end) {
		ret->start += entry->bias;
		ret->end += entry->bias;
	}
	return NULL;
}

struct bkt_error *image_function_at(struct image *image, mapping_id mapping, uint64_t address,
				    function_id *ret, uint64_t *limit)
{
	struct function_entry entry = { 0 };
	struct function *function = &entry.record.function;
	uint64_t key;

	TRY(find_bounds(image, mapping, address, function, limit));
	*ret = function->mapping ? find_id(image, function, &key) : 0;
	return *ret || !function->mapping ? NULL : image_new_function(image, &entry, ret);
}

static struct function_entry *entry_of(const struct image *image, function_id id)
{
	return &image->functions.items[id < image->functions.count ? id : 0];
}

struct function image_function(const struct image *image, function_id id)
{
	return entry_of(image, id)->record.function;
}

size_t image_function_count(const struct image *image)
{
	return image->functions.count;
}

static struct debug_function *described_by(struct image *image, const struct function *function,
					   struct debug_info **info)
{
	const struct mapping_entry *mapping = image_entry(image, function->mapping);

	*info = function->end ? module_debug_info(mapping->module) : NULL;
	return *info ? debug_function_at(*info, function->start - mapping->bias) : NULL;
}

static void find_names(struct image *image, struct function_record *record)
{
	const char *symbol = record->function.symbol;
	struct debug_info *info;
	struct debug_function *described = described_by(image, &record->function, &info);

	record->entry = record->function.start;
	if (described) {
		record->entry =
			described->entry + image_entry(image, record->function.mapping)->bias;
		record->name = debug_function_name(info, &described->die, symbol, NAME_SIGNATURE);
		record->frame_name = debug_function_name(info, &described->die, symbol, NAME_BARE);
	}
	if (!record->name && symbol) {
		record->name = names_demangle(&image->context.names, symbol, NAME_FULL);
		record->frame_name = record->name;
	}
}

/* Some recordings call the PLT entry of an indirect function "*ABS*+0x9f550@plt". */
static void rename_plt_entry(struct image *image, struct function_record *record)
{
	const struct mapping_entry *mapping = image_entry(image, record->function.mapping);
	const char *offset = record->name + strlen(unnamed_plt_prefix);
	struct function found;
	uint64_t limit;

	error_free(module_function_at(mapping->module, record->function.start - mapping->bias,
				      &found, &limit));
	record->name = record->frame_name =
		found.symbol
			?: names_take(&image->context.names,
				      *offset == '+' ? text_format("ifunc_%s", offset + 1)
						     : strdup("ifunc@plt"));
}

const struct function_record *image_named_function(struct image *image, function_id id)
{
	struct function_entry *entry = entry_of(image, id);
	const char *name = entry->record.name;

	if (name && *name == *unnamed_plt_prefix && text_starts_with(name, unnamed_plt_prefix))
		rename_plt_entry(image, &entry->record);
	if (!entry->is_named)
		find_names(image, &entry->record);
	entry->is_named = true;
	return &entry->record;
}

bool image_find_function(struct image *image, mapping_id mapping, uint64_t address,
			 struct function_record *ret)
{
	uint64_t limit;
	uint64_t key;

	*ret = (struct function_record){ 0 };
	error_free(find_bounds(image, mapping, address, &ret->function, &limit));
	if (ret->function.end == 0)
		return false;

	function_id id = find_id(image, &ret->function, &key);

	if (id)
		*ret = *image_named_function(image, id);
	else
		find_names(image, ret);
	return true;
}

const char *image_function_name(struct image *image, function_id id)
{
	return image_named_function(image, id)->name ?: unknown_name;
}

const char *image_function_frame_name(struct image *image, function_id id)
{
	return image_named_function(image, id)->frame_name ?: image_function_name(image, id);
}

struct function_record image_function_record(struct image *image, function_id id)
{
	struct function_entry *entry = entry_of(image, id);
	struct function_record *record = &entry->record;

	image_named_function(image, id);
	if (entry->is_located || record->function.end == 0)
		return *record;

	struct debug_info *info;
	struct debug_function *described = described_by(image, &record->function, &info);
	struct source_line source;

	if (described && debug_function_source(info, described, &source)) {
		record->file = source.file;
		record->path = source.path;
		record->line = source.line;
	}
	record->body = image_skip_prologue(image, record->function.mapping, record->function.start);
	entry->is_located = true;
	return *record;
}

bool image_function_source(struct image *image, function_id id, struct source_line *ret)
{
	struct function_record record = image_function_record(image, id);

	if (!record.file)
		return false;
	*ret = (struct source_line){
		.file = record.file,
		.path = record.path ?: record.file,
		.line = record.line,
		.start = record.function.start,
		.end = record.function.end,
	};
	return true;
}

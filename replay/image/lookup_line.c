/* From FILE:LINE to the locations where a breakpoint goes. */
#include "replay/base/text.h"
#include "replay/image/image_private.h"
#include "replay/image/lookup.h"

struct line_query {
	const char *file;
	uint32_t line;
	bool has_file;
	source_line_vector best; /* The entries of the lowest line so far, from LINE on. */
};

static void line_query_deinit(struct line_query *query)
{
	vector_deinit(&query->best);
}

static bool path_ends_with(const char *path, const char *tail)
{
	if (!text_ends_with(path, tail))
		return false;

	size_t before = strlen(path) - strlen(tail);

	return before == 0 || (*tail != '/' && path[before - 1] == '/');
}

static bool is_wanted_file(const struct line_query *query, const char *file, const char *path)
{
	if (path_ends_with(file, query->file) || path_ends_with(path, query->file))
		return true;
	if (strcmp(text_base_name(path), text_base_name(query->file)) != 0)
		return false;

	/* One of them may have gone through "..", or a symlink. */
	AUTO_FREE char *real = realpath(path, NULL);
	AUTO_FREE char *real_wanted = realpath(query->file, NULL);

	return real && (path_ends_with(real, query->file) ||
			(real_wanted && strcmp(real, real_wanted) == 0));
}

static struct bkt_error *consider(struct line_query *query, const struct source_line *line)
{
	query->has_file = true;
	if (!line->is_statement || line->line < query->line)
		return NULL;
	if (query->best.count && line->line > query->best.items[0].line)
		return NULL;
	if (query->best.count && line->line < query->best.items[0].line)
		query->best.count = 0;
	return vector_push(&query->best, *line);
}

static struct bkt_error *search_unit(struct line_query *query, struct debug_info *info,
				     struct debug_unit *unit, uint64_t bias)
{
	AUTO_VECTOR VECTOR(bool) is_wanted = { 0 };
	bool has_any = false;

	debug_read_files(info, unit);
	vector_for_each(source, &unit->files) {
		TRY(vector_push(&is_wanted, is_wanted_file(query, source->file, source->path)));
		has_any |= *vector_last(&is_wanted);
	}
	if (!has_any)
		return NULL;

	debug_read_rows(info, unit);
	vector_for_each(row, &unit->rows) {
		const struct source_file *source = &unit->files.items[row->file];
		struct source_line line = {
			.file = source->file,
			.path = source->path,
			.line = row->line,
			.start = row->address + bias,
			.is_statement = row->is_statement,
		};

		if (row->line && is_wanted.items[row->file])
			TRY(consider(query, &line));
	}
	return NULL;
}

static struct bkt_error *search_mapping(struct line_query *query, struct mapping_entry *entry)
{
	const char *last_path = NULL;
	bool is_wanted = false;

	vector_for_each(kept, &entry->restored.lines) {
		if (kept->line.path != last_path)
			is_wanted = is_wanted_file(query, kept->line.file, kept->line.path);
		last_path = kept->line.path;
		if (is_wanted)
			TRY(consider(query, &kept->line));
	}
	if (!entry->module || !module_may_have_file(entry->module, text_base_name(query->file)))
		return NULL;

	struct debug_info *info = module_debug_info(entry->module);

	for (size_t i = 0; info && i < info->units.count; i++) {
		TRY(observer_progress(info->observer, "Reading lines", i, info->units.count));
		TRY(search_unit(query, info, &info->units.items[i], entry->bias));
	}
	return NULL;
}

static int compare_starts(const void *left, const void *right)
{
	const struct source_line *a = left;
	const struct source_line *b = right;

	return compare_numbers(a->start, b->start);
}

/* Adds LOCATION unless SCOPES shows that its function or inlined copy already has one. */
static struct bkt_error *add_location(struct image *image, mapping_id mapping,
				      struct source_line location, struct hash_map *scopes,
				      source_line_vector *locations)
{
	AUTO_VECTOR inlined_call_vector calls = { 0 };
	struct function_record function;
	struct source_line line;
	bool has_function = image_find_function(image, mapping, location.start, &function);
	uint64_t scope = has_function ? function.entry : location.start;

	TRY(image_inlined_at(image, mapping, location.start, &calls));
	if (calls.count)
		scope = hash_bytes(&calls.items->entry, sizeof(uint64_t), calls.items->depth);
	if (hash_map_get(scopes, scope))
		return NULL;
	TRY(hash_map_put(scopes, scope, true));

	uint64_t body = has_function ? image_skip_prologue(image, mapping, function.function.start)
				     : location.start;
	bool is_in_prologue = location.start < body;

	location.start = MAX(location.start, body);
	location.end = location.start + 1;
	if (image_line_at(image, mapping, location.start, &line)) {
		line.start = location.start;
		location.end = line.end;
		if (is_in_prologue)
			location = line;
	}
	if (locations->count && vector_last(locations)->start == location.start)
		return NULL;
	return vector_push(locations, location);
}

struct bkt_error *image_find_line(struct image *image, mapping_id mapping, const char *file,
				  uint32_t line, struct line_search *ret)
{
	CLEANUP(line_query_deinit) struct line_query query = { .file = file, .line = line };
	CLEANUP(hash_map_deinit) struct hash_map scopes = { 0 };
	AUTO_VECTOR source_line_vector locations = { 0 };

	*ret = (struct line_search){ 0 };
	if (!*file)
		return NULL;
	TRY(search_mapping(&query, image_entry(image, mapping)));
	vector_sort(&query.best, compare_starts);
	vector_for_each(location, &query.best)
		TRY(add_location(image, mapping, *location, &scopes, &locations));

	ret->has_file = query.has_file;
	ret->line = query.best.count ? query.best.items[0].line : 0;
	ret->locations = locations;
	locations.items = NULL;
	return NULL;
}

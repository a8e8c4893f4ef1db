#include "src/cli/prompt/source_text.h"

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/image/symbol_files.h"
#include "replay/packed_files.h"

enum {
	MAX_SOURCE_MIB = 256,
};

static const char byte_order_mark[] = "\xef\xbb\xbf";

static void source_text_deinit(struct source_text *source)
{
	free(TAKE(source->path));
	free(TAKE(source->text));
	free(TAKE(source->found_path));
	vector_deinit(&source->line_starts);
	source->is_checked = false;
}

void source_cache_clear(struct source_cache *cache)
{
	for (size_t i = 0; i < CACHED_SOURCES; i++)
		source_text_deinit(&cache->files[i]);
}

void source_cache_deinit(struct source_cache *cache)
{
	source_cache_clear(cache);
	source_path_deinit(&cache->search);
}

static struct bkt_error *read_text(struct source_text *source, const char *path, size_t *size)
{
	struct stat status;

	TRY(file_read_all(path, MAX_SOURCE_MIB * MIB, size, &source->text));
	if (stat(path, &status) == 0)
		source->modified = status.st_mtim;
	source->found_path = strdup(path);
	return source->found_path ? NULL : error_no_memory();
}

static const char *first_readable(const string_vector *places)
{
	struct stat status;

	vector_for_each(place, places) {
		if (stat(*place, &status) == 0 && S_ISREG(status.st_mode) &&
		    access(*place, R_OK) == 0)
			return *place;
	}
	return NULL;
}

/* If there is none, the error is that for PATH. */
static struct bkt_error *read_first_found(const struct source_cache *cache,
					  struct source_text *source, const char *file,
					  const char *path, size_t *size)
{
	CLEANUP(string_vector_deinit) string_vector places = { 0 };
	struct image *image = cache->trace && *cache->trace ? (*cache->trace)->image : NULL;

	TRY(source_path_candidates(&cache->search, file, path, &places));
	if (image && image_sysroot(image))
		TRY(string_vector_take(&places, text_format("%s/%s", image_sysroot(image), path)));
	TRY(string_vector_take(&places, strdup(text_base_name(file))));

	const char *found = first_readable(&places);
	if (!found && image) {
		found = image_fetch_source(image, path);
		source->is_packed = found;
	}
	return read_text(source, found ?: path, size);
}

static struct bkt_error *load(const struct source_cache *cache, struct source_text *source,
			      const char *file, const char *path)
{
	struct packed_files *packed =
		cache->trace && *cache->trace ? (*cache->trace)->packed : NULL;
	struct packed_file *kept = packed_files_find(packed, ROLE_SOURCE, path);
	size_t size;

	source->is_packed = kept;
	if (kept)
		TRY(packed_file_unpack(packed, kept));
	TRY(kept ? read_text(source, kept->copy, &size)
		 : read_first_found(cache, source, file, path, &size));

	size_t start =
		text_starts_with(source->text, byte_order_mark) ? strlen(byte_order_mark) : 0;
	while (start < size) {
		const char *newline = memchr(source->text + start, '\n', size - start);

		TRY(vector_push(&source->line_starts, start));
		start = newline ? (size_t)(newline - source->text) + 1 : size;
	}
	TRY(vector_push(&source->line_starts, size));
	source->path = strdup(path);
	return source->path ? NULL : error_no_memory();
}

static bool is_outdated(const struct source_text *source)
{
	struct stat status;

	return stat(source->found_path, &status) == 0 &&
	       (status.st_mtim.tv_sec != source->modified.tv_sec ||
		status.st_mtim.tv_nsec != source->modified.tv_nsec);
}

struct bkt_error *source_cache_get(struct source_cache *cache, const char *file, const char *path,
				   struct source_text **ret)
{
	for (size_t i = 0; i < CACHED_SOURCES; i++) {
		*ret = &cache->files[i];
		if (!(*ret)->path || strcmp((*ret)->path, path) != 0)
			continue;
		if (!is_outdated(*ret))
			return NULL;
		source_text_deinit(*ret);
	}

	struct source_text *victim = &cache->files[cache->next_victim];
	source_text_deinit(victim);
	TRY(load(cache, victim, file, path));
	cache->next_victim = (cache->next_victim + 1) % CACHED_SOURCES;
	*ret = victim;
	return NULL;
}

static void print_text(struct output *output, const char *text, const char *end)
{
	while (end > text && (end[-1] == '\n' || end[-1] == '\r'))
		end--;
	for (;;) {
		const char *tab = memchr(text, '\t', end - text);

		output_printf(output, "%.*s", (int)((tab ?: end) - text), text);
		if (!tab)
			return;
		output_printf(output, "\t");
		text = tab + 1;
	}
}

void source_print_line(struct source_cache *cache, struct output *output, const char *file,
		       const char *path, uint32_t line)
{
	struct source_text *source = NULL;
	struct bkt_error *error = source_cache_get(cache, file, path ?: file, &source);

	output_printf(output, "%u\t", line);
	if (error || line == 0 || line > source_text_line_count(source))
		output_printf(output, "in %s", file);
	else
		print_text(output, source->text + source->line_starts.items[line - 1],
			   source->text + source->line_starts.items[line]);
	output_printf(output, "\n");
	error_free(error);
}

/* The text of source files. All zeros is an empty cache. */
#ifndef BACKTRAIL_CLI_PROMPT_SOURCE_TEXT_H
#define BACKTRAIL_CLI_PROMPT_SOURCE_TEXT_H

#include <time.h>

#include "replay/trace.h"
#include "src/cli/base/output.h"
#include "src/cli/prompt/source_path.h"

enum {
	CACHED_SOURCES = 8,
};

struct source_text {
	char *path;
	char *found_path; /* Where the text was read from. */
	struct timespec modified;
	bool is_packed;  /* Or fetched: either way, it belongs to the code that ran. */
	bool is_checked; /* By source_warn_if_changed(). */
	char *text;
	u32_vector line_starts; /* With one more for the end. */
};

struct source_cache {
	struct trace *const *trace; /* Whose packed sources come first. Either may be NULL. */
	struct source_path search;
	struct source_text files[CACHED_SOURCES];
	size_t next_victim;
};

void source_cache_deinit(struct source_cache *cache);

/* Drops the texts, but not where to look for them. */
void source_cache_clear(struct source_cache *cache);

/* Looks for the source that a line has as FILE and PATH. *RET lasts until the next call. */
MUST_CHECK struct bkt_error *source_cache_get(struct source_cache *cache, const char *file,
					      const char *path, struct source_text **ret);

static inline uint32_t source_text_line_count(const struct source_text *source)
{
	return source->line_starts.count - 1;
}

/* "LINE<tab>TEXT" and a newline; "in FILE" stands for text that cannot be read. */
void source_print_line(struct source_cache *cache, struct output *output, const char *file,
		       const char *path, uint32_t line);

#endif

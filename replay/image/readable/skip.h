/* GDB's skip list: code that steps pass over, and that listings and exports leave out. */
#ifndef BACKTRAIL_IMAGE_READABLE_SKIP_H
#define BACKTRAIL_IMAGE_READABLE_SKIP_H

#include <regex.h>

#include "replay/image/image.h"

enum skip_kind {
	SKIP_NAMED = 1 << 0,  /* By FILE, by FUNCTION, or by both. */
	SKIP_SYSTEM = 1 << 1, /* As system_code.h has it. */
	SKIP_PLT = 1 << 2,    /* PLT entries and lazy binding. They are system code too. */
	SKIP_ANY = SKIP_NAMED | SKIP_SYSTEM | SKIP_PLT,
};

struct skip {
	uint32_t number;
	enum skip_kind kind;
	bool enabled;
	char *file; /* Either may be NULL. */
	char *function;
	bool file_is_glob;
	regex_t *function_regex; /* NULL unless FUNCTION is one. */
};

/* All zeros is an empty list. */
struct skip_list {
	VECTOR(struct skip) entries;
	uint32_t last_number;
};

void skip_list_deinit(struct skip_list *list);

/* TEXT is what follows "skip": "system", "function NAME", "-gfi GLOB -rfu REGEX" and so on. */
MUST_CHECK struct bkt_error *skip_list_add(struct skip_list *list, const char *text);

void skip_list_remove(struct skip_list *list, size_t index);

/* Whether an entry of one of KINDS is enabled. In this and what follows, LIST may be NULL. */
bool skip_list_has(const struct skip_list *list, enum skip_kind kinds);

/* Whether an enabled entry of one of KINDS matches. */
bool skips_function(const struct skip_list *list, enum skip_kind kinds, struct image *image,
		    function_id id);
bool skips_inlined_call(const struct skip_list *list, enum skip_kind kinds, struct image *image,
			mapping_id mapping, const struct inlined_call *call);

#endif

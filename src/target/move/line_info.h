/* What the line table and the debug information say of one address. */
#ifndef BACKTRAIL_TARGET_MOVE_LINE_INFO_H
#define BACKTRAIL_TARGET_MOVE_LINE_INFO_H

#include "src/target/move/motion.h"

/* The innermost inlined call that a frame is in. All zeros is the function itself. */
struct scope {
	uint32_t depth;
	uint64_t entry;
};

struct line_info {
	bool has_line;
	struct source_line line;
	inlined_call_vector calls; /* Innermost first. */
	size_t hidden;             /* How many of them begin here, and so have not been entered. */
};

void line_info_deinit(struct line_info *info);

/* As in GDB, a replay without values notices where an inlined call begins, but has no frame. */
bool has_inlined_frames(const struct motion *motion);

MUST_CHECK struct bkt_error *read_line_info(const struct motion *motion,
					    struct code_location location, struct line_info *ret);

/* That of call INDEX, or past the last, of the function. */
struct scope scope_at(const struct line_info *info, size_t index);

bool same_scope(struct scope a, struct scope b);

/* Whether SCOPE is that of call FROM, or one around it. */
bool is_within_scope(const struct line_info *info, size_t from, struct scope scope);

#endif

/*
 * What the skip list means for a step. Inlined calls that begin at a location, and that have not
 * been entered, are called hidden, as in struct target.
 */
#ifndef BACKTRAIL_TARGET_MOVE_SKIPPING_H
#define BACKTRAIL_TARGET_MOVE_SKIPPING_H

#include "src/target/move/motion.h"

/* Whether a skip of one of KINDS matches the real function at LOCATION. */
bool skips_function_at(const struct motion *motion, enum skip_kind kinds,
		       struct code_location location);

/* Whether the function at LOCATION and all that is inlined there are skipped. */
bool skips_all_at(const struct motion *motion, struct code_location location);

/* The same for the motion's own location, if `skip system` is the reason. */
bool motion_is_in_system_code(const struct motion *motion);

/* Whether FUNCTION has any instruction at which skips_all_at() may be false. */
bool has_unskipped_code(const struct motion *motion, function_id function);

/* The entry of the outermost entered call at LOCATION that is skipped by name or file, or 0. */
uint64_t named_inlined_skip(const struct motion *motion, struct code_location location,
			    size_t hidden);

/* Whether the innermost frame that has been entered, real or inlined, is skipped system code. */
bool shows_system_frame(const struct motion *motion, size_t hidden);

bool skips_system_line(const struct motion *motion, const struct source_line *line);

/* How many calls stay hidden when a step enters the next that it may; HIDDEN if there is none. */
size_t hidden_after_entering(const struct motion *motion, size_t hidden);

#endif

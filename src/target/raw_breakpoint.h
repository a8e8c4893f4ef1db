/* Changing the raw breakpoints and watchpoints in the target's table, and in its process. */
#ifndef BACKTRAIL_TARGET_RAW_BREAKPOINT_H
#define BACKTRAIL_TARGET_RAW_BREAKPOINT_H

#include "src/target/target.h"

/* Repeating either changes nothing. Different owners may each have one at the same address. */
MUST_CHECK struct bkt_error *target_insert_breakpoint(struct target *target,
						      struct raw_breakpoint raw);
MUST_CHECK struct bkt_error *target_remove_breakpoint(struct target *target,
						      struct raw_breakpoint raw);

MUST_CHECK struct bkt_error *target_remove_breakpoints(struct target *target,
						       enum breakpoint_owner owner);

/* Makes the raw breakpoints in the stopped process match the user's. */
MUST_CHECK struct bkt_error *target_insert_user_breakpoints(struct target *target);

/* For one move, after which they are removed as OWNER_USER_WATCHPOINT. */
MUST_CHECK struct bkt_error *target_insert_user_watchpoints(struct target *target);

/* Each gives NULL if there is none. The result lasts until the next change. */
const struct raw_breakpoint *target_breakpoint_at(const struct target *target, uint64_t address);
const struct raw_breakpoint *target_watchpoint_at(const struct target *target, uint64_t address);

#endif

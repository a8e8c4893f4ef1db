/* Lets a process that we attach to survive our being killed. */
#ifndef BACKTRAIL_TARGET_WATCHDOG_H
#define BACKTRAIL_TARGET_WATCHDOG_H

#include "replay/base/error.h"

/*
 * Forks, and returns only in the child, which goes on as the real backtrail. The parent keeps the
 * process id that the user knows, passes signals on, and ends with the child's status. If the
 * parent is killed the child gets SIGHUP, on which it must detach. A fatal signal that
 * it does not catch becomes SIGHUP too. Call before starting threads.
 */
MUST_CHECK struct bkt_error *watchdog_start(void);

#endif

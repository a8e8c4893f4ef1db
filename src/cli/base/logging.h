/* The program's side of replay/base/log.h. */
#ifndef BACKTRAIL_CLI_BASE_LOGGING_H
#define BACKTRAIL_CLI_BASE_LOGGING_H

#include "replay/base/error.h"

/* Turns on the topics that BACKTRAIL_LOG names. Call it before starting threads. */
MUST_CHECK struct bkt_error *logging_init(void);

#endif

/* Saving a trace in a forked process, so that the program need not wait for it. */
#ifndef BACKTRAIL_TARGET_SAVER_H
#define BACKTRAIL_TARGET_SAVER_H

#include "replay/trace.h"

/* All zeros is an idle one. */
struct saver {
	unsigned started; /* How many saves, since it was last idle. */
	int fd;           /* It hangs up once all of them are done. */
};

/*
 * Calls SAVE in another process, on TRACE as it is now, after any earlier one is done. They share
 * the trace's temporary files, so its window must not move while the saver is busy.
 */
MUST_CHECK struct bkt_error *saver_start(struct saver *saver, struct trace *trace,
					 void (*save)(void *context, struct trace *trace),
					 void *context);

/* Fails if it has been busy for several saves in a row: a window that never moves would grow. */
MUST_CHECK struct bkt_error *saver_check_room(struct saver *saver);

bool saver_is_busy(struct saver *saver);
void saver_wait(struct saver *saver);

#endif

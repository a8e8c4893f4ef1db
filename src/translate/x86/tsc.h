/* The time-stamp counter, which is taken to agree between processors. Only for the main thread. */
#ifndef BACKTRAIL_TRANSLATE_X86_TSC_H
#define BACKTRAIL_TRANSLATE_X86_TSC_H

#include <stdint.h>

/* The earlier this is called, the less the first conversion has to wait. */
void tsc_start_calibration(void);

int64_t tsc_to_monotonic_ns(uint64_t ticks);

#endif

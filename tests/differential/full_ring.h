/* A block seldom finds the ring full. This makes each one do so, to have that code run too. */
#ifndef BACKTRAIL_TESTS_DIFFERENTIAL_FULL_RING_H
#define BACKTRAIL_TESTS_DIFFERENTIAL_FULL_RING_H

#include <stdbool.h>

/* From now on, in the process whose memory is open as MEMORY_FD. Its ring must not be drained. */
void full_ring_start(int memory_fd);

bool full_ring_has_worked(void);

#endif

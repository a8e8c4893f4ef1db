/* A caller's own trace buffer: what lies behind the public struct bkt_ring. */
#ifndef BACKTRAIL_API_RING_H
#define BACKTRAIL_API_RING_H

#include "replay/api/backtrail.h"

void api_ring_destroy(struct bkt_ring *ring);

#endif

/*
 * A quick walk over a PSB segment that holds only common things: branches, system calls, interrupts
 * that stop tracing, and time. It gives the very items that pt_walk.h does, or gives up and leaves
 * the whole PSB segment to that, so libipt alone deals with damage, loss and errata.
 */
#ifndef BACKTRAIL_DECODE_PT_PT_QUICK_H
#define BACKTRAIL_DECODE_PT_PT_QUICK_H

#include "replay/decode/pt/pt_graph.h"

/* What one thread keeps between its walks. Fill in the first two, and the memory of GRAPHS. */
struct pt_quick {
	struct pt_config config;
	bool skips_guests;
	struct pt_graphs graphs;
	byte_vector buffer;
};

void pt_quick_deinit(struct pt_quick *quick);

/* Fills the empty ITEMS with up to about LIMIT. If it gives up, it leaves them empty. */
bool pt_quick_walk(struct pt_quick *quick, const struct psb_segment *psb_segment,
		   const struct pt_view *view, pt_item_vector *items, size_t limit);

#endif

/*
 * The blocks of code that one thread has walked through, linked to those that follow them. libipt
 * decodes each block once, so they are the blocks that its own decoder gives.
 */
#ifndef BACKTRAIL_DECODE_PT_PT_GRAPH_H
#define BACKTRAIL_DECODE_PT_PT_GRAPH_H

#include "replay/base/hash_map.h"
#include "replay/decode/pt/pt_walk.h"

/* What a block's last instruction is. */
enum pt_exit {
	EXIT_CONDITIONAL,
	EXIT_JUMP, /* Also a call of the next instruction, which only finds out the PC. */
	EXIT_CALL,
	EXIT_RETURN,
	EXIT_INDIRECT_JUMP,
	EXIT_INDIRECT_CALL,
	EXIT_FAR,
};

enum pt_edge {
	EDGE_FALL_THROUGH,
	EDGE_TAKEN,
	EDGE_COUNT,
};

struct pt_node {
	struct pt_item item;
	uint32_t next[EDGE_COUNT]; /* 0 until that edge is first followed. */
	int32_t displacement;      /* Of a direct branch. */
	uint16_t size;
	uint8_t exit;
	bool may_write_cr3; /* That can stop tracing before the end of the block. */
};

/* For one view and one width of code. Nodes are named by their index, and none is 0. */
struct pt_graph {
	uint64_t version;
	enum pt_exec_mode mode;
	VECTOR(struct pt_node) nodes;
	struct hash_map index; /* By address. */
};

enum {
	PT_RECENT_GRAPHS = 8,
};

/* Fill in MEMORY as for a walk, and leave the rest zero. */
struct pt_graphs {
	struct pt_memory memory;
	const struct pt_view *view;
	struct pt_graph *current;
	struct pt_graph recent[PT_RECENT_GRAPHS];
	size_t oldest;
};

void pt_graphs_deinit(struct pt_graphs *graphs);

/* Sets the current graph. The nodes of an earlier one may be forgotten. */
void pt_graphs_select(struct pt_graphs *graphs, const struct pt_view *view, enum pt_exec_mode mode);

/*
 * These two may move the nodes. They give 0 if the code is missing or unusual, or if there is no
 * memory.
 */
uint32_t pt_graphs_find(struct pt_graphs *graphs, uint64_t address);
uint32_t pt_graphs_link(struct pt_graphs *graphs, uint32_t from, enum pt_edge edge);

/*
 * How many instructions of NODE come before ADDRESS, which lies within it. False if none begins
 * there, or if that one is a far return, which erratum SKD022 may concern.
 */
bool pt_graphs_count_before(struct pt_graphs *graphs, uint32_t node, uint64_t address,
			    uint32_t *ret);

#endif

/* Turns instructions of the program into a block that counts them down and hashes their path. */
#ifndef BACKTRAIL_REPLAYER_CACHE_CODEGEN_H
#define BACKTRAIL_REPLAYER_CACHE_CODEGEN_H

#include "src/replayer/cache/block.h"

/* BUFFER and POINTS have room for a block. */
void generate_block(const struct replay_plan *plan, struct code_buffer *buffer,
		    point_vector *points, struct generated_block *ret);

#endif

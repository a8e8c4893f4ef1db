/* Recognises the code with which a coroutine library changes from one stack to another. */
#ifndef BACKTRAIL_IMAGE_ISA_STACK_SWITCH_H
#define BACKTRAIL_IMAGE_ISA_STACK_SWITCH_H

#include "replay/image/isa/insn.h"

enum {
	LONGEST_STACK_SWITCH = 320 /* In bytes. */
};

/*
 * Whether CODE, since its last call or return but one, saves the stack pointer and then loads it
 * from somewhere else, and does not go back to its own frame.
 */
bool code_switches_stack(enum isa isa, const uint8_t *code, size_t size);

#endif

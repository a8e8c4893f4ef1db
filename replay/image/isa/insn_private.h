/* Private to insn.c: the three Arm instruction sets. */
#ifndef BACKTRAIL_IMAGE_ISA_INSN_PRIVATE_H
#define BACKTRAIL_IMAGE_ISA_INSN_PRIVATE_H

#include "replay/image/isa/insn.h"

bool insn_decode_arm(enum isa isa, uint64_t address, const uint8_t *code, size_t size,
		     struct insn *ret);

#endif

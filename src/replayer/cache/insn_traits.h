/* What a replay needs to know of an instruction, beyond what the decoder says. */
#ifndef BACKTRAIL_REPLAYER_CACHE_INSN_TRAITS_H
#define BACKTRAIL_REPLAYER_CACHE_INSN_TRAITS_H

#include "src/translate/x86/decode.h"
#include "src/translate/x86/x86.h"

/* A string instruction with a rep prefix. */
bool insn_repeats(const struct guest_insn *insn);

/* As resets_flags, but an operand in memory will do too, since a replay has no faults. */
bool insn_overwrites_flags(const struct guest_insn *insn);

/* A register that it does not use, and that can be its base with no change of prefix. */
enum x86_register insn_unused_base(const struct guest_insn *insn);

#endif

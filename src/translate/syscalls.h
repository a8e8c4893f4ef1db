/* Which system calls concern the translator, and how. */
#ifndef BACKTRAIL_TRANSLATE_SYSCALLS_H
#define BACKTRAIL_TRANSLATE_SYSCALLS_H

#include "src/translate/guest_memory.h"
#include "src/translate/runtime.h"

struct syscall_effect {
	/* Memory whose content or rights it may change. Either may be empty. */
	struct extent touched[2];
	bool needs_step;      /* Whatever it touches, the thread must make it from its own code. */
	const char *confines; /* Or NULL: what it sets up that could kill our own calls. */
};

void syscall_fill_filter(uint8_t filter[TABLE_ENTRIES]);

struct syscall_effect syscall_effect(const struct syscall *call);

/* What it has mapped where it was free to choose. */
struct extent syscall_mapped(const struct syscall *call, long result);

#endif

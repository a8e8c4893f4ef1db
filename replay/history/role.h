/* Functions that do not keep to calls and returns. */
#ifndef BACKTRAIL_HISTORY_ROLE_H
#define BACKTRAIL_HISTORY_ROLE_H

#include "replay/image/image.h"

enum run_role {
	ROLE_NONE,
	ROLE_SETJMP,
	ROLE_UNWINDER,
	ROLE_CALLED_BY_HANDLER,  /* A signal handler has faked the call. */
	ROLE_GO_SCHEDULER,       /* It never returns to the goroutine that has called it. */
	ROLE_GO_KEEPS_GOROUTINE, /* If it resumes a goroutine, that is the one that called it. */

	/* Where these lead must always be looked at. */
	ROLE_SWAP_CONTEXT,
	ROLE_SET_CONTEXT,
	ROLE_RETURNS_INTO_CALLEE,
	ROLE_GO_RESUME,
	ROLE_SWITCHES_STACK, /* A coroutine library's own swapcontext(). */
};

/* SYMBOL may be NULL. */
enum run_role role_of_symbol(const char *symbol);

/* Whether the SIZE bytes of CODE at ADDRESS, in FUNCTION, end a switch to another stack. */
bool ends_stack_switch(struct image *image, function_id function, enum isa isa, uint64_t address,
		       const uint8_t *code, size_t size);

#endif

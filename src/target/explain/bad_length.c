/* A call of memcpy() or its kin that began in good memory, and ran out of it. */
#include "src/target/explain/kinds.h"

#include <inttypes.h>

#include "src/target/explain/story/value.h"

/* Each takes the destination, the source or a byte, and the length. */
static const char *const functions[] = { "memset",     "memcpy",     "memmove",     "mempcpy",
					 "memset_chk", "memcpy_chk", "memmove_chk", NULL };

static bool runs_out(struct story *story, uint64_t start, uint64_t length, uint64_t address)
{
	return memory_allows(story, start, REGION_READABLE) && address - start < length &&
	       !memory_allows(story, address, REGION_READABLE);
}

struct bkt_error *explain_bad_length(struct story *story)
{
	const struct failure *failure = &story->failure;
	const struct instant *callee = calls_find(story->trace->image, &failure->calls, functions);
	struct memory_access access;
	struct registers arguments;
	struct heap_block block;
	uint64_t address;

	if (!callee || !story->dataflow || failure->signal != SIGSEGV ||
	    !failure_access(failure, &access, &address))
		return NULL;

	struct instant call = callee[1];
	TRY(dataflow_registers(story->dataflow, call.time, call.thread, &arguments));

	uint64_t length = arguments.values[INDEX_RDX];
	uint64_t start = arguments.values[access.writes ? INDEX_RDI : INDEX_RSI];
	if (!runs_out(story, start, length, address))
		return NULL;
	TRY(memory_block_at(story, start, call.time, &block));
	/* Outside a block that is in use, it is the pointer that is wrong. */
	if (block.release.function ||
	    (!block.allocation.function && memory_may_be_heap(story, start)))
		return NULL;
	story_tell_signal(story, "%s address 0x%" PRIx64, access.writes ? "write to" : "read of",
			  address);
	story_tell(story, call,
		   "The call was given a length that is too great for a pointer to %s.",
		   memory_text(story, start, &block));
	return value_tell(story, &(struct bad_value){ ROLE_NUMBER, "length", "Length out of bounds",
						      call, place_in_register(INDEX_RDX) });
}

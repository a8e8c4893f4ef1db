/* Finding the system call that wrote some text, and what had put that text in its buffer. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_FIND_OUTPUT_H
#define BACKTRAIL_TARGET_SYSCALLS_FIND_OUTPUT_H

#include "src/target/dataflow/writes.h"
#include "src/target/syscalls/row.h"
#include "src/target/target.h"

struct found_output {
	bool found;
	bool has_wrapped;        /* There is none after the present position. */
	struct syscall_row call; /* In which the text begins. */
	uint64_t offset;         /* Among the bytes that it wrote. */
	size_t calls;            /* That the text is spread over. */
	size_t repeats;          /* How often it comes again in the last of them. */
	struct write producer;   /* The last to the text's first byte, before the call. */

	/* Calls that were passed, and could not be searched. */
	uint64_t lost_calls;
	uint64_t copying_calls; /* Such as sendfile(), whose data was never in the program. */
	bool has_damage;
};

/*
 * The next call after the present position, in any thread, or else the first. What is written to
 * one descriptor counts as one stream. It does not move the position.
 */
MUST_CHECK struct bkt_error *target_find_output(struct target *target, struct byte_span text,
						struct found_output *ret);

#endif

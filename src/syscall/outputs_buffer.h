/* Moves a call's buffers to scratch memory and back. */
#ifndef BACKTRAIL_SYSCALL_OUTPUTS_BUFFER_H
#define BACKTRAIL_SYSCALL_OUTPUTS_BUFFER_H

#include "src/syscall/outputs.h"

enum {
	SMALLEST_PAGE = 4096
};

/* The scratch memory that is still free. */
struct scratch {
	struct program_memory *memory;
	struct extent free;
};

/* Returns SIZE bytes that are aligned as ORIGINAL is, or 0 if they do not fit. */
uint64_t scratch_allocate(struct scratch *scratch, uint64_t original, uint64_t size);

/* The same for a buffer that the kernel only writes. It returns 0 also if that is not mapped. */
uint64_t scratch_for_buffer(struct scratch *scratch, uint64_t original, uint64_t size);

/* The same for a buffer that it may read or leave alone: that is copied. */
uint64_t scratch_copy_of(struct scratch *scratch, uint64_t original, uint64_t size);

/* Makes two copies in a row, one for the kernel and one to keep. Returns the first, or 0. */
uint64_t scratch_copy_twice(struct scratch *scratch, const struct planned_output *output);

/* These copy from scratch memory and note it. They return false at a bad address. */
bool scratch_copy_back(struct program_memory *memory, uint64_t to, uint64_t from, uint64_t size);
/* Leaves out the bytes that are as in BEFORE: another thread may have changed those. */
bool scratch_copy_changes(struct program_memory *memory, uint64_t to, uint64_t from,
			  uint64_t before, uint64_t size);

bool program_can_read(struct program_memory *memory, uint64_t address);

/* Notes the range as far as its first bad page, which would have stopped the kernel too. */
void program_note_readable(struct program_memory *memory, uint64_t address, uint64_t size);

/*
 * Notes the rest of a buffer that a short read has left, if the kernel may have written it all the
 * same. IS_FILE says that the descriptor could have O_DIRECT.
 */
void program_note_rest(struct program_memory *memory, struct extent buffer, uint64_t filled,
		       bool is_file);

#endif

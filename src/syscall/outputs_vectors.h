/*
 * Outputs that lie behind an array of struct iovec or of message headers. In scratch memory, the
 * array that the kernel gets is followed by a copy of the program's.
 */
#ifndef BACKTRAIL_SYSCALL_OUTPUTS_VECTORS_H
#define BACKTRAIL_SYSCALL_OUTPUTS_VECTORS_H

#include "src/syscall/outputs_buffer.h"

/* One struct msghdr, or an array of struct mmsghdr. */
struct messages {
	struct planned_output headers;
	bool is_array;
};

/* Whether filling the buffers would destroy the array, which says where they are. */
bool iovecs_overwrite_themselves(struct program_memory *memory,
				 const struct planned_output *iovecs);

/* These return the array for the kernel, or 0. With KEEPS_CONTENT the buffers are copied too. */
uint64_t iovecs_redirect(struct scratch *scratch, const struct planned_output *iovecs,
			 bool keeps_content);
uint64_t messages_redirect(struct scratch *scratch, const struct messages *messages,
			   bool keeps_content);

/* These copy back what was redirected, and note what was written. False means a bad address. */
bool iovecs_finish(struct program_memory *memory, const struct planned_output *iovecs,
		   uint64_t size, bool is_file);
bool messages_finish(struct program_memory *memory, const struct messages *messages, long result);

#endif

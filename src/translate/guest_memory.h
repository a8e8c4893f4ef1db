/* Our memory in the program: where it goes, and which addresses we must avoid. */
#ifndef BACKTRAIL_TRANSLATE_GUEST_MEMORY_H
#define BACKTRAIL_TRANSLATE_GUEST_MEMORY_H

#include "src/translate/shared_file.h"

#include "replay/image/space.h"

/* All zeros is closed. Code has a file of its own, so that no mapping ever has to gain rights. */
struct guest_memory {
	uint64_t key; /* As in struct file_request. It is set before this is opened. */
	struct shared_file data;
	struct shared_file code;
	struct shared_mapping shared;
	VECTOR(struct extent) taken;   /* What we have mapped in the program. */
	VECTOR(struct extent) avoided; /* Where the program has mapped over our memory. */
};

/* Maps the shared section. */
MUST_CHECK struct bkt_error *guest_memory_open(struct guest_memory *memory, struct task *task);

/* With a TASK, takes all our mappings out of the program too. What is avoided stays. */
void guest_memory_close(struct guest_memory *memory, struct task *task);

/* Executable memory, if possible where 32-bit displacements reach the surroundings of NEAR. */
MUST_CHECK struct bkt_error *guest_memory_add_code(struct guest_memory *memory, struct task *task,
						   size_t size, uint64_t near,
						   struct shared_mapping *ret);

/* COUNT pieces of writable memory, each with the shared section before it. */
MUST_CHECK struct bkt_error *guest_memory_add_contexts(struct guest_memory *memory,
						       struct task *task, size_t size, size_t count,
						       struct shared_mapping *ret);

/* Whether the program's seccomp filters will let us add code and contexts. */
bool guest_memory_can_grow(struct task *task);

bool guest_memory_overlaps(const struct guest_memory *memory, struct extent extent);
MUST_CHECK struct bkt_error *guest_memory_avoid(struct guest_memory *memory, struct extent extent);

/* Makes the guarded ranges those of our own memory, and of the code in SPACE. */
void guest_memory_reset_guards(struct guest_memory *memory, const struct space *space);

#endif

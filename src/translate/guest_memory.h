/*
 * Memory that we share with the program. It is all one file, which the program has open only for
 * a moment: each later mapping is made by duplicating the last page of the one before.
 */
#ifndef BACKTRAIL_TRANSLATE_GUEST_MEMORY_H
#define BACKTRAIL_TRANSLATE_GUEST_MEMORY_H

#include "src/process/process.h"

struct extent {
	uint64_t start;
	uint64_t end;
};

/* The same bytes, as the program and we see them. */
struct shared_mapping {
	uint64_t address;
	void *bytes;
	size_t size;
};

struct guest_memory {
	int fd; /* Or -1. */
	uint64_t file_size;
	uint64_t last_page; /* Where the program has the last page of the file. */
	struct shared_mapping shared;
	VECTOR(struct shared_mapping) mappings;
	VECTOR(struct extent) taken;   /* What we have mapped in the program. */
	VECTOR(struct extent) avoided; /* What the program has claimed from us. */
};

/* Maps the shared section. */
MUST_CHECK struct bkt_error *guest_memory_open(struct guest_memory *memory, struct task *task);

/* With a TASK, takes all our mappings out of the program too. What is avoided stays. */
void guest_memory_close(struct guest_memory *memory, struct task *task);

/* Executable memory, if possible where 32-bit displacements reach the surroundings of NEAR. */
MUST_CHECK struct bkt_error *guest_memory_add_code(struct guest_memory *memory, struct task *task,
						   size_t size, uint64_t near,
						   struct shared_mapping *ret);

/* Writable memory, with the shared section before it. */
MUST_CHECK struct bkt_error *guest_memory_add_context(struct guest_memory *memory,
						      struct task *task, size_t size,
						      struct shared_mapping *ret);

bool guest_memory_overlaps(const struct guest_memory *memory, struct extent extent);
MUST_CHECK struct bkt_error *guest_memory_avoid(struct guest_memory *memory, struct extent extent);

#endif

/* One step up a stack, on x86-64 and AArch64. */
#ifndef BACKTRAIL_IMAGE_UNWIND_H
#define BACKTRAIL_IMAGE_UNWIND_H

#include "replay/image/image.h"
#include "replay/image/space.h"

struct unwind_memory {
	/* True if all SIZE bytes were read. */
	bool (*read)(void *context, uint64_t address, void *buffer, size_t size);
	void *context;
};

struct unwind_frame {
	struct registers registers;
	/*
	 * The PC is a return address, so look up PC - 1. False in the innermost frame, and in one
	 * that a signal interrupted.
	 */
	bool after_call;
};

enum unwind_status {
	UNWIND_OK,
	UNWIND_OUTERMOST,
	UNWIND_BAD_MEMORY,  /* At BAD_ADDRESS. */
	UNWIND_UNAVAILABLE, /* A register that is needed is not known, or nothing describes the
			       frame. */
	UNWIND_NO_PROGRESS, /* The caller is not further out: a corrupt stack. */
};

struct unwind_step {
	struct unwind_frame caller; /* For UNWIND_OK. */
	uint64_t cfa;         /* Of the frame given: the same all through one call. 0 if unknown. */
	bool is_signal_frame; /* The frame given is GDB's "<signal handler called>". */
	uint64_t bad_address;
};

/* Uses call frame information, or failing that the frame pointer. The PC may be anything. */
enum unwind_status unwind_step(struct image *image, const struct space *space, enum isa isa,
			       const struct unwind_memory *memory, const struct unwind_frame *frame,
			       struct unwind_step *ret);

/* Whether call frame information says that the code at ADDRESS has no caller. */
bool unwind_is_outermost(struct image *image, mapping_id mapping, uint64_t address);

#endif

/*
 * Gives code to libipt. It caches blocks only for code in files, so each piece of code that a
 * trace enters is copied once into a file in memory. Only the thread that owns the trace may
 * read the image; other threads use the pieces that it has copied.
 */
#ifndef BACKTRAIL_DECODE_PT_PT_CODE_H
#define BACKTRAIL_DECODE_PT_PT_CODE_H

#include <intel-pt.h>

#include "replay/decode/decoder.h"

/* The pieces, and the views that were made last. */
struct pt_code;

/* An address space that does not change, for any thread. The owner counts its users. */
struct pt_view;

/* What one thread keeps of libipt's caches, which hold for only one width of code each. */
struct pt_caches {
	struct pt_image_section_cache *for_32_bits;
	struct pt_image_section_cache *for_64_bits;
};

/* What one of libipt's decoders sees. Pieces are added to IMAGE as it asks for them. */
struct pt_memory {
	struct pt_code *code;
	struct pt_caches *caches;
	bool is_owner;

	const struct pt_view *view;
	uint64_t version;
	enum pt_exec_mode mode;
	struct pt_image *image;

	uint64_t missed;           /* The last address for which there was no code. */
	bool needs_owner;          /* There may be code there, but it has not been copied. */
	struct bkt_error *failure; /* Of copying. */
};

MUST_CHECK struct bkt_error *pt_code_create(struct image *image, struct pt_code **ret);
void pt_code_destroy(struct pt_code *code);

/* The caller releases it. */
MUST_CHECK struct bkt_error *
pt_view_acquire(struct pt_code *code, const struct destination *destination, struct pt_view **ret);
void pt_view_release(struct pt_view *view);
uint64_t pt_view_version(const struct pt_view *view);

/* Whether a file that we have is mapped at ADDRESS. */
bool pt_view_has_code(const struct pt_view *view, uint64_t address);

void pt_caches_deinit(struct pt_caches *caches);

/* Makes IMAGE show VIEW, as code of MODE. It may be a new image. The result is libipt's. */
int pt_memory_select(struct pt_memory *memory, const struct pt_view *view, enum pt_exec_mode mode);
void pt_memory_deinit(struct pt_memory *memory);

#endif

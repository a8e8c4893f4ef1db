/* A part of a history: a header that is always in memory, and content that is compressed. */
#ifndef BACKTRAIL_HISTORY_STORE_CHUNK_H
#define BACKTRAIL_HISTORY_STORE_CHUNK_H

#include <zstd.h>

#include "replay/history/calls/rules.h"
#include "replay/history/store/repeats.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "chunks are kept in file byte order");

enum {
	CHUNK_IDS = 1 << 16,
	/* A chunk ends early once it has this many words of corrections. */
	CHUNK_CORRECTION_WORDS = 1 << 18,
	MAX_CORRECTION_WORDS = 2 * CHUNK_CORRECTION_WORDS,
	MAX_STACK_DEPTH = 1 << 27,
};

struct chunk_header {
	uint64_t first; /* The next instruction number, on entry. */
	uint64_t segments_before;
	int64_t level; /* On entry. */
	int64_t lowest_level;
	uint32_t insns; /* Gaps included. */
	uint32_t segments;
	uint32_t gaps;
	uint32_t ids;
	uint32_t correction_words;
	uint32_t trailing_events; /* After the last instruction. */
	run_id previous;          /* The id before the first one, or 0. */
	uint32_t depth;           /* Of the stack on entry. */
	uint32_t kept_from;       /* Activations below this depth are as in the chunk before. */
};

/* What the resolver decided before one id, in place of the default rule. ACTIVATIONS follow it. */
struct correction {
	uint32_t distance; /* In ids, from the correction before or the start of the chunk. */
	uint32_t popped;
	int32_t level_change;
	uint16_t activations;
	uint8_t entry;
	uint8_t unused;
};

/* Reads the one at *WORD of COUNT WORDS, and moves on past its activations. False at the end. */
static inline bool read_correction(const uint32_t *words, size_t count, size_t *word,
				   struct correction *ret)
{
	if (*word + sizeof(*ret) / sizeof(*words) > count)
		return false;
	memcpy(ret, words + *word, sizeof(*ret));
	*word += (sizeof(*ret) + ret->activations * sizeof(struct activation)) / sizeof(*words);
	return true;
}

/* The header gives the sizes. */
struct chunk_content {
	const run_id *ids;
	const uint32_t *corrections;
	const struct activation *activations; /* The stack on entry, from depth kept_from up. */
	const struct repeats *repeats;        /* Or NULL. If it has them, packing needs no IDS. */
};

/* Two zstd frames: a bitmap of the ids inside, then the content. Zeros may follow. */
struct packed_chunk {
	uint8_t *bytes;
	uint32_t filter_size;
	uint32_t size; /* Of both. */
};

/* Working memory for one thread. All zeros is ready for use. */
struct chunk_codec {
	bool hurries; /* Packing takes a quarter of the time, and gives up to three times the size.
		       */
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
	byte_vector plain;
	byte_vector packed;
	u64_vector filter; /* After chunk_unpack_filter(): a bit for each id. */
	u32_vector table;
	byte_vector is_used;    /* By id. All zeros between chunks. */
	VECTOR(uint16_t) ranks; /* By id. */
	struct repeats repeats;
};

/* Unpacked content, and the memory that it lies in. */
struct chunk_buffer {
	u32_vector ids;
	u32_vector corrections;
	activation_vector activations;
};

void chunk_codec_deinit(struct chunk_codec *codec);
void chunk_buffer_deinit(struct chunk_buffer *buffer);

struct chunk_content chunk_buffer_content(const struct chunk_buffer *buffer);

/* The caller frees RET->bytes. */
MUST_CHECK struct bkt_error *chunk_pack(struct chunk_codec *codec,
					const struct chunk_header *header,
					struct chunk_content content, struct packed_chunk *ret);

/* Damage gives BKT_ERROR_BAD_DATA. All ids in the result are below ID_LIMIT. */
MUST_CHECK struct bkt_error *chunk_unpack(struct chunk_codec *codec,
					  const struct chunk_header *header,
					  struct packed_chunk packed, run_id id_limit,
					  struct chunk_buffer *ret);

/* Only as far as the codec's repeats. Whether those make the header's ids is not yet checked. */
MUST_CHECK struct bkt_error *chunk_unpack_repeats(struct chunk_codec *codec,
						  const struct chunk_header *header,
						  struct packed_chunk packed, run_id id_limit);

/* Reads only the first FILTER_SIZE bytes. */
MUST_CHECK struct bkt_error *chunk_unpack_filter(struct chunk_codec *codec,
						 struct packed_chunk packed, run_id id_limit);

/* After chunk_unpack_filter(): leaves the table with each rank's id. */
MUST_CHECK struct bkt_error *chunk_list_filter(struct chunk_codec *codec, run_id id_limit);

bool chunk_filter_has(const struct chunk_codec *codec, run_id id);

bool activation_is_valid(const struct activation *activation, run_id id_limit);

__attribute__((returns_nonnull)) struct bkt_error *chunk_damaged(void);

#endif

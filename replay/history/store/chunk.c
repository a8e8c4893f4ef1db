/*
 * Compression of chunks. Ids that repeat earlier ones become references to them. The others are
 * stored as their 16-bit ranks in the filter, and zstd gets what is then left.
 */
#include "replay/history/store/chunk.h"

#include "replay/base/reader.h"
#include "replay/history/id_strings.h"

enum {
	COMPRESSION_LEVEL = -3,
	/* In a hurry a frame is all but copied. A large one is mostly zeros or deep recursion. */
	COPYING_LEVEL = -10000,
	HURRIED_LEVEL = -30,
	LARGEST_COPIED_FILTER = 4 * KIB,
	LARGEST_COPIED_CONTENT = 64 * KIB,
	SHORTEST_MATCH = 7,
	WORD_BITS = 64,
	ITEMS_AT_ONCE = 16,
	/* So that a small file cannot claim a huge allocation. Padding keeps us within them. */
	FREE_PLAIN_SIZE = 4 << 20,
	MAX_EXPANSION = 256,
};

void chunk_codec_deinit(struct chunk_codec *codec)
{
	ZSTD_freeCCtx(codec->compressor);
	ZSTD_freeDCtx(codec->decompressor);
	vector_deinit(&codec->plain);
	vector_deinit(&codec->packed);
	vector_deinit(&codec->filter);
	vector_deinit(&codec->table);
	vector_deinit(&codec->is_used);
	vector_deinit(&codec->ranks);
	repeats_deinit(&codec->repeats);
}

void chunk_buffer_deinit(struct chunk_buffer *buffer)
{
	vector_deinit(&buffer->ids);
	vector_deinit(&buffer->corrections);
	vector_deinit(&buffer->activations);
}

struct chunk_content chunk_buffer_content(const struct chunk_buffer *buffer)
{
	return (struct chunk_content){
		.ids = buffer->ids.items,
		.corrections = buffer->corrections.items,
		.activations = buffer->activations.items,
	};
}

struct bkt_error *chunk_damaged(void)
{
	return error_new(BKT_ERROR_BAD_DATA, "a chunk of the history is damaged");
}

bool activation_is_valid(const struct activation *activation, run_id id_limit)
{
	return activation->kind < ACTIVATION_KIND_COUNT &&
	       (activation->kind == ACTIVATION_GAP || activation->id < id_limit);
}

static size_t activation_bytes(const struct chunk_header *header)
{
	return (size_t)(header->depth - header->kept_from) * sizeof(struct activation);
}

static size_t correction_bytes(const struct chunk_header *header)
{
	return (size_t)header->correction_words * sizeof(uint32_t);
}

static size_t max_plain_size(const struct chunk_header *header)
{
	return activation_bytes(header) + correction_bytes(header) + sizeof(uint32_t) +
	       header->ids * sizeof(uint16_t);
}

static size_t min_content_size(const struct chunk_header *header)
{
	size_t size = max_plain_size(header);

	return howmany(size - MIN(size, FREE_PLAIN_SIZE), MAX_EXPANSION);
}

_Static_assert((int)WORD_BITS == (int)MASKED_BYTES, "a mask is a word of the filter");

/* No lower than the highest of IDS. The compiler does the inner loop all at once. */
static run_id id_bound(const run_id *ids, size_t count)
{
	run_id bits[ITEMS_AT_ONCE] = { 0 };
	run_id all_bits = 0;
	size_t done = 0;

	for (; done + ITEMS_AT_ONCE <= count; done += ITEMS_AT_ONCE) {
#pragma GCC unroll 16
		for (size_t i = 0; i < ITEMS_AT_ONCE; i++)
			bits[i] |= ids[done + i];
	}
	for (; done < count; done++)
		all_bits |= ids[done];
	for (size_t i = 0; i < ITEMS_AT_ONCE; i++)
		all_bits |= bits[i];
	return all_bits;
}

/* Also gives each id its rank. Bytes are set first, as bits of one word wait for each other. */
static struct bkt_error *build_filter(struct chunk_codec *codec, const run_id *ids, size_t count)
{
	size_t words = id_bound(ids, count) / WORD_BITS + 1;
	byte_vector *is_used = &codec->is_used;

	TRY(vector_reserve(&codec->filter, words));
	TRY(vector_reserve(&codec->ranks, words * WORD_BITS));
	TRY(vector_reserve(is_used, words * WORD_BITS));

	uint8_t *bytes = is_used->items;
	if (is_used->count < words * WORD_BITS) {
		is_used->count = words * WORD_BITS;
		memset(bytes, false, is_used->count);
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		bytes[ids[i]] = true;

	uint64_t *filter = codec->filter.items;
	uint16_t *ranks = codec->ranks.items;
	uint16_t rank = 0;
	for (size_t word = 0; word < words; word++, bytes += WORD_BITS, ranks += WORD_BITS) {
		filter[word] = mask_of_equal(bytes, true);
		if (!filter[word])
			continue;
		memset(bytes, false, WORD_BITS);
		for (uint64_t bits = filter[word]; bits; bits &= bits - 1)
			ranks[__builtin_ctzll(bits)] = rank++;
	}
	while (words && !filter[words - 1])
		words--;
	codec->filter.count = words;
	return NULL;
}

static struct bkt_error *append_frame(struct chunk_codec *codec, const void *bytes, size_t size,
				      size_t largest_copied)
{
	int hurried_level = size <= largest_copied ? COPYING_LEVEL : HURRIED_LEVEL;
	byte_vector *packed = &codec->packed;
	size_t bound = ZSTD_compressBound(size);

	if (!codec->compressor) {
		codec->compressor = ZSTD_createCCtx();
		if (!codec->compressor)
			return error_no_memory();
		ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_minMatch, SHORTEST_MATCH);
		ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_checksumFlag, true);
	}
	ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_compressionLevel,
			       codec->hurries ? hurried_level : COMPRESSION_LEVEL);
	TRY(vector_reserve(packed, packed->count + bound));

	size_t written = ZSTD_compress2(codec->compressor, packed->items + packed->count, bound,
					bytes, size);
	if (ZSTD_isError(written))
		return error_no_memory();
	packed->count += written;
	return NULL;
}

/* The first bytes of all items, then the second bytes, and so on: like compresses with like. */
static void transpose(uint8_t *to, const struct repeat *repeats, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const uint8_t *from = (const uint8_t *)&repeats[i];

#pragma GCC unroll 6
		for (size_t byte = 0; byte < sizeof(*repeats); byte++)
			to[byte * count + i] = from[byte];
	}
}

static struct bkt_error *lay_out(struct chunk_codec *codec, const struct chunk_header *header,
				 struct chunk_content content)
{
	const struct repeats *repeats = content.repeats;
	uint32_t repeat_count = (uint32_t)repeats->list.count;
	byte_vector *plain = &codec->plain;

	plain->count = 0;
	TRY(vector_reserve(plain, max_plain_size(header)));
	TRY(vector_append(plain, content.activations, activation_bytes(header)));
	TRY(vector_append(plain, content.corrections, correction_bytes(header)));
	TRY(vector_append(plain, &repeat_count, sizeof(repeat_count)));
	transpose(plain->items + plain->count, repeats->list.items, repeat_count);
	plain->count += repeat_count * sizeof(struct repeat);

	uint16_t *ranks = (uint16_t *)(plain->items + plain->count);
	const uint16_t *table = codec->ranks.items;
	const run_id *literals = repeats->literals.items;
#pragma GCC unroll 4
	for (size_t i = 0; i < repeats->literals.count; i++)
		ranks[i] = table[literals[i]];
	plain->count += repeats->literals.count * sizeof(*ranks);
	return NULL;
}

struct bkt_error *chunk_pack(struct chunk_codec *codec, const struct chunk_header *header,
			     struct chunk_content content, struct packed_chunk *ret)
{
	codec->packed.count = 0;
	if (!content.repeats) {
		TRY(repeats_find(content.ids, header->ids, &codec->repeats));
		content.repeats = &codec->repeats;
	}
	TRY(build_filter(codec, content.repeats->literals.items, content.repeats->literals.count));
	TRY(append_frame(codec, codec->filter.items, codec->filter.count * sizeof(uint64_t),
			 LARGEST_COPIED_FILTER));
	ret->filter_size = (uint32_t)codec->packed.count;

	TRY(lay_out(codec, header, content));
	TRY(append_frame(codec, codec->plain.items, codec->plain.count, LARGEST_COPIED_CONTENT));
	ret->size = (uint32_t)MAX(codec->packed.count, ret->filter_size + min_content_size(header));
	ret->bytes = calloc(1, ret->size);
	if (!ret->bytes)
		return error_no_memory();
	memcpy(ret->bytes, codec->packed.items, codec->packed.count);
	return NULL;
}

static struct bkt_error *read_frame(struct chunk_codec *codec, const uint8_t *frame,
				    size_t frame_size, void *bytes, size_t size)
{
	if (!codec->decompressor)
		codec->decompressor = ZSTD_createDCtx();
	if (!codec->decompressor)
		return error_no_memory();

	frame_size = ZSTD_findFrameCompressedSize(frame, frame_size);
	if (ZSTD_isError(frame_size) ||
	    ZSTD_decompressDCtx(codec->decompressor, bytes, size, frame, frame_size) != size)
		return chunk_damaged();
	return NULL;
}

struct bkt_error *chunk_unpack_filter(struct chunk_codec *codec, struct packed_chunk packed,
				      run_id id_limit)
{
	uint64_t words =
		ZSTD_getFrameContentSize(packed.bytes, packed.filter_size) / sizeof(uint64_t);

	if (words > id_limit / WORD_BITS + 1)
		return chunk_damaged();
	TRY(vector_reserve(&codec->filter, words + 1));
	codec->filter.count = words;
	return read_frame(codec, packed.bytes, packed.filter_size, codec->filter.items,
			  words * sizeof(uint64_t));
}

bool chunk_filter_has(const struct chunk_codec *codec, run_id id)
{
	return id / WORD_BITS < codec->filter.count &&
	       (codec->filter.items[id / WORD_BITS] >> (id % WORD_BITS) & 1);
}

struct bkt_error *chunk_list_filter(struct chunk_codec *codec, run_id id_limit)
{
	codec->table.count = 0;
	for (size_t word = 0; word < codec->filter.count; word++) {
		for (uint64_t bits = codec->filter.items[word]; bits; bits &= bits - 1) {
			run_id id = (run_id)(word * WORD_BITS + __builtin_ctzll(bits));
			if (id == 0 || id >= id_limit)
				return chunk_damaged();
			TRY(vector_push(&codec->table, id));
		}
	}
	return NULL;
}

/* Undoes transpose() for one repeat, whose bytes are STRIDE apart. */
static struct repeat repeat_from_planes(const uint8_t *bytes, size_t stride)
{
	uint16_t fields[sizeof(struct repeat) / sizeof(uint16_t)];

#pragma GCC unroll 3
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++, bytes += 2 * stride)
		fields[i] = bytes[0] | bytes[stride] << CHAR_BIT;
	return (struct repeat){ fields[0], fields[1], fields[2] };
}

static struct bkt_error *read_repeats(struct chunk_codec *codec, struct reader *plain)
{
	struct repeats *repeats = &codec->repeats;
	size_t repeat_count = reader_u32(plain);
	const uint8_t *planes = reader_bytes(plain, repeat_count * sizeof(struct repeat));
	size_t literal_count = reader_remaining(plain) / sizeof(uint16_t);
	const uint16_t *ranks = (const uint16_t *)reader_bytes(plain, reader_remaining(plain));

	if (plain->failed)
		return chunk_damaged();
	TRY(vector_reserve(&repeats->list, repeat_count));
	TRY(vector_reserve(&repeats->literals, literal_count));
	for (size_t i = 0; i < repeat_count; i++)
		repeats->list.items[i] = repeat_from_planes(planes + i, repeat_count);
	for (size_t i = 0; i < literal_count; i++) {
		if (ranks[i] >= codec->table.count)
			return chunk_damaged();
		repeats->literals.items[i] = codec->table.items[ranks[i]];
	}
	repeats->list.count = repeat_count;
	repeats->literals.count = literal_count;
	return NULL;
}

struct bkt_error *chunk_unpack_repeats(struct chunk_codec *codec, const struct chunk_header *header,
				       struct packed_chunk packed, run_id id_limit)
{
	const uint8_t *frame = packed.bytes + packed.filter_size;
	size_t frame_size = packed.size - packed.filter_size;
	uint64_t size = ZSTD_getFrameContentSize(frame, frame_size);

	if (size > max_plain_size(header) || frame_size < min_content_size(header) ||
	    header->previous >= id_limit)
		return chunk_damaged();
	TRY(chunk_unpack_filter(codec, packed, id_limit));
	TRY(chunk_list_filter(codec, id_limit));
	TRY(vector_reserve(&codec->plain, size + 1));
	TRY(read_frame(codec, frame, frame_size, codec->plain.items, size));
	codec->plain.count = size;

	struct reader plain = reader_make(codec->plain.items, codec->plain.count, "", 0);
	reader_bytes(&plain, activation_bytes(header));
	reader_bytes(&plain, correction_bytes(header));
	return read_repeats(codec, &plain);
}

struct bkt_error *chunk_unpack(struct chunk_codec *codec, const struct chunk_header *header,
			       struct packed_chunk packed, run_id id_limit,
			       struct chunk_buffer *ret)
{
	TRY(chunk_unpack_repeats(codec, header, packed, id_limit));
	TRY(vector_reserve(&ret->ids, header->ids));
	ret->ids.count = header->ids;
	if (!repeats_expand(&codec->repeats, ret->ids.items, header->ids))
		return chunk_damaged();

	const uint8_t *activations = codec->plain.items;
	const uint8_t *corrections = activations + activation_bytes(header);
	ret->activations.count = 0;
	ret->corrections.count = 0;
	TRY(vector_append(&ret->activations, activations, header->depth - header->kept_from));
	TRY(vector_append(&ret->corrections, corrections, header->correction_words));
	vector_for_each(activation, &ret->activations) {
		if (!activation_is_valid(activation, id_limit))
			return chunk_damaged();
	}
	return NULL;
}

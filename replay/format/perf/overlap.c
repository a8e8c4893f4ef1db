/*
 * The end of the older copy is looked for at the start of the newer one. The trace of a steady loop
 * matches at many positions; the ring's offsets then decide between them.
 */
#include "replay/format/perf/overlap.h"

#include "replay/decode/bts.h"
#include "replay/decode/pt/pt_sync.h"

enum {
	MAX_PADDING = 7,
};

struct search {
	size_t smallest;
	size_t unit;
	size_t expected; /* From the offsets. */
};

/* Rolling hashes of the suffixes and prefixes keep this linear. */
static struct overlap find(struct ring_copy older, struct ring_copy newer, struct search search)
{
	const uint64_t base = 0x100000001b3;
	const uint8_t *end = older.bytes + older.size;
	uint64_t end_hash = 0;
	uint64_t start_hash = 0;
	uint64_t power = 1;
	struct overlap found = { 0 };

	for (size_t size = 1; size <= MIN(older.size, newer.size); size++) {
		end_hash += *(end - size) * power;
		start_hash = start_hash * base + newer.bytes[size - 1];
		power *= base;
		if (end_hash != start_hash || size < search.smallest || size % search.unit)
			continue;
		found = (struct overlap){ size, !found.size || size == search.expected };
		if (size == search.expected)
			break;
	}
	if (memcmp(end - found.size, newer.bytes, found.size) != 0)
		return (struct overlap){ 0 };
	return found;
}

/* Until a ring wraps, each copy holds only what is new. */
static bool follows(struct ring_copy older, struct ring_copy newer)
{
	return older.offset + older.size - newer.offset <= MAX_PADDING;
}

static size_t expected_overlap(struct ring_copy older, struct ring_copy newer, size_t ring_size)
{
	uint64_t size = older.offset + older.size - newer.offset;

	return size > ring_size ? size - ring_size : size;
}

struct overlap overlap_of_pt(struct ring_copy older, struct ring_copy newer)
{
	size_t ring_size = newer.size;
	size_t sync = pt_find_sync(newer.bytes, newer.size);

	if (follows(older, newer))
		return (struct overlap){ .is_certain = true };

	/* Zeros at the end may be perf's padding. If not, they are harmless a second time. */
	while (older.size && !older.bytes[older.size - 1])
		older.size--;
	newer = (struct ring_copy){ newer.bytes + sync, newer.size - sync, newer.offset + sync };

	struct search search = { PT_SYNC_SIZE, 1, expected_overlap(older, newer, ring_size) };
	struct overlap overlap = find(older, newer, search);
	overlap.size += sync;
	return overlap;
}

struct overlap overlap_of_bts(struct ring_copy older, struct ring_copy newer)
{
	struct search search = { BTS_RECORD_SIZE, BTS_RECORD_SIZE,
				 expected_overlap(older, newer, newer.size) };

	if (follows(older, newer))
		return (struct overlap){ .is_certain = true };
	older.size -= older.size % BTS_RECORD_SIZE;
	return find(older, newer, search);
}

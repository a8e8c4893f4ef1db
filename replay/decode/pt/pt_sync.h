/* Finds the PSB packets at which decoding of Intel PT can begin. It needs no libipt. */
#ifndef BACKTRAIL_DECODE_PT_PT_SYNC_H
#define BACKTRAIL_DECODE_PT_PT_SYNC_H

#include <stdint.h>
#include <string.h>

enum {
	PT_SYNC_SIZE = 16,
};

/* The offset of the first PSB, or SIZE. */
static inline size_t pt_find_sync(const uint8_t *bytes, size_t size)
{
	static const char sync[] =
		"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
	const size_t pair = 2;
	const uint8_t *found = size ? memmem(bytes, size, sync, PT_SYNC_SIZE) : NULL;

	if (!found)
		return size;

	/* The packet before may end in the same pair of bytes. */
	size_t offset = (size_t)(found - bytes);
	while (size - offset >= PT_SYNC_SIZE + pair &&
	       memcmp(bytes + offset + PT_SYNC_SIZE, sync, pair) == 0)
		offset += pair;
	return offset;
}

#endif

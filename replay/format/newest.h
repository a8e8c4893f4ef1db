/* Decoding only the newest part of Intel PT, which can begin at any PSB. */
#ifndef BACKTRAIL_FORMAT_NEWEST_H
#define BACKTRAIL_FORMAT_NEWEST_H

#include "replay/decode/track.h"
#include "replay/format/input_options.h"

/* How many of the first bytes of a ring of RING_SIZE are not wanted, in a trace of TOTAL_SIZE. */
uint64_t newest_unwanted_size(const struct input_options *options, uint64_t total_size,
			      uint64_t ring_size);

/* Bytes of trace that lie together in a file. */
struct file_extent {
	int fd;
	const char *path;
	uint64_t offset;
	uint64_t size;
};

/* Where in EXTENT the last PSB begins that is no later than POSITION; its size if none does. */
MUST_CHECK struct bkt_error *newest_find_start(struct file_extent extent, uint64_t position,
					       uint64_t *ret);

/* Notes that SIZE of TOTAL_SIZE bytes are decoded. TRACKS skip until they are told to go on. */
MUST_CHECK struct bkt_error *newest_begin(struct trace *trace, struct track_set *tracks,
					  uint64_t size, uint64_t total_size);

#endif

#include "replay/format/newest.h"

#include <inttypes.h>

#include "replay/base/file.h"
#include "replay/decode/pt/pt_sync.h"

enum {
	SEARCH_SIZE = 16 * 1024,
};

uint64_t newest_unwanted_size(const struct input_options *options, uint64_t total_size,
			      uint64_t ring_size)
{
	if (!options->newest_size || total_size <= options->whole_size)
		return 0;
	return ring_size - MIN(ring_size, options->newest_size);
}

static size_t find_last_sync(const uint8_t *bytes, size_t size)
{
	size_t last = size;

	for (size_t next = 0; (next += pt_find_sync(bytes + next, size - next)) < size;
	     next += PT_SYNC_SIZE)
		last = next;
	return last;
}

struct bkt_error *newest_find_start(struct file_extent extent, uint64_t position, uint64_t *ret)
{
	uint8_t bytes[SEARCH_SIZE];

	*ret = extent.size;
	for (uint64_t end = MIN(position + PT_SYNC_SIZE, extent.size); end >= PT_SYNC_SIZE;) {
		size_t size = MIN(end, sizeof(bytes));
		uint64_t start = end - size;

		TRY(file_read_at(extent.fd, extent.path, bytes, size, extent.offset + start));

		size_t sync = find_last_sync(bytes, size);
		if (sync < size) {
			*ret = start + sync;
			break;
		}
		end = start + PT_SYNC_SIZE - 1;
	}
	return NULL;
}

struct bkt_error *newest_begin(struct trace *trace, struct track_set *tracks, uint64_t size,
			       uint64_t total_size)
{
	track_set_skip(tracks);
	return trace_set_fact(trace, FACT_DECODED_PART,
			      "only the newest %" PRIu64 " of %" PRIu64 " bytes", size, total_size);
}

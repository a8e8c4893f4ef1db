/*
 * Trace without timestamps has only the time of its fragment's end, and is decoded in the code of
 * that time. That is wrong for what ran before a change within the fragment.
 */
#include "replay/format/perf/perf_index.h"

#include <endian.h>

#include "replay/base/file.h"
#include "replay/decode/bts.h"

enum {
	SEARCH_SIZE = BTS_RECORD_SIZE * 1024,
	PT_OPCODE_BITS = 5,
	PT_TIP_PGE = 0x11,
};

typedef VECTOR(struct perf_fragment) fragment_vector;

/* Whether the packet or record at BYTES may show the kernel starting the thread at ENTRY. */
static bool enters_at(const struct perf_data *data, const uint8_t *bytes, uint64_t position,
		      uint64_t entry)
{
	static const size_t address_sizes[] = { 0, 2, 4, 6, 6, 0, 8, 0 };
	size_t size = address_sizes[bytes[0] >> PT_OPCODE_BITS];

	entry = htole64(entry);
	if (data->auxtrace_type == AUXTRACE_BTS)
		return position % BTS_RECORD_SIZE == 0 &&
		       memcmp(bytes + sizeof(entry), &entry, sizeof(entry)) == 0;
	return bytes[0] % (1 << PT_OPCODE_BITS) == PT_TIP_PGE && size &&
	       memcmp(bytes + 1, &entry, size) == 0;
}

/* The offset in FRAGMENT of the last such packet or record, or 0. */
static struct bkt_error *find_entry(struct perf_data *data, const struct perf_fragment *fragment,
				    uint64_t entry, uint64_t *ret)
{
	for (uint64_t end = fragment->size; end;) {
		uint8_t bytes[SEARCH_SIZE + BTS_RECORD_SIZE] = { 0 };
		uint64_t start = end - MIN(end, SEARCH_SIZE);

		TRY(file_read_at(data->fd, data->name, bytes,
				 MIN(fragment->size - start, sizeof(bytes)),
				 fragment->file_offset + start));
		for (; end > start; end--) {
			*ret = end - 1;
			if (enters_at(data, bytes + (*ret - start), fragment->buffer_offset + *ret,
				      entry))
				return NULL;
		}
	}
	*ret = 0;
	return NULL;
}

/* Adds the parts of FRAGMENT to PARTS, the last one first. */
static struct bkt_error *cut_fragment(struct perf_data *data, struct perf_fragment fragment,
				      uint64_t since, fragment_vector *parts)
{
	while (fragment.size && fragment.origin.tid >= 0) {
		struct perf_exec exec = { 0 };
		uint64_t offset = 0;

		TRY(perf_last_exec(data, &fragment.origin, &exec));
		if (exec.time > since && exec.entry)
			TRY(find_entry(data, &fragment, exec.entry, &offset));
		if (!offset)
			break;

		struct perf_fragment later = fragment;
		later.file_offset += offset;
		later.aux_offset += offset;
		later.buffer_offset += offset;
		later.size -= offset;
		later.continues_record = true;
		TRY(vector_push(parts, later));
		fragment.size = offset;
		fragment.origin.time = exec.time - 1;
	}
	return vector_push(parts, fragment);
}

static struct bkt_error *cut_queue(struct perf_data *data, struct perf_queue *queue)
{
	AUTO_VECTOR fragment_vector parts = { 0 };

	for (size_t i = queue->fragments.count; i-- > 0;) {
		uint64_t since = i ? queue->fragments.items[i - 1].origin.time : 0;

		TRY(cut_fragment(data, queue->fragments.items[i], since, &parts));
	}
	queue->fragments.count = 0;
	while (parts.count)
		TRY(vector_push(&queue->fragments, parts.items[--parts.count]));
	return NULL;
}

static struct bkt_error *spans_change(struct perf_data *data, struct origin origin, uint64_t since,
				      bool *ret)
{
	uint64_t end = origin.time;
	struct perf_exec exec = { 0 };
	struct destination destination = { 0 };

	TRY(perf_last_exec(data, &origin, &exec));
	origin.time = MAX(since, exec.time);
	origin.is_ahead = true;
	TRY(data->host.locate(data->host.context, &origin, &destination));

	/* A snapshot is not cut at an exec, nor is a fragment whose new program is missing. */
	bool spans_exec = exec.time > since && (data->is_snapshot || !exec.entry);
	*ret = spans_exec || (destination.until <= end && destination.until != TIME_END);
	return NULL;
}

static struct bkt_error *warn_of_changes(struct perf_data *data)
{
	static const char warning[] = "code was replaced during a stretch of trace without "
				      "timestamps, so what ran at its "
				      "addresses just before may be listed wrongly";

	vector_for_each(queue, &data->queues) {
		uint64_t since = 0;

		vector_for_each(fragment, &queue->fragments) {
			bool is_in_doubt = false;

			if (fragment->size && fragment->origin.tid >= 0)
				TRY(spans_change(data, fragment->origin, since, &is_in_doubt));
			if (is_in_doubt)
				return perf_warn(data, "warning", "%s", warning);
			since = fragment->origin.time;
		}
	}
	return NULL;
}

struct bkt_error *perf_prepare_untimed(struct perf_data *data)
{
	vector_for_each(queue, &data->queues) {
		if (!data->is_snapshot)
			TRY(cut_queue(data, queue));
	}
	return warn_of_changes(data);
}

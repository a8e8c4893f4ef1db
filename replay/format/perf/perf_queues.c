/* Sorts buffers of trace into their rings, and cuts them at the bounds of AUX records. */
#include "replay/format/perf/perf_index.h"

#include "replay/base/file.h"
#include "replay/format/newest.h"

enum {
	PIECE_SIZE = 128 * 1024,
};

/* Goes once over the offsets of one ring. */
struct cutter {
	struct perf_queue *queue;
	size_t buffer; /* The first that ends after POSITION. */
	uint64_t position;
	bool has_records;
};

static uint64_t queue_key(int32_t cpu, int32_t tid)
{
	return cpu >= 0 ? (uint64_t)1 << 32 | (uint32_t)cpu : (uint32_t)tid;
}

static struct bkt_error *find_queue(struct perf_data *data, int32_t cpu, int32_t tid, size_t *ret)
{
	struct hash_map *index = &data->sideband->queue_index;
	uint64_t number = hash_map_get(index, queue_key(cpu, tid));

	if (!number) {
		struct perf_queue queue = {
			.cpu = MAX(cpu, UNKNOWN_ID),
			.tid = cpu >= 0 ? UNKNOWN_ID : MAX(tid, UNKNOWN_ID),
		};

		if (data->queues.count == MAX_PERF_QUEUES)
			return error_new(BKT_ERROR_BAD_DATA, "%s has trace of more than %d rings",
					 data->name, MAX_PERF_QUEUES);
		TRY(vector_push(&data->queues, queue));
		number = data->queues.count;
		TRY(hash_map_put(index, queue_key(cpu, tid), number));
	}
	*ret = number - 1;
	return NULL;
}

struct bkt_error *perf_add_buffer(struct perf_data *data, int32_t cpu, int32_t tid,
				  struct perf_buffer buffer)
{
	size_t index = 0;

	if (!buffer.size)
		return NULL;
	TRY(find_queue(data, cpu, tid, &index));
	data->trace_bytes += buffer.size;
	return vector_push(&data->queues.items[index].buffers, buffer);
}

static int compare_positions(const void *left, const void *right)
{
	const struct perf_buffer *a = left;
	const struct perf_buffer *b = right;

	return compare_numbers(a->file_offset, b->file_offset);
}

static int compare_buffers(const void *left, const void *right)
{
	const struct perf_buffer *a = left;
	const struct perf_buffer *b = right;

	return compare_numbers(a->aux_offset, b->aux_offset) ?: compare_positions(a, b);
}

/* For a writer that does not fill the offsets in. */
static void renumber_buffers(struct perf_queue *queue)
{
	uint64_t offset = 0;

	vector_sort(&queue->buffers, compare_positions);
	vector_for_each(buffer, &queue->buffers) {
		buffer->aux_offset = offset;
		offset += buffer->size;
	}
}

static void order_buffers(struct perf_queue *queue, bool may_overlap)
{
	vector_sort(&queue->buffers, compare_buffers);
	vector_for_each(buffer, &queue->buffers) {
		bool repeats = buffer > queue->buffers.items &&
			       buffer[-1].aux_offset == buffer->aux_offset;

		if ((repeats && !may_overlap) || buffer->aux_offset > INT64_MAX) {
			renumber_buffers(queue);
			return;
		}
	}

	/* A size is rounded up with zeros, which only the next buffer's offset shows. */
	for (size_t i = 1; i < queue->buffers.count; i++) {
		struct perf_buffer *buffer = &queue->buffers.items[i - 1];
		uint64_t distance = buffer[1].aux_offset - buffer->aux_offset;

		if (distance < buffer->size && buffer->size - distance < PERF_ALIGNMENT)
			buffer->size = distance;
	}
}

static const struct perf_buffer *next_buffer(struct cutter *cutter)
{
	for (; cutter->buffer < cutter->queue->buffers.count; cutter->buffer++) {
		const struct perf_buffer *buffer = &cutter->queue->buffers.items[cutter->buffer];

		if (buffer->aux_offset + buffer->size > cutter->position)
			return buffer;
	}
	return NULL;
}

/* Cuts a piece from the position up to END, or to the next bound of a buffer. */
static bool cut_piece(struct cutter *cutter, uint64_t end, struct perf_fragment *piece)
{
	const struct perf_buffer *buffer = next_buffer(cutter);
	uint64_t start = cutter->position;

	piece->aux_offset = start;
	if (!buffer || buffer->aux_offset > start) {
		cutter->position = buffer ? MIN(end, buffer->aux_offset) : end;
		piece->is_missing = true;
		piece->missing_size = cutter->position - start;
		if (piece->has_record)
			return true;
		if (buffer)
			piece->origin.time = MIN(piece->origin.time, buffer->time);
		return buffer && cutter->buffer > 0;
	}

	uint64_t buffer_end = buffer->aux_offset + buffer->size;
	cutter->position = MIN(end, buffer_end);
	piece->buffer_offset = start - buffer->aux_offset;
	piece->file_offset = buffer->file_offset + piece->buffer_offset;
	piece->size = cutter->position - start;
	if (piece->has_record)
		return true;
	piece->origin.time = MIN(piece->origin.time, buffer->time);

	bool is_padding = cutter->position == buffer_end && piece->size < PERF_ALIGNMENT;
	return !(is_padding && cutter->has_records);
}

static struct bkt_error *cut_up_to(struct cutter *cutter, uint64_t end, struct perf_fragment like)
{
	while (cutter->position < end) {
		struct perf_fragment piece = like;

		if (cut_piece(cutter, end, &piece))
			TRY(vector_push(&cutter->queue->fragments, piece));
		like.continues_record = like.has_record;
	}
	return NULL;
}

static struct perf_fragment undescribed(const struct perf_queue *queue, uint64_t time)
{
	return (struct perf_fragment){
		.origin = { .time = time, .cpu = queue->cpu, .tid = queue->tid },
	};
}

static struct bkt_error *cut_record(struct cutter *cutter, const struct perf_aux *aux)
{
	struct perf_queue *queue = cutter->queue;
	struct perf_fragment like = { .flags = aux->flags,
				      .origin = aux->origin,
				      .has_record = true };

	if (queue->cpu >= 0)
		like.origin.cpu = queue->cpu;
	if (queue->tid >= 0)
		like.origin.tid = queue->tid;
	cutter->has_records = true;
	TRY(cut_up_to(cutter, aux->start, undescribed(queue, aux->origin.time)));
	if (aux->start < aux->end)
		return cut_up_to(cutter, aux->end, like);
	like.aux_offset = aux->start;
	return vector_push(&queue->fragments, like);
}

static struct bkt_error *queue_of_record(struct perf_data *data, const struct perf_aux *aux,
					 size_t *ret)
{
	bool per_thread = data->queues.count && data->queues.items[0].cpu < 0;
	int32_t cpu = per_thread ? UNKNOWN_ID : aux->origin.cpu;
	bool is_named =
		per_thread ? aux->origin.tid >= 0 && data->queues.items[0].tid >= 0 : cpu >= 0;

	if (is_named || !data->queues.count)
		return find_queue(data, cpu, aux->origin.tid, ret);
	*ret = data->queues.count == 1 ? 0 : SIZE_MAX;
	return NULL;
}

static int compare_records(const void *left, const void *right)
{
	const struct perf_aux *a = left;
	const struct perf_aux *b = right;

	return compare_numbers(a->start, b->start) ?: compare_numbers(a->order, b->order);
}

static struct bkt_error *cut_by_records(struct perf_data *data)
{
	AUTO_VECTOR VECTOR(struct cutter) cutters = { 0 };
	size_t index = 0;

	/* Records may name rings of which the file holds nothing. */
	vector_sort(&data->sideband->auxes, compare_records);
	vector_for_each(aux, &data->sideband->auxes)
		TRY(queue_of_record(data, aux, &index));
	vector_for_each(queue, &data->queues) {
		order_buffers(queue, data->is_snapshot);
		TRY(vector_push(&cutters, (struct cutter){ .queue = queue }));
	}
	vector_for_each(aux, &data->sideband->auxes) {
		TRY(queue_of_record(data, aux, &index));
		if (index < cutters.count)
			TRY(cut_record(&cutters.items[index], aux));
	}
	vector_for_each(cutter, &cutters)
		TRY(cut_up_to(cutter, UINT64_MAX, undescribed(cutter->queue, TIME_END)));
	return NULL;
}

static struct bkt_error *cut_by_buffers(struct perf_queue *queue)
{
	vector_for_each(buffer, &queue->buffers) {
		struct perf_fragment fragment = undescribed(queue, buffer->time);

		fragment.file_offset = buffer->file_offset;
		fragment.size = buffer->size;
		fragment.aux_offset = buffer->aux_offset;
		TRY(vector_push(&queue->fragments, fragment));
	}
	return NULL;
}

/* If the file is truncated, any of the rings may have lost trace. */
static struct bkt_error *end_with_loss(struct perf_queue *queue)
{
	if (!queue->fragments.count || vector_last(&queue->fragments)->is_missing)
		return NULL;

	struct perf_fragment loss = {
		.origin = vector_last(&queue->fragments)->origin,
		.missing_size = UINT64_MAX,
		.is_missing = true,
	};
	return vector_push(&queue->fragments, loss);
}

struct bkt_error *perf_cut_fragments(struct perf_data *data)
{
	/* The heads of Intel's rings wrap in snapshot mode, so their offsets give no order. */
	bool offsets_wrap = data->is_snapshot && data->auxtrace_type != AUXTRACE_CORESIGHT;

	if (!offsets_wrap)
		TRY(cut_by_records(data));
	vector_for_each(queue, &data->queues) {
		if (offsets_wrap)
			TRY(cut_by_buffers(queue));
		if (data->sideband->is_cut_short)
			TRY(end_with_loss(queue));
	}
	return NULL;
}

static uint64_t size_of_fragments(const struct perf_queue *queue, size_t count)
{
	uint64_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += queue->fragments.items[i].size;
	return size;
}

/* Makes QUEUE start OFFSET bytes into its fragment INDEX. Returns how many bytes that drops. */
static uint64_t start_queue_at(struct perf_queue *queue, size_t index, uint64_t offset)
{
	uint64_t dropped = size_of_fragments(queue, index) + offset;
	struct perf_fragment *first = queue->fragments.items;

	if (!dropped)
		return 0;
	vector_remove(&queue->fragments, 0, index);
	first->file_offset += offset;
	first->aux_offset += offset;
	first->buffer_offset += offset;
	first->size -= offset;
	queue->starts_late = true;
	return dropped;
}

/* A snapshot stays whole, since the overlap of the next one is found by comparing the two. */
static struct bkt_error *keep_newest_of(struct perf_data *data, struct perf_queue *queue,
					uint64_t *dropped)
{
	uint64_t position = size_of_fragments(queue, queue->fragments.count);
	uint64_t unwanted =
		newest_unwanted_size(data->sideband->input->options, data->trace_bytes, position);

	for (size_t i = queue->fragments.count; unwanted && i-- > 0;) {
		const struct perf_fragment *fragment = &queue->fragments.items[i];
		struct file_extent extent = { data->fd, data->name, fragment->file_offset,
					      fragment->size };
		uint64_t offset = fragment->size;

		position -= fragment->size;
		if (position <= unwanted)
			TRY(newest_find_start(extent, unwanted - position, &offset));
		if (offset < fragment->size) {
			*dropped += start_queue_at(queue, i, data->is_snapshot ? 0 : offset);
			break;
		}
	}
	return NULL;
}

struct bkt_error *perf_keep_newest(struct perf_data *data)
{
	uint64_t total = data->trace_bytes;
	uint64_t dropped = 0;

	vector_for_each(queue, &data->queues) {
		TRY(keep_newest_of(data, queue, &dropped));
		data->sideband->late_cpus += queue->starts_late && queue->cpu >= 0;
	}
	if (!dropped)
		return NULL;
	data->trace_bytes -= MIN(dropped, total);
	return newest_begin(data->trace, data->sideband->tracks, data->trace_bytes, total);
}

struct bkt_error *perf_data_read(struct perf_data *data, uint64_t file_offset, void *buffer,
				 size_t size)
{
	uint64_t *total = &data->sideband->bytes_read;

	TRY(observer_progress(data->observer, "Decoding", MIN(*total, data->trace_bytes),
			      data->trace_bytes));
	*total += size;
	return file_read_at(data->fd, data->name, buffer, size, file_offset);
}

struct visit {
	uint64_t time;
	size_t queue;
	size_t fragment;
};

static int compare_visits(const void *left, const void *right)
{
	const struct visit *a = left;
	const struct visit *b = right;

	if (a->time != b->time)
		return compare_numbers(a->time, b->time);
	return compare_numbers(a->queue, b->queue) ?: compare_numbers(a->fragment, b->fragment);
}

struct bkt_error *
perf_data_visit_fragments(struct perf_data *data,
			  struct bkt_error *(*visit)(void *context, size_t queue_index,
						     const struct perf_fragment *fragment),
			  void *context)
{
	AUTO_VECTOR VECTOR(struct visit) visits = { 0 };

	for (size_t q = 0; q < data->queues.count; q++) {
		const struct perf_queue *queue = &data->queues.items[q];
		uint64_t time = 0;

		for (size_t f = 0; f < queue->fragments.count; f++) {
			time = MAX(time, queue->fragments.items[f].origin.time);
			TRY(vector_push(&visits, (struct visit){ time, q, f }));
		}
	}
	vector_sort(&visits, compare_visits);
	vector_for_each(next, &visits) {
		const struct perf_queue *queue = &data->queues.items[next->queue];

		TRY(visit(context, next->queue, &queue->fragments.items[next->fragment]));
	}
	return NULL;
}

struct bkt_error *perf_data_feed(struct perf_data *data, struct decoder *decoder,
				 const struct perf_fragment *fragment, enum capture_start start)
{
	AUTO_FREE uint8_t *bytes = malloc(MIN(fragment->size, PIECE_SIZE) + 1);
	struct capture capture = { .bytes = bytes, .start = start, .origin = fragment->origin };
	uint64_t done = 0;

	if (!bytes)
		return error_no_memory();
	do {
		capture.size = MIN(fragment->size - done, PIECE_SIZE);
		TRY(perf_data_read(data, fragment->file_offset + done, bytes, capture.size));
		TRY(decoder_feed(decoder, &capture));
		capture.start = CAPTURE_CONTINUES;
		done += capture.size;
	} while (done < fragment->size);
	return NULL;
}

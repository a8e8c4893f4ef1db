#include "replay/format/trail/trail_values.h"

#include "replay/values/kept_files.h"

struct bkt_error *trail_write_block(struct trail_writer *writer, const struct stored_block *block,
				    const uint8_t *body, uint64_t *ret)
{
	struct trail_record record = {
		.kind = block->kind,
		.head_size = block->head_size,
		.body_size = block->size,
		.body_checksum = block->checksum,
		.head = block->head,
	};

	TRY(trail_write_record(writer, &record, body));
	*ret = trail_body_offset(&record);
	return NULL;
}

static struct bkt_error *copy_block(struct trail_writer *writer, struct block_store *store,
				    size_t index)
{
	const struct stored_block *block = store->blocks.items[index];
	const uint8_t *body = NULL;
	uint64_t offset;

	if (block->is_dropped)
		return NULL;
	TRY(blocks_read_body(store, index, &body));
	return trail_write_block(writer, block, body, &offset);
}

struct writer_sink {
	struct trail_writer *writer;
	struct bkt_error *failure;
};

/* Nothing is read back, so a block counts as taken even after a failure. */
static uint64_t write_to_sink(void *context, const struct stored_block *block, const uint8_t *body)
{
	struct writer_sink *sink = context;
	uint64_t offset = UINT64_MAX;

	if (!sink->failure)
		sink->failure = trail_write_block(sink->writer, block, body, &offset);
	return offset;
}

struct bkt_error *trail_write_window_start(struct trail_writer *writer, struct values *values,
					   const struct observer *observer)
{
	struct writer_sink sink = { writer };
	struct bkt_error *error = values_write_window_start(
		values, (struct block_sink){ write_to_sink, &sink }, observer);

	return error_first(sink.failure, error);
}

struct bkt_error *trail_copy_blocks(struct trail_writer *writer, struct values *values,
				    const struct observer *observer)
{
	struct block_store *store = values_blocks(values);

	TRY(trail_write_window_start(writer, values, observer));
	for (size_t i = 0; i < store->blocks.count; i++) {
		TRY(copy_block(writer, store, i));
		TRY(observer_progress(observer, "Saving values", i, store->blocks.count));
	}
	return NULL;
}

struct bkt_error *trail_write_log_end(struct trail_writer *writer, struct values *values)
{
	CLEANUP(writer_deinit) struct writer head = { 0 };
	struct log_position end = values_end(values);

	if (end.event_offset == writer->log_end.event_offset &&
	    end.result_index == writer->log_end.result_index)
		return NULL;
	writer->log_end = end;
	writer_u64(&head, end.time);
	writer_u64(&head, end.event_offset);
	writer_u64(&head, end.result_index);
	TRY(writer_check(&head));

	struct trail_record record = {
		.kind = TRAIL_LOG_END,
		.head_size = (uint16_t)head.bytes.count,
		.head = head.bytes.items,
	};
	return trail_write_record(writer, &record, NULL);
}

struct bkt_error *trail_finish_values(struct trail_writer *writer, struct values *values)
{
	struct block_store *store = values_blocks(values);
	struct writer_sink sink = { writer };

	TRY(trail_write_log_end(writer, values));
	/* Every interval depends on the notes, as every chunk does on the catalog. */
	for (size_t i = 0; i < store->blocks.count; i++) {
		if (store->blocks.items[i]->kind == BLOCK_NOTES)
			TRY(copy_block(writer, store, i));
	}

	struct bkt_error *error =
		values_write_window_notes(values, (struct block_sink){ write_to_sink, &sink });
	return error_first(sink.failure, error);
}

struct bkt_error *trail_load_values(const struct input *input, struct values *values,
				    const struct trail_record *record, struct log_position *end)
{
	if (record->kind == TRAIL_LOG_END) {
		struct reader head = reader_make(record->head, record->head_size, "", 0);

		end->time = reader_u64(&head);
		end->event_offset = reader_u64(&head);
		end->result_index = reader_u64(&head);
		return NULL;
	}
	if (record->kind < BLOCK_EVENTS || record->kind > BLOCK_NOTES)
		return NULL;

	struct stored_block shape = {
		.kind = record->kind,
		.size = record->body_size,
		.checksum = record->body_checksum,
		.offset = trail_body_offset(record),
		.head_size = record->head_size,
	};
	return values_restore_block(values, &shape, record->head, input->observer);
}

static uint64_t end_of_history(void *context, uint32_t id)
{
	const struct trace_thread *thread = trace_find_thread(context, id);

	return thread ? history_end_number(thread->history) : 0;
}

struct bkt_error *trail_finish_loading_values(struct trace *trace, struct log_position end,
					      bool is_cut)
{
	struct bkt_error *error = values_finish_restoring(trace->values, end);

	if (!error && is_cut)
		error = values_cut_to_histories(trace->values, end_of_history, trace);
	if (!error)
		image_set_file_keeper(trace->image, values_file_keeper(trace->values));
	if (!error || error->code != BKT_ERROR_BAD_DATA)
		return error;
	observer_notice(trace->observer, "warning: %s. It is read without its values.",
			error->message);
	error_free(error);
	values_destroy(TAKE(trace->values));
	return NULL;
}

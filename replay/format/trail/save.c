#include "replay/format/trail/save.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "replay/base/new_file.h"
#include "replay/base/text.h"
#include "replay/format/trail/trail_values.h"

/* A recording shows what a program did with its input. */
#define PRIVATE_MODE (S_IRUSR | S_IWUSR)

struct trace_stream {
	struct trace *trace;
	struct new_file file;
	struct trail_writer writer;
	bool has_values;
	struct bkt_error *failure; /* Nothing is written after it. */
};

static void stream_deinit(struct trace_stream *stream)
{
	trail_writer_deinit(&stream->writer);
	new_file_deinit(&stream->file);
	error_free(stream->failure);
}

/* Afterwards all that has been appended lies in finished chunks. */
static struct bkt_error *seal_histories(struct trace *trace)
{
	vector_for_each(thread, &trace->threads)
		TRY(history_seal((*thread)->history));
	return store_finish_packing(trace->store);
}

struct bkt_error *trace_finish_compressing(struct trace *trace)
{
	TRY(seal_histories(trace));
	return trace->values ? values_flush(trace->values) : NULL;
}

/* NULL unless the file has them. */
static struct values *values_of(const struct trace_stream *stream)
{
	return stream->has_values ? stream->trace->values : NULL;
}

static struct bkt_error *write_changes(struct trail_writer *writer)
{
	TRY(catalog_add_changes(&writer->catalog));
	return trail_write_catalog(writer);
}

static struct bkt_error *stream_init(struct trace_stream *stream, struct trace *trace,
				     const char *path)
{
	*stream = (struct trace_stream){ .trace = trace, .writer.catalog.trace = trace };
	TRY(new_file_init(&stream->file, path, PRIVATE_MODE));
	stream->writer.fd = stream->file.fd;
	stream->writer.name = stream->file.name;
	TRY(seal_histories(trace));
	stream->has_values = trace->values;
	TRY(trail_write_header(&stream->writer,
			       trace->values ? TRAIL_VERSION : TRAIL_VERSION_WITHOUT_VALUES));
	return write_changes(&stream->writer);
}

/* One that is damaged is left out, and so stays a gap. */
static struct bkt_error *copy_chunk(struct trail_writer *writer, struct chunk *chunk)
{
	struct history_store *store = chunk->history->store;
	struct packed_chunk packed = { 0 };
	struct trail_record record;
	struct bkt_error *error = store_read_packed(store, chunk, false, &packed);

	if (error)
		return store_note_damage(store, chunk, error);
	return trail_write_chunk(writer, chunk, packed, &record);
}

struct bkt_error *trace_save(struct trace *trace, const char *path, const struct observer *observer)
{
	CLEANUP(stream_deinit) struct trace_stream stream;
	uint64_t total = 0;

	TRY(stream_init(&stream, trace, path));
	vector_for_each(thread, &trace->threads)
		total += (*thread)->history->stored_bytes;
	vector_for_each(thread, &trace->threads) {
		struct history *history = (*thread)->history;

		for (size_t i = 0; i < history_open_index(history); i++) {
			TRY(copy_chunk(&stream.writer, history_chunk(history, i)));
			TRY(observer_progress(observer, "Saving", MIN(stream.writer.offset, total),
					      total));
		}
	}
	if (trace->values) {
		TRY(values_flush(trace->values));
		TRY(trail_copy_blocks(&stream.writer, trace->values, observer));
		TRY(trail_finish_values(&stream.writer, trace->values));
	}
	TRY(trail_write_end(&stream.writer));
	return new_file_commit(&stream.file);
}

static struct bkt_error *save_in(struct trace *trace, const char *directory,
				 const struct observer *observer, char **ret)
{
	static const char suffix[] = ".trail";
	AUTO_FREE char *path = text_format("%s/backtrail-XXXXXX%s", directory, suffix);

	if (!path)
		return error_no_memory();

	AUTO_CLOSE int fd = mkostemps(path, (int)strlen(suffix), O_CLOEXEC);
	if (fd < 0)
		return error_system(errno, "cannot write in %s", directory);

	struct bkt_error *error = trace_save(trace, path, observer);
	if (error)
		unlink(path);
	else
		*ret = TAKE(path);
	return error;
}

struct bkt_error *trace_save_anywhere(struct trace *trace, const struct observer *observer,
				      char **ret)
{
	const char *directories[] = { getenv("TMPDIR"), "/var/tmp", P_tmpdir, getenv("HOME"), "." };
	struct bkt_error *error = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		if (!directories[i] || !*directories[i])
			continue;
		error_free(error);
		error = save_in(trace, directories[i], observer, ret);
		if (!error || error->code == BKT_ERROR_INTERRUPTED)
			break;
	}
	return error;
}

static void note_failure(struct trace_stream *stream, struct bkt_error *error)
{
	if (error && !stream->failure)
		observer_notice(stream->trace->observer,
				"%s. The program goes on, but the file ends here.", error->message);
	stream->failure = error_first(stream->failure, error);
}

static struct bkt_error *move_chunk(struct trace_stream *stream, struct chunk *chunk)
{
	struct trail_record record;

	TRY(catalog_add_new(&stream->writer.catalog));
	TRY(trail_write_catalog(&stream->writer));
	TRY(trail_write_chunk(&stream->writer, chunk, chunk->packed, &record));
	/* What went into a pipe cannot be read back. */
	if (stream->file.temporary) {
		chunk->file_offset = trail_body_offset(&record);
		chunk->checksum = record.body_checksum;
	}
	return NULL;
}

static void take_chunk(void *context, struct chunk *chunk)
{
	struct trace_stream *stream = context;

	if (!stream->failure && chunk->packed.bytes)
		note_failure(stream, move_chunk(stream, chunk));
	stream->trace->store->sink.records++;
}

static struct bkt_error *move_rest(struct trace_stream *stream, struct history *history)
{
	size_t count = history_open_index(history);

	if (count && history_chunk(history, count - 1)->packing)
		TRY(store_finish_packing(history->store));
	if (stream->failure)
		return NULL;
	return trail_write_dropped_thread(&stream->writer,
					  trace_find_thread(stream->trace, history->thread_id));
}

static bool take_rest(void *context, struct history *history)
{
	struct trace_stream *stream = context;

	if (!stream->failure)
		note_failure(stream, move_rest(stream, history));
	return !stream->failure;
}

static uint64_t take_block(void *context, const struct stored_block *block, const uint8_t *body)
{
	struct trace_stream *stream = context;
	uint64_t offset = 0;

	if (!stream->failure)
		note_failure(stream, trail_write_block(&stream->writer, block, body, &offset));
	/* What went into a pipe cannot be read back. */
	return stream->file.temporary ? offset : 0;
}

static struct bkt_error *connect_values(struct trace_stream *stream)
{
	struct block_store *blocks = values_blocks(stream->trace->values);

	TRY(trail_write_window_start(&stream->writer, stream->trace->values, NULL));
	TRY(blocks_set_file(blocks, stream->file.fd, stream->file.name));
	return blocks_connect(blocks, (struct block_sink){ take_block, stream });
}

static uint64_t stream_size(void *context)
{
	const struct trace_stream *stream = context;
	const struct trail_writer *writer = &stream->writer;

	/* For each entry of the index there may also be a chunk's header in a history. */
	return writer->catalogs_size + writer->index.bytes.count +
	       stream->trace->store->sink.records * sizeof(struct chunk);
}

static struct bkt_error *connect_stream(struct trace_stream *stream)
{
	struct history_store *store = stream->trace->store;

	TRY(new_file_show(&stream->file));
	store->file = fcntl(stream->file.fd, F_DUPFD_CLOEXEC, 0);
	if (store->file < 0)
		return error_system(errno, "cannot write %s", stream->file.name);

	store->sink = (struct chunk_sink){
		.take = take_chunk, .take_rest = take_rest, .size = stream_size, .context = stream
	};
	vector_for_each(thread, &stream->trace->threads) {
		for (size_t i = 0; i < history_open_index((*thread)->history); i++)
			store_offer_to_sink(store, history_chunk((*thread)->history, i));
	}
	return values_of(stream) ? connect_values(stream) : NULL;
}

struct bkt_error *trace_stream_start(struct trace *trace, const char *path,
				     struct trace_stream **ret)
{
	if (trace->store->file >= 0)
		return error_new(BKT_ERROR_INVALID, "the trace lies in a file already");

	struct trace_stream *stream = malloc(sizeof(*stream));
	if (!stream)
		return error_no_memory();

	struct bkt_error *error = stream_init(stream, trace, path);
	if (!error)
		error = connect_stream(stream);
	if (error) {
		trace_stream_discard(stream);
		return error;
	}
	*ret = stream;
	return NULL;
}

struct bkt_error *trace_stream_flush(struct trace_stream *stream)
{
	TRY(seal_histories(stream->trace));
	if (!stream->failure)
		note_failure(stream, write_changes(&stream->writer));
	if (!values_of(stream))
		return NULL;
	TRY(values_flush(values_of(stream)));
	if (!stream->failure)
		note_failure(stream, trail_write_log_end(&stream->writer, values_of(stream)));
	return NULL;
}

static struct bkt_error *complete_stream(struct trace_stream *stream)
{
	TRY(seal_histories(stream->trace));
	if (values_of(stream))
		TRY(values_flush(values_of(stream)));
	TRY(TAKE(stream->failure));
	if (values_of(stream))
		TRY(trail_finish_values(&stream->writer, values_of(stream)));
	return trail_write_end(&stream->writer);
}

static struct bkt_error *close_stream(struct trace_stream *stream, struct bkt_error *error)
{
	const char *partial = error ? new_file_salvage(&stream->file) : NULL;

	if (partial)
		error = error_wrap(error, "%s holds only the start of the recording", partial);
	trace_stream_discard(stream);
	return error;
}

struct bkt_error *trace_stream_finish(struct trace_stream *stream)
{
	return close_stream(stream, complete_stream(stream) ?: new_file_commit(&stream->file));
}

struct bkt_error *trace_stream_finish_beside(struct trace_stream *stream, char **ret)
{
	struct bkt_error *error = complete_stream(stream);
	const char *path = error ? NULL : new_file_salvage(&stream->file);

	*ret = path ? strdup(path) : NULL;
	return close_stream(stream, path && !*ret ? error_no_memory() : error);
}

void trace_stream_discard(struct trace_stream *stream)
{
	if (!stream)
		return;
	stream->trace->store->sink = (struct chunk_sink){ 0 };
	if (values_of(stream))
		values_blocks(values_of(stream))->sink = (struct block_sink){ 0 };
	stream_deinit(stream);
	free(stream);
}

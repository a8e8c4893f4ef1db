#include "src/target/syscalls/find_output.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "src/target/syscalls/call_memory.h"
#include "src/target/syscalls/logged.h"
#include "src/target/target_private.h"

enum {
	PIECE_SIZE = 1024 * 1024,
};

/* Bytes that lay together in memory, and went out in one call. */
struct piece {
	struct syscall_row call;
	uint64_t offset; /* Among that call's bytes. */
	uint64_t address;
	size_t size;
};

/* The end of what was written to one descriptor: too little to hold the whole text. */
struct stream {
	byte_vector bytes;
	VECTOR(struct piece) pieces;
};

struct output_search {
	struct trace *trace;
	struct byte_span text;
	uint64_t from; /* Calls before this time do not count. */
	struct call_memory memory;
	VECTOR(struct stream) streams;
	struct hash_map stream_indexes; /* By descriptor, from 1. */

	struct piece next; /* Of the call that is being read. */
	bool is_lost;      /* Some of that call's bytes are not known. */
	struct found_output *result;
	uint64_t found_address;
};

static void output_search_deinit(struct output_search *search)
{
	vector_for_each(stream, &search->streams) {
		vector_deinit(&stream->bytes);
		vector_deinit(&stream->pieces);
	}
	vector_deinit(&search->streams);
	hash_map_deinit(&search->stream_indexes);
}

static struct bkt_error *find_stream(struct output_search *search, uint32_t fd, struct stream **ret)
{
	size_t index = hash_map_get(&search->stream_indexes, fd);

	if (!index || index > search->streams.count) {
		TRY(vector_push(&search->streams, (struct stream){ 0 }));
		index = search->streams.count;
		TRY(hash_map_put(&search->stream_indexes, fd, index));
	}
	*ret = &search->streams.items[index - 1];
	return NULL;
}

static void keep_last(struct stream *stream, size_t kept)
{
	size_t dropped = stream->bytes.count - MIN(kept, stream->bytes.count);
	size_t whole = 0;

	vector_remove(&stream->bytes, 0, dropped);
	for (; whole < stream->pieces.count && stream->pieces.items[whole].size <= dropped; whole++)
		dropped -= stream->pieces.items[whole].size;
	vector_remove(&stream->pieces, 0, whole);
	if (stream->pieces.count) {
		stream->pieces.items->offset += dropped;
		stream->pieces.items->address += dropped;
		stream->pieces.items->size -= dropped;
	}
}

static const uint8_t *find_text(const struct output_search *search, const struct stream *stream,
				const uint8_t *from)
{
	return memmem(from, stream->bytes.items + stream->bytes.count - from, search->text.bytes,
		      search->text.size);
}

static void take_match(struct output_search *search, struct stream *stream, const uint8_t *match)
{
	struct found_output *result = search->result;

	for (const uint8_t *again = match;
	     (again = find_text(search, stream, again + search->text.size));)
		result->repeats++;
	keep_last(stream, stream->bytes.items + stream->bytes.count - match);
	vector_for_each(piece, &stream->pieces) {
		if (piece == stream->pieces.items) {
			result->call = piece->call;
			result->offset = piece->offset;
			search->found_address = piece->address;
		}
		result->calls += piece == stream->pieces.items ||
				 piece->call.number != piece[-1].call.number ||
				 piece->call.thread != piece[-1].call.thread;
	}
	result->found = true;
}

static bool is_over(const struct output_search *search)
{
	return search->result->found || search->is_lost;
}

static struct bkt_error *add_bytes(struct output_search *search, struct stream *stream,
				   uint64_t address, uint64_t size)
{
	struct piece *next = &search->next;

	for (next->address = address; size && !is_over(search); size -= next->size) {
		next->size = MIN(size, (uint64_t)PIECE_SIZE);
		TRY(vector_reserve(&stream->bytes, stream->bytes.count + next->size));
		search->is_lost =
			!call_memory_read(&search->memory, next->address,
					  stream->bytes.items + stream->bytes.count, next->size);
		if (search->is_lost)
			break;
		stream->bytes.count += next->size;
		TRY(vector_push(&stream->pieces, *next));

		const uint8_t *match = find_text(search, stream, stream->bytes.items);
		if (match)
			take_match(search, stream, match);
		keep_last(stream, search->text.size - 1);
		next->address += next->size;
		next->offset += next->size;
	}
	return NULL;
}

static bool read_struct(struct output_search *search, uint64_t address, void *buffer, size_t size)
{
	search->is_lost |= !call_memory_read(&search->memory, address, buffer, size);
	return !is_over(search);
}

/* Only the first SIZE bytes went out. */
static struct bkt_error *add_iovecs(struct output_search *search, struct stream *stream,
				    uint64_t address, uint64_t count, uint64_t size)
{
	struct iovec vector;

	for (size_t i = 0;
	     size && i < MIN(count, (uint64_t)IOV_MAX) &&
	     read_struct(search, address + i * sizeof(vector), &vector, sizeof(vector));
	     i++) {
		uint64_t sent = MIN(size, vector.iov_len);

		TRY(add_bytes(search, stream, (uintptr_t)vector.iov_base, sent));
		size -= sent;
	}
	return NULL;
}

static struct bkt_error *add_messages(struct output_search *search, struct stream *stream,
				      const struct recorded_call *call)
{
	bool is_one = call->number == SYS_sendmsg;
	struct mmsghdr message = { .msg_len = call->result };
	size_t size = is_one ? sizeof(message.msg_hdr) : sizeof(message);

	for (int64_t i = 0; i < (is_one ? 1 : MIN(call->result, IOV_MAX)) &&
			    read_struct(search, call->args[1] + i * size, &message, size);
	     i++)
		TRY(add_iovecs(search, stream, (uintptr_t)message.msg_hdr.msg_iov,
			       message.msg_hdr.msg_iovlen, message.msg_len));
	return NULL;
}

enum data_form {
	DATA_NONE,
	DATA_BUFFER,
	DATA_IOVECS,
	DATA_MESSAGES,
	DATA_COPIED,
};

static enum data_form form_of(long number)
{
	switch (number) {
	case SYS_write:
	case SYS_pwrite64:
	case SYS_sendto:
		return DATA_BUFFER;
	case SYS_writev:
	case SYS_pwritev:
	case SYS_pwritev2:
		return DATA_IOVECS;
	case SYS_sendmsg:
	case SYS_sendmmsg:
		return DATA_MESSAGES;
	case SYS_sendfile:
	case SYS_splice:
	case SYS_copy_file_range:
		return DATA_COPIED;
	default:
		return DATA_NONE;
	}
}

/* A descriptor that is closed may then stand for another file. */
static struct bkt_error *end_stream(struct output_search *search, const struct recorded_call *call)
{
	struct stream *stream;

	TRY(find_stream(search, call->args[0], &stream));
	keep_last(stream, 0);
	return NULL;
}

static struct bkt_error *search_call(struct output_search *search, const struct syscall_row *row)
{
	const struct recorded_call *call = &row->call;
	enum data_form form = call->result > 0 ? form_of(call->number) : DATA_NONE;
	struct stream *stream;
	uint64_t time;

	if (call->number == SYS_close)
		return end_stream(search, call);
	search->result->copying_calls += form == DATA_COPIED;
	if (form == DATA_NONE || form == DATA_COPIED)
		return NULL;

	/* One that was waiting when values began has no instruction to go to. */
	struct bkt_error *no_time =
		values_time_of(search->trace->values, row->thread, row->number, &time);
	if (no_time || time < search->from)
		return keep_interruption(no_time);

	TRY(find_stream(search, call->args[0], &stream));
	search->next = (struct piece){ *row };
	search->memory.time = call->return_time;
	search->is_lost = false;
	if (form == DATA_BUFFER)
		TRY(add_bytes(search, stream, call->args[1], call->result));
	else if (form == DATA_IOVECS)
		TRY(add_iovecs(search, stream, call->args[1], call->args[2], call->result));
	else
		TRY(add_messages(search, stream, call));
	if (search->is_lost)
		keep_last(stream, 0);
	search->result->lost_calls += search->is_lost;
	return TAKE(search->memory.interruption);
}

static struct bkt_error *search_from(struct timeline *timeline, struct dataflow *dataflow,
				     struct byte_span text, uint64_t from, struct found_output *ret)
{
	struct trace *trace = timeline->trace;
	CLEANUP(output_search_deinit)
	struct output_search search = { trace, text, from, { dataflow, timeline }, .result = ret };
	AUTO_VECTOR syscall_row_vector rows = { 0 };
	struct values *values = trace->values;
	bool is_whole = true;
	uint64_t time;

	*ret = (struct found_output){ 0 };
	for (size_t interval = values_checkpoint_before(values, from);
	     !ret->found && interval < values_checkpoint_count(values); interval++) {
		rows.count = 0;
		TRY(logged_rows_add(values, interval, 0, &rows, &is_whole));
		for (size_t i = 0; !ret->found && i < rows.count; i++) {
			if (rows.items[i].kind != ROW_CALL)
				continue;
			TRY(observer_progress(trace->observer, "Searching the output",
					      rows.items[i].call.return_time,
					      values_end(values).time));
			TRY(search_call(&search, &rows.items[i]));
		}
	}
	ret->has_damage = !is_whole;
	if (!ret->found)
		return NULL;
	TRY(values_time_of(values, ret->call.thread, ret->call.number, &time));
	return keep_interruption(
		dataflow_last_write(dataflow, search.found_address, 1, time, &ret->producer));
}

struct bkt_error *target_find_output(struct target *target, struct byte_span text,
				     struct found_output *ret)
{
	CLEANUP(dataflow_cleanup) struct dataflow *dataflow = NULL;
	struct timeline *timeline = &target->timeline;

	TRY(target_record_checkpoint(target));
	TRY(dataflow_create(timeline, &dataflow));
	if (timeline->in_past) {
		TRY(search_from(timeline, dataflow, text, timeline_now(timeline) + 1, ret));
		if (ret->found)
			return NULL;
	}
	TRY(search_from(timeline, dataflow, text, timeline_start(timeline), ret));
	ret->has_wrapped = timeline->in_past;
	return NULL;
}

/* Adds events. Each block can be read alone, and its head says enough to skip it. */
#include "replay/base/clock.h"
#include "replay/values/store.h"

enum {
	MIN_FULL_SIZE = 128 * KIB,
	MAX_FULL_SIZE = 4 * MIB,
	/* Blocks grow with the list of threads, so that it stays a small part of them. */
	FULL_SIZE_PER_THREAD = 128,
	MAX_WRITE_SIZE = 256 * KIB,
	MAX_CONTENT_SIZE = 16 * MIB,
	/* Writes of this average size are what the program read, more than events. */
	BULK_BYTES_PER_SYSCALL = 256,
	RAPID_NS_PER_BYTE = 100,
	RAPID_COMPRESSION = -1,
	/* It finds little more than long runs, and is nearly as fast as a copy. */
	BULK_COMPRESSION = -2000,
};

void events_deinit(struct event_log *log)
{
	vector_deinit(&log->blocks);
	writer_deinit(&log->content);
	vector_deinit(&log->threads);
}

static void count_instructions(struct values *values)
{
	struct event_log *log = &values->events;
	struct thread_position *running = find_thread(&log->threads, log->open.turn_thread);

	if (running)
		running->number += values->end.time - log->counted_until;
	log->counted_until = values->end.time;
}

static struct bkt_error *open_block(struct values *values)
{
	struct event_log *log = &values->events;
	struct writer *content = &log->content;
	uint32_t previous = 0;

	TRY(values_check_growing(values));
	count_instructions(values);
	writer_uleb128(content, log->threads.count);
	vector_for_each(thread, &log->threads) {
		writer_uleb128(content, thread->thread - previous);
		writer_uleb128(content, (uint32_t)thread->tid);
		writer_uleb128(content, thread->number);
		previous = thread->thread;
	}
	if (content->failed) {
		writer_deinit(content);
		content->failed = false;
		return error_no_memory();
	}
	log->open.block = OPEN_BLOCK;
	log->open.offset = values->end.event_offset;
	log->open.time = values->end.time;
	log->open.syscalls = 0;
	log->written_size = 0;
	log->full_size =
		MIN(MAX(log->threads.count * FULL_SIZE_PER_THREAD, MIN_FULL_SIZE), MAX_FULL_SIZE);
	memset(&log->context, 0, sizeof(log->context));
	return NULL;
}

static bool has_open_events(const struct values *values)
{
	return values->events.content.bytes.count &&
	       values->end.event_offset > values->events.open.offset;
}

size_t events_block_count(const struct values *values)
{
	return values->events.blocks.count + has_open_events(values);
}

struct event_block events_block(const struct values *values, size_t index)
{
	struct event_block open = values->events.open;

	if (index < values->events.blocks.count)
		return values->events.blocks.items[index];
	open.end_offset = values->end.event_offset;
	open.end_time = values->end.time;
	return open;
}

size_t events_block_at_time(const struct values *values, uint64_t time)
{
	const struct event_log *log = &values->events;

	if (has_open_events(values) && log->open.time <= time)
		return log->blocks.count;
	return (vector_partition(block, &log->blocks, block->time <= time) ?: 1) - 1;
}

size_t events_block_at_offset(const struct values *values, uint64_t offset)
{
	const struct event_log *log = &values->events;

	if (has_open_events(values) && log->open.offset <= offset)
		return log->blocks.count;
	return (vector_partition(block, &log->blocks, block->offset <= offset) ?: 1) - 1;
}

struct bkt_error *events_missing(const struct values *values, size_t index)
{
	size_t block = index < events_block_count(values) ? events_block(values, index).block : 0;

	return blocks_damage(&values->store, block, "events near it are missing");
}

/* Compression takes its time from the program, so it gets less when blocks fill quickly. */
static int choose_compression(struct event_log *log)
{
	size_t size = log->content.bytes.count;
	int64_t now = monotonic_ns();
	bool is_rapid =
		size >= log->full_size && now - log->sealed_at < (int64_t)size * RAPID_NS_PER_BYTE;

	log->sealed_at = now;
	if (!is_rapid)
		return NORMAL_COMPRESSION;
	if (log->written_size > size / 2 &&
	    log->written_size / BULK_BYTES_PER_SYSCALL > log->open.syscalls)
		return BULK_COMPRESSION;
	return RAPID_COMPRESSION;
}

struct bkt_error *events_seal(struct values *values)
{
	struct event_log *log = &values->events;
	struct event_block block = events_block(values, log->blocks.count);
	CLEANUP(writer_deinit) struct writer fields = { 0 };

	if (!has_open_events(values)) {
		log->content.bytes.count = 0;
		return NULL;
	}
	writer_u64(&fields, block.offset);
	writer_u64(&fields, block.end_offset);
	writer_u64(&fields, block.time);
	writer_u64(&fields, block.end_time);
	writer_u64(&fields, block.turn_start);
	writer_u32(&fields, block.turn_thread);
	writer_u32(&fields, block.syscalls);
	TRY(vector_reserve(&log->blocks, log->blocks.count + 1));
	TRY(blocks_add(&values->store, BLOCK_EVENTS, &fields, &log->content.bytes,
		       choose_compression(log), &block.block));
	return vector_push(&log->blocks, block);
}

struct bkt_error *events_restore(struct values *values, size_t index)
{
	struct event_log *log = &values->events;
	struct event_block last = log->blocks.count ? *vector_last(&log->blocks) : log->open;
	struct reader fields = blocks_fields(&values->store, index);
	uint32_t content_size = values->store.blocks.items[index]->content_size;
	struct event_block block = { .block = index };

	block.offset = reader_u64(&fields);
	block.end_offset = reader_u64(&fields);
	block.time = reader_u64(&fields);
	block.end_time = reader_u64(&fields);
	block.turn_start = reader_u64(&fields);
	block.turn_thread = reader_u32(&fields);
	block.syscalls = reader_u32(&fields);

	bool offsets_fit = last.end_offset <= block.offset && block.offset < block.end_offset &&
			   block.end_offset < MAX_LOG_NUMBER &&
			   block.end_offset - block.offset < content_size;
	bool times_fit = last.end_time <= block.time && block.time <= block.end_time &&
			 block.end_time < MAX_LOG_NUMBER && last.turn_start <= block.turn_start &&
			 block.turn_start <= block.end_time &&
			 (last.end_offset < block.offset || last.end_time == block.time);
	if (fields.failed || !offsets_fit || !times_fit || content_size > MAX_CONTENT_SIZE)
		return blocks_damage(&values->store, index, "events are out of order");
	if (block.offset > last.end_offset)
		log->after_hole = log->blocks.count + 1;
	return vector_push(&log->blocks, block);
}

static struct bkt_error *add_thread(struct values *values, struct thread_position thread,
				    uint64_t event_offset)
{
	thread_position_vector *threads = &values->events.threads;
	size_t index = thread_index(threads, thread.thread);

	if (!find_thread(threads, thread.thread)) {
		if (threads->count == MAX_LIVE_THREADS)
			return error_new(BKT_ERROR_UNSUPPORTED,
					 "a full recording cannot have over %d threads at once",
					 MAX_LIVE_THREADS);
		TRY(vector_push(threads, thread));
		memmove(threads->items + index + 1, threads->items + index,
			(threads->count - 1 - index) * sizeof(thread));
	}
	threads->items[index] = thread;
	return notes_add_birth(values, thread.thread, event_offset);
}

struct bkt_error *values_begin_log(struct values *values, const checkpoint_thread_vector *threads)
{
	TRY(events_seal(values));
	values->events.threads.count = 0;
	values->events.counted_until = values->end.time;
	vector_for_each(thread, threads) {
		struct thread_position position = { thread->id, thread->tid, thread->number };

		TRY(add_thread(values, position, values->end.event_offset));
	}
	return NULL;
}

static void advance(struct values *values, uint32_t thread, uint64_t count)
{
	struct event_block *open = &values->events.open;

	if (count && thread != open->turn_thread) {
		count_instructions(values);
		open->turn_thread = thread;
		open->turn_start = values->end.time;
	}
	values->end.time += count;
}

/* EVENT has been put at POSITION. */
static struct bkt_error *follow_rare_event(struct values *values, const struct replay_event *event,
					   struct log_position position)
{
	thread_position_vector *threads = &values->events.threads;

	if (event->kind == EVENT_LOSS)
		return notes_add_loss(values, position, event->reason);
	count_instructions(values);
	if (event->kind == EVENT_THREAD_START) {
		struct thread_position thread = { event->thread, event->start.tid,
						  event->start.number };

		return add_thread(values, thread, position.event_offset);
	}
	if (find_thread(threads, event->thread))
		vector_remove(threads, thread_index(threads, event->thread), 1);
	return NULL;
}

static struct bkt_error *add_small_event(struct values *values, const struct replay_event *event)
{
	struct event_log *log = &values->events;
	byte_vector *content = &log->content.bytes;
	struct log_position position = values->end;

	if (!content->count)
		TRY(open_block(values));

	size_t start = content->count;
	TRY(put_event(&log->content, &log->context, event));
	values->end.event_offset += content->count - start;
	switch (event->kind) {
	case EVENT_RUN:
	case EVENT_SKIP:
		advance(values, event->thread, event_duration(event));
		break;
	case EVENT_SYSCALL:
		log->open.syscalls++;
		break;
	case EVENT_WRITE:
		log->written_size += event->write.data.size;
		break;
	case EVENT_MAP:
		notes_see_region(values, &event->region, position.event_offset);
		break;
	case EVENT_THREAD_START:
	case EVENT_THREAD_EXIT:
	case EVENT_LOSS:
		TRY(follow_rare_event(values, event, position));
		break;
	default:
		break;
	}
	if (content->count < log->full_size)
		return NULL;
	TRY(events_seal(values));
	return blocks_check_room(&values->store);
}

static struct bkt_error *add_long_write(struct values *values, const struct replay_event *event)
{
	struct replay_event part = *event;

	for (size_t left = event->write.data.size; left; left -= part.write.data.size) {
		part.write.data.size = MIN(left, MAX_WRITE_SIZE);
		TRY(add_small_event(values, &part));
		part.write.address += part.write.data.size;
		part.write.data.bytes += part.write.data.size;
	}
	return NULL;
}

struct bkt_error *values_add_event(struct values *values, const struct replay_event *event)
{
	if (event->kind == EVENT_WRITE && event->write.data.size > MAX_WRITE_SIZE)
		return add_long_write(values, event);
	return add_small_event(values, event);
}

#include "replay/values/store.h"

struct event_reader {
	struct values *values;
	struct log_position position;
	size_t index;
	struct event_block block; /* As it was when CONTENT was read: an open one grows. */
	byte_vector content;
	struct reader events; /* It is empty until a block has been entered. */
	struct event_context context;
};

void event_reader_destroy(struct event_reader *reader)
{
	if (reader)
		vector_deinit(&reader->content);
	free(reader);
}

struct log_position event_reader_position(const struct event_reader *reader)
{
	return reader->position;
}

static struct bkt_error *damage(const struct event_reader *reader, const char *what)
{
	return blocks_damage(&reader->values->store, reader->block.block, what);
}

/* Reads block INDEX, to go on at the reader's position. */
static struct bkt_error *load_block(struct event_reader *reader, size_t index)
{
	struct event_block block = events_block(reader->values, index);
	const byte_vector *open = &reader->values->events.content.bytes;
	byte_vector *content = &reader->content;

	content->count = 0;
	reader->events = reader_make(NULL, 0, "", 0);
	TRY(block.block == OPEN_BLOCK ? vector_append(content, open->items, open->count)
				      : blocks_read(&reader->values->store, block.block, content));
	reader->index = index;
	reader->block = block;

	size_t left = block.end_offset - reader->position.event_offset;
	reader->events = reader_make(content->items + content->count - left, left, "", 0);
	return NULL;
}

/* Makes the event at the reader's position the next in EVENTS. */
static struct bkt_error *move_on(struct event_reader *reader)
{
	struct log_position position = reader->position;
	size_t index = events_block_at_offset(reader->values, position.event_offset);

	if (index == events_block_count(reader->values))
		return events_missing(reader->values, index);

	struct event_block block = events_block(reader->values, index);
	if (position.event_offset < block.offset || position.event_offset >= block.end_offset)
		return events_missing(reader->values, index);
	if (position.event_offset == block.offset) {
		if (position.time != block.time)
			return blocks_damage(&reader->values->store, block.block,
					     "events are out of order");
		memset(&reader->context, 0, sizeof(reader->context));
	}
	return load_block(reader, index);
}

struct bkt_error *event_reader_next(struct event_reader *reader, struct replay_event *ret,
				    bool *found)
{
	struct log_position *position = &reader->position;
	struct reader *events = &reader->events;

	*found = position->event_offset < reader->values->end.event_offset;
	if (!*found)
		return NULL;
	if (events->position == events->size && !events->failed)
		TRY(move_on(reader));

	size_t start = events->position;
	get_event(events, &reader->context, ret);

	uint64_t duration = events->failed ? 0 : event_duration(ret);
	uint64_t time_left = reader->block.end_time - position->time;
	if (duration > time_left || (events->position == events->size && duration != time_left))
		events->failed = true;
	if (events->failed)
		return damage(reader, "an event makes no sense");
	position->time += duration;
	position->event_offset += events->position - start;
	return NULL;
}

static struct bkt_error *read_threads(struct event_reader *reader, thread_position_vector *ret)
{
	struct reader list = reader_make(reader->content.items,
					 reader->content.count - reader->events.size, "", 0);
	uint64_t count = reader_uleb128(&list);
	uint32_t id = 0;

	ret->count = 0;
	for (uint64_t i = 0; i < count && !list.failed; i++) {
		uint64_t step = reader_uleb128(&list);
		struct thread_position thread = { .thread = (uint32_t)(id + step) };

		thread.tid = (int32_t)reader_uleb128(&list);
		thread.number = reader_uleb128(&list);
		list.failed |= (i && !step) || step > UINT32_MAX - id || i == MAX_LIVE_THREADS ||
			       thread.number >= MAX_LOG_NUMBER;
		id = thread.thread;
		TRY(vector_push(ret, thread));
	}
	return list.failed ? damage(reader, "a list of threads makes no sense") : NULL;
}

static struct bkt_error *create_at(struct values *values, struct log_position position,
				   struct event_reader **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	(*ret)->values = values;
	(*ret)->position = position;
	return NULL;
}

struct bkt_error *event_reader_create_at_block(struct values *values, size_t index,
					       thread_position_vector *threads,
					       struct event_reader **ret)
{
	CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;
	struct event_block block = events_block(values, index);

	TRY(create_at(values, (struct log_position){ block.time, block.offset, 0 }, &reader));
	TRY(load_block(reader, index));
	if (threads)
		TRY(read_threads(reader, threads));
	*ret = TAKE(reader);
	return NULL;
}

struct bkt_error *event_reader_create(struct values *values, struct log_position from,
				      struct event_reader **ret)
{
	CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;
	size_t index = events_block_at_offset(values, from.event_offset);

	if (from.event_offset > values->end.event_offset)
		return error_new(BKT_ERROR_INVALID, "that position is past the end of the log");
	if (index == events_block_count(values))
		return create_at(values, from, ret);

	/* Events are told apart from earlier ones in their block. */
	struct event_block block = events_block(values, index);
	if (from.event_offset <= block.offset || from.event_offset > block.end_offset ||
	    (from.event_offset == block.end_offset && block.block != OPEN_BLOCK))
		return create_at(values, from, ret);

	TRY(event_reader_create_at_block(values, index, NULL, &reader));
	while (reader->position.event_offset < from.event_offset) {
		struct replay_event event;
		bool found;

		TRY(event_reader_next(reader, &event, &found));
	}
	if (reader->position.event_offset != from.event_offset ||
	    reader->position.time != from.time)
		return damage(reader, "a position does not lie between two events");
	reader->position = from;
	*ret = TAKE(reader);
	return NULL;
}

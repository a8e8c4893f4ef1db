/* Who ran when. A question is answered from one block of events, whose turns are then kept. */
#include <inttypes.h>

#include "replay/values/store.h"

enum {
	/* The lists of threads at the starts of blocks, which a bisection keeps coming back to. */
	CACHED_LISTS = 509,
	MAX_CACHED_LIST_BYTES = 16 * MIB,
};

/* A thread that exists during some of a block, from time START up to END. */
struct block_thread {
	struct thread_position first;
	uint64_t next_number;
	uint64_t start;
	uint64_t end;
	u32_vector turns; /* Indexes. */
};

struct block_schedule {
	size_t index;
	uint64_t end_offset; /* 0 if it is free. */
	uint64_t last_use;
	VECTOR(struct turn) turns;
	VECTOR(struct block_thread) threads; /* By rising id. */
};

struct cached_list {
	size_t index;
	bool is_valid;
	thread_position_vector threads;
};

struct schedule_cache {
	struct block_schedule schedules[CACHED_SCHEDULES];
	uint64_t clock;
	struct cached_list lists[CACHED_LISTS];
	size_t list_bytes;
};

static void clear_schedule(struct block_schedule *schedule)
{
	vector_for_each(thread, &schedule->threads)
		vector_deinit(&thread->turns);
	vector_deinit(&schedule->threads);
	vector_deinit(&schedule->turns);
	schedule->end_offset = 0;
}

static void clear_lists(struct schedule_cache *cache)
{
	for (size_t i = 0; i < CACHED_LISTS; i++) {
		vector_deinit(&cache->lists[i].threads);
		cache->lists[i].is_valid = false;
	}
	cache->list_bytes = 0;
}

void schedule_destroy(struct schedule_cache *cache)
{
	if (!cache)
		return;
	for (size_t i = 0; i < CACHED_SCHEDULES; i++)
		clear_schedule(&cache->schedules[i]);
	clear_lists(cache);
	free(cache);
}

static struct bkt_error *need_cache(struct values *values)
{
	if (!values->schedule)
		values->schedule = calloc(1, sizeof(*values->schedule));
	return values->schedule ? NULL : error_no_memory();
}

static size_t index_in_block(const struct block_schedule *schedule, uint32_t id)
{
	return vector_partition(thread, &schedule->threads, thread->first.thread < id);
}

static struct block_thread *find_in_block(const struct block_schedule *schedule, uint32_t id)
{
	size_t index = index_in_block(schedule, id);

	if (index >= schedule->threads.count || schedule->threads.items[index].first.thread != id)
		return NULL;
	return &schedule->threads.items[index];
}

static struct bkt_error *start_thread(struct block_schedule *schedule, struct thread_position first,
				      uint64_t time)
{
	struct block_thread *known = find_in_block(schedule, first.thread);
	struct block_thread thread = { first, first.number, time, UINT64_MAX };
	size_t index = index_in_block(schedule, first.thread);

	if (known) {
		known->next_number = first.number;
		known->end = UINT64_MAX;
		return NULL;
	}
	TRY(vector_push(&schedule->threads, thread));
	memmove(schedule->threads.items + index + 1, schedule->threads.items + index,
		(schedule->threads.count - 1 - index) * sizeof(thread));
	schedule->threads.items[index] = thread;
	return NULL;
}

static struct bkt_error *run_thread(struct block_schedule *schedule, struct block_thread *thread,
				    uint64_t start, uint64_t end)
{
	struct turn turn = { thread->first.thread, thread->next_number, start, end };

	thread->next_number += end - start;
	if (schedule->turns.count && vector_last(&schedule->turns)->thread == turn.thread) {
		vector_last(&schedule->turns)->end = end;
		return NULL;
	}
	TRY(vector_push(&thread->turns, (uint32_t)schedule->turns.count));
	return vector_push(&schedule->turns, turn);
}

/* EVENT ends at TIME. */
static struct bkt_error *follow_event(struct values *values, struct block_schedule *schedule,
				      const struct replay_event *event, uint64_t time)
{
	uint64_t duration = event_duration(event);

	if (event->kind == EVENT_THREAD_START) {
		struct thread_position first = { event->thread, event->start.tid,
						 event->start.number };

		return start_thread(schedule, first, time);
	}
	if (!duration && event->kind != EVENT_THREAD_EXIT)
		return NULL;

	struct block_thread *thread = find_in_block(schedule, event->thread);
	if (!duration) {
		if (thread)
			thread->end = MIN(thread->end, time);
		return NULL;
	}
	if (!thread || thread->end != UINT64_MAX)
		return blocks_damage(&values->store, events_block(values, schedule->index).block,
				     "a thread runs that does not exist");
	return run_thread(schedule, thread, time - duration, time);
}

static struct bkt_error *read_schedule(struct values *values, struct block_schedule *schedule,
				       uint64_t end_offset)
{
	CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;
	AUTO_VECTOR thread_position_vector threads = { 0 };

	TRY(event_reader_create_at_block(values, schedule->index, &threads, &reader));

	struct log_position position = event_reader_position(reader);
	vector_for_each(thread, &threads)
		TRY(start_thread(schedule, *thread, position.time));
	while (position.event_offset < end_offset) {
		struct replay_event event;
		bool found;

		TRY(event_reader_next(reader, &event, &found));
		position = event_reader_position(reader);
		TRY(follow_event(values, schedule, &event, position.time));
	}
	schedule->end_offset = end_offset;
	return NULL;
}

/* With only one thread, the schedule is known without the events. It then takes ERROR over. */
static bool survives(struct values *values, size_t index, struct bkt_error *error,
		     struct thread_position *ret)
{
	if (!error || error->code != BKT_ERROR_BAD_DATA ||
	    !checkpoints_find_lone_thread(values, events_block(values, index), ret))
		return false;
	error_free(error);
	return true;
}

static struct bkt_error *fill_schedule(struct values *values, struct block_schedule *schedule,
				       uint64_t end_offset)
{
	struct event_block block = events_block(values, schedule->index);
	struct bkt_error *error = read_schedule(values, schedule, end_offset);
	uint64_t end = MIN(block.end_time, values->end.time);
	struct thread_position lone;

	if (!survives(values, schedule->index, error, &lone))
		return error;
	clear_schedule(schedule);
	TRY(start_thread(schedule, lone, block.time));
	if (end > block.time)
		TRY(run_thread(schedule, find_in_block(schedule, lone.thread), block.time, end));
	schedule->end_offset = end_offset;
	return NULL;
}

static uint64_t end_offset_of(const struct values *values, size_t index)
{
	return MIN(events_block(values, index).end_offset, values->end.event_offset);
}

/* *RET lasts until CACHED_SCHEDULES - 1 others have been asked for. */
static struct bkt_error *schedule_of(struct values *values, size_t index,
				     const struct block_schedule **ret)
{
	TRY(need_cache(values));

	struct schedule_cache *cache = values->schedule;
	struct block_schedule *slot = cache->schedules;
	for (size_t i = 0; i < CACHED_SCHEDULES; i++) {
		struct block_schedule *each = &cache->schedules[i];

		if (each->end_offset && each->index == index) {
			slot = each;
			break;
		}
		if (each->last_use < slot->last_use)
			slot = each;
	}
	slot->last_use = ++cache->clock;
	*ret = slot;
	if (slot->index == index && slot->end_offset == end_offset_of(values, index))
		return NULL;
	clear_schedule(slot);
	slot->index = index;
	return fill_schedule(values, slot, end_offset_of(values, index));
}

static struct bkt_error *check_reaches(const struct values *values, size_t index, uint64_t time)
{
	if (index == events_block_count(values))
		return events_missing(values, index);

	/* Had the events that follow it not been lost, a later block would have been found. */
	struct event_block block = events_block(values, index);
	if (time < block.time ||
	    (time >= block.end_time && block.end_offset < values->end.event_offset))
		return events_missing(values, index);
	return NULL;
}

/* The block in which the state at TIME is reached. */
static struct bkt_error *schedule_at(struct values *values, uint64_t time,
				     const struct block_schedule **ret)
{
	size_t index = events_block_at_time(values, time);

	TRY(check_reaches(values, index, time));
	return schedule_of(values, index, ret);
}

static bool follows_directly(const struct values *values, size_t index)
{
	return index && index < events_block_count(values) &&
	       events_block(values, index - 1).end_offset == events_block(values, index).offset;
}

/* TURN is the last of block INDEX. Follows it through later blocks, but no further than LIMIT. */
static struct bkt_error *extend_turn(struct values *values, size_t index, uint64_t limit,
				     struct turn *turn)
{
	uint64_t start = events_block(values, index).turn_start;
	const struct block_schedule *next = NULL;

	for (size_t high = events_block_count(values); high - index > 1;) {
		size_t middle = index + (high - index) / 2;
		struct event_block block = events_block(values, middle);

		if (block.turn_start == start && block.turn_thread == turn->thread)
			index = middle;
		else
			high = middle;
	}
	turn->end = MAX(turn->end, events_block(values, index).end_time);
	if (turn->end >= limit || !follows_directly(values, index + 1))
		return NULL;
	TRY(schedule_of(values, index + 1, &next));
	if (next->turns.count && next->turns.items[0].thread == turn->thread)
		turn->end = next->turns.items[0].end;
	return NULL;
}

struct bkt_error *values_turn_at(struct values *values, uint64_t time, struct turn *ret)
{
	const struct block_schedule *schedule = NULL;

	if (time >= values->end.time)
		return error_new(BKT_ERROR_INVALID, "nothing ran at time %" PRIu64, time);
	TRY(schedule_at(values, time, &schedule));

	size_t place = vector_partition(turn, &schedule->turns, turn->end <= time);
	if (place == schedule->turns.count)
		return events_missing(values, schedule->index);

	size_t interval = values_checkpoint_before(values, time);
	uint64_t interval_start = values_checkpoint_position(values, interval).time;
	uint64_t interval_end = values_checkpoint_position(values, interval + 1).time;
	if (time < interval_start) {
		interval_end = interval_start;
		interval_start = 0;
	}

	*ret = schedule->turns.items[place];
	uint64_t start = ret->start;
	if (!place && follows_directly(values, schedule->index)) {
		struct event_block before = events_block(values, schedule->index - 1);

		if (before.turn_thread == ret->thread)
			start = before.turn_start;
	}
	start = MAX(start, interval_start);
	ret->number += start - ret->start;
	ret->start = start;
	if (place == schedule->turns.count - 1)
		TRY(extend_turn(values, schedule->index, interval_end, ret));
	ret->end = MIN(ret->end, interval_end);
	return NULL;
}

/* A base at the very end has replaced the threads, and no block says so yet. *RET may be NULL. */
static struct bkt_error *base_at_end(struct values *values, const struct checkpoint **ret)
{
	*ret = NULL;
	for (size_t i = values_checkpoint_count(values); i-- > 0;) {
		if (values_checkpoint_position(values, i).event_offset < values->end.event_offset)
			break;
		if (checkpoint_is_base(values, i))
			return values_checkpoint(values, i, ret);
	}
	return NULL;
}

static uint64_t number_at(const struct block_schedule *schedule, const struct block_thread *thread,
			  uint64_t time)
{
	const struct turn *turns = schedule->turns.items;
	size_t begun = vector_partition(index, &thread->turns, turns[*index].start < time);

	if (!begun)
		return thread->first.number;

	const struct turn *turn = &turns[thread->turns.items[begun - 1]];
	return turn->number + (MIN(time, turn->end) - turn->start);
}

struct bkt_error *values_threads_at(struct values *values, uint64_t time,
				    thread_position_vector *ret)
{
	const struct block_schedule *schedule = NULL;
	const struct checkpoint *base = NULL;

	ret->count = 0;
	if (time > values->end.time)
		return error_new(BKT_ERROR_INVALID, "time %" PRIu64 " is past the end", time);
	if (time == values->end.time)
		TRY(base_at_end(values, &base));
	if (base) {
		vector_for_each(thread, &base->threads)
			TRY(vector_push(ret, (struct thread_position){ thread->id, thread->tid,
								       thread->number }));
		return NULL;
	}
	if (!values->end.event_offset)
		return NULL;

	TRY(schedule_at(values, time, &schedule));
	vector_for_each(thread, &schedule->threads) {
		struct thread_position position = thread->first;

		if (time < thread->start || time >= thread->end)
			continue;
		position.number = number_at(schedule, thread, time);
		TRY(vector_push(ret, position));
	}
	return NULL;
}

/* *RET lasts until the next call. */
static struct bkt_error *threads_at_block(struct values *values, size_t index,
					  const thread_position_vector **ret)
{
	CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;
	struct schedule_cache *cache = values->schedule;
	struct cached_list *list = &cache->lists[index % CACHED_LISTS];

	*ret = &list->threads;
	if (list->is_valid && list->index == index)
		return NULL;
	if (cache->list_bytes > MAX_CACHED_LIST_BYTES)
		clear_lists(cache);
	list->is_valid = false;

	struct bkt_error *error =
		event_reader_create_at_block(values, index, &list->threads, &reader);
	struct thread_position lone;
	if (survives(values, index, error, &lone)) {
		list->threads.count = 0;
		error = vector_push(&list->threads, lone);
	}
	if (error)
		return error;
	list->is_valid = true;
	list->index = index;
	cache->list_bytes += list->threads.count * sizeof(*list->threads.items);
	return NULL;
}

/* The last block from LOW on at whose start THREAD exists and has not passed NUMBER, or LOW. */
static struct bkt_error *bisect(struct values *values, uint32_t thread, uint64_t number, size_t low,
				size_t *ret)
{
	size_t high = events_block_count(values);

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		const thread_position_vector *threads = NULL;
		struct bkt_error *error = threads_at_block(values, middle, &threads);

		/* Damage matters only if the answer lies in it. */
		while (error && error->code == BKT_ERROR_BAD_DATA && middle + 1 < high) {
			error_free(error);
			error = threads_at_block(values, ++middle, &threads);
		}
		if (error && error->code != BKT_ERROR_BAD_DATA)
			return error;

		const struct thread_position *found = error ? NULL : find_thread(threads, thread);
		error_free(error);
		if (found && found->number <= number)
			low = middle;
		else
			high = low + (high - low) / 2;
	}
	*ret = low;
	return NULL;
}

static bool find_time(const struct block_schedule *schedule, uint32_t id, uint64_t number,
		      uint64_t *ret)
{
	const struct block_thread *thread = find_in_block(schedule, id);
	const struct turn *turns = schedule->turns.items;

	if (!thread)
		return false;

	size_t begun = vector_partition(index, &thread->turns, turns[*index].number <= number);
	if (!begun)
		return false;

	const struct turn *turn = &turns[thread->turns.items[begun - 1]];
	*ret = turn->start + (number - turn->number);
	return number - turn->number < turn->end - turn->start;
}

/* Reads the block that has THREAD's instruction NUMBER, if any does. *RET may be NULL. */
static struct bkt_error *schedule_for(struct values *values, uint32_t thread, uint64_t number,
				      const struct block_schedule **ret)
{
	uint64_t birth = hash_map_get(&values->notes.births, thread);
	size_t index = 0;

	*ret = NULL;
	if (!birth || birth > values->end.event_offset || !events_block_count(values))
		return NULL;
	TRY(bisect(values, thread, number, events_block_at_offset(values, birth - 1), &index));
	return schedule_of(values, index, ret);
}

static struct bkt_error *not_found(const struct values *values, uint32_t thread, uint64_t number)
{
	if (values->events.after_hole)
		return events_missing(values, values->events.after_hole - 1);
	return error_new(BKT_ERROR_NOT_FOUND,
			 "there are no values for instruction %" PRIu64 " of thread %" PRIu32,
			 number, thread);
}

/* The time just after the thread's instruction NUMBER - 1 or, if it ran none, that of its start. */
static struct bkt_error *time_after(struct values *values, uint32_t id, uint64_t number,
				    uint64_t *ret)
{
	const struct block_schedule *schedule = NULL;

	TRY(schedule_for(values, id, number - 1, &schedule));
	if (!schedule)
		return not_found(values, id, number);
	if (find_time(schedule, id, number - 1, ret)) {
		++*ret;
		return NULL;
	}

	const struct block_thread *thread = find_in_block(schedule, id);
	if (!thread || thread->first.number != number || values->events.after_hole)
		return events_missing(values, schedule->index);
	*ret = thread->start;
	return NULL;
}

/* SCHEDULE is the last in which the thread could have run instruction NUMBER, and it did not. */
static struct bkt_error *time_after_last(struct values *values,
					 const struct block_schedule *schedule, uint32_t id,
					 uint64_t number, uint64_t *ret)
{
	const struct block_thread *thread = find_in_block(schedule, id);
	size_t index = schedule->index;

	if (!thread || number < thread->next_number)
		return not_found(values, id, number);
	if (thread->end == UINT64_MAX && end_offset_of(values, index) < values->end.event_offset) {
		/* Either exec has ended it, or the rest of its life is in a damaged block. */
		const thread_position_vector *threads = NULL;

		if (!follows_directly(values, index + 1))
			return events_missing(values, index);
		TRY(threads_at_block(values, index + 1, &threads));
	}
	if (number != thread->next_number)
		return not_found(values, id, number);
	return time_after(values, id, number, ret);
}

static struct bkt_error *is_at_end(struct values *values, uint32_t id, uint64_t number, bool *ret)
{
	const struct block_schedule *schedule = NULL;
	const struct checkpoint *base = NULL;

	*ret = false;
	TRY(base_at_end(values, &base));
	if (base) {
		vector_for_each(thread, &base->threads)
			*ret |= thread->id == id && thread->number == number;
	} else if (values->end.event_offset) {
		TRY(schedule_at(values, values->end.time, &schedule));

		const struct block_thread *thread = find_in_block(schedule, id);
		*ret = thread && thread->end == UINT64_MAX && thread->next_number == number;
	}
	return NULL;
}

struct bkt_error *values_time_of(struct values *values, uint32_t thread, uint64_t number,
				 uint64_t *ret)
{
	const struct block_schedule *schedule = NULL;
	bool at_end = false;

	TRY(need_cache(values));
	for (size_t i = 0; i < CACHED_SCHEDULES; i++) {
		schedule = &values->schedule->schedules[i];
		if (schedule->end_offset && find_time(schedule, thread, number, ret))
			return NULL;
	}
	TRY(schedule_for(values, thread, number, &schedule));
	if (schedule && find_time(schedule, thread, number, ret))
		return NULL;

	TRY(is_at_end(values, thread, number, &at_end));
	if (at_end) {
		*ret = values->end.time;
		return NULL;
	}
	return schedule ? time_after_last(values, schedule, thread, number, ret)
			: not_found(values, thread, number);
}

struct bkt_error *schedule_limit(struct values *values, uint32_t id, uint64_t number,
				 uint64_t *limit)
{
	const struct block_schedule *schedule = NULL;
	uint64_t time = 0;

	TRY(need_cache(values));
	TRY(schedule_for(values, id, number, &schedule));

	const struct block_thread *thread = schedule ? find_in_block(schedule, id) : NULL;
	if (thread && number < thread->first.number)
		*limit = MIN(*limit, thread->start);
	else if (thread && find_time(schedule, id, number, &time))
		*limit = MIN(*limit, time);
	return NULL;
}

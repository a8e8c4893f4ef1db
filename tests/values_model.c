#include "tests/values_model.h"

#include "tests/unit.h"

enum {
	SAMPLED_TIMES = 150,
	NOISE_SIZE = 8192,
	FIRST_TID = 1000,
};

static const uint64_t first_page = 0x7f0000000000;
static uint8_t noise[NOISE_SIZE];

static uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state ^ *state >> 29;
}

static uint64_t below(struct values_model *model, uint64_t limit)
{
	return (next_random(&model->random) >> 8) % limit;
}

static void keep_notice(void *context, const char *message)
{
	struct values_model *model = context;

	snprintf(model->notice, sizeof(model->notice), "%s", message);
}

static void add(struct values_model *model, struct replay_event event)
{
	struct values *values = model->trace->values;

	assert_ok(vector_push(&model->events, (struct model_event){ values_end(values), event }));
	assert_ok(values_add_event(values, &event));
}

static uint32_t new_thread(struct values_model *model)
{
	uint32_t id = ++model->last_thread;
	struct trace_thread *thread;

	assert_ok(trace_add_thread(model->trace, id, FIRST_TID, FIRST_TID + id, &thread));
	model->threads[id] = (struct model_thread){ model->runners.count, UINT64_MAX, 1 };
	return id;
}

static void advance(struct values_model *model, enum event_kind kind, uint64_t count)
{
	struct history *history = trace_find_thread(model->trace, model->running)->history;

	add(model, (struct replay_event){ kind, model->running, .count = count });
	for (uint64_t i = 0; i < count; i++) {
		assert_ok(vector_push(&model->runners, model->running));
		assert_ok(history_append(history, &model->instruction, 1));
	}
	model->threads[model->running].number += count;
}

static struct byte_span some_bytes(struct values_model *model, size_t limit)
{
	return (struct byte_span){ noise + below(model, NOISE_SIZE - limit), below(model, limit) };
}

static void add_syscall(struct values_model *model)
{
	struct replay_event event = { EVENT_SYSCALL, model->running };
	struct syscall_event *call = &event.syscall;

	call->number = (uint32_t)below(model, 4) * 32;
	for (size_t i = 0; i < RECORDED_SYSCALL_ARGUMENTS; i++)
		call->args[i] = below(model, 3) ? i : next_random(&model->random);
	call->result = (int64_t)below(model, 600) - 300;
	call->registers_hash = (uint32_t)below(model, 3) * 0x7654321;
	if (below(model, 2)) {
		call->sent_address = next_random(&model->random);
		call->sent_size = 1 + below(model, 5000);
		call->sent_hash = (uint32_t)next_random(&model->random);
	}
	add(model, event);
	add(model,
	    (struct replay_event){ EVENT_WRITE, model->running,
				   .write = { below(model, first_page), some_bytes(model, 100) } });
}

static void add_rare_event(struct values_model *model)
{
	static const enum event_kind kinds[] = { EVENT_REPEAT,  EVENT_REGISTERS, EVENT_SIGNAL,
						 EVENT_MAP,     EVENT_UNMAP,     EVENT_PROTECT,
						 EVENT_DISCARD, EVENT_MOVE,      EVENT_LOSS };
	struct replay_event event;
	uint64_t start = below(model, GIB) * RECORDED_PAGE_SIZE;

	memset(&event, 0, sizeof(event));
	event.kind = kinds[below(model, ARRAY_SIZE(kinds))];
	event.thread = model->running;
	if (event.kind == EVENT_REPEAT) {
		event.count = next_random(&model->random);
	} else if (event.kind == EVENT_REGISTERS) {
		memcpy(&event.registers.general, some_bytes(model, 1000).bytes,
		       sizeof(event.registers.general));
		event.registers.xstate = some_bytes(model, 3000);
	} else if (event.kind == EVENT_SIGNAL) {
		memcpy(event.siginfo, some_bytes(model, 1000).bytes, sizeof(event.siginfo));
	} else if (event.kind == EVENT_MOVE) {
		event.move.start = start;
		event.move.end = start + MIB;
		event.move.to = first_page;
	} else if (event.kind == EVENT_LOSS) {
		event.reason = "a made-up loss";
	} else {
		event.region = (struct memory_region){ start, start + MIB, 5, 3, 2 * MIB };
	}
	add(model, event);
}

static void switch_threads(struct values_model *model)
{
	uint32_t other = 1 + (uint32_t)below(model, model->last_thread);

	if (model->last_thread < MODEL_MAX_THREADS && !below(model, 20)) {
		other = new_thread(model);
		add(model, (struct replay_event){ EVENT_THREAD_START, other,
						  .start = { FIRST_TID + other, 1 } });
	}
	if (other == model->running || model->threads[other].end != UINT64_MAX)
		return;
	if (!below(model, 60)) {
		add(model, (struct replay_event){ EVENT_THREAD_EXIT, model->running });
		model->threads[model->running].end = model->runners.count;
	}
	model->running = other;
}

/* Like those of a clock, with now and then something else. */
static void add_results(struct values_model *model)
{
	uint64_t results[40];
	size_t count = below(model, 30) ? 13 : below(model, ARRAY_SIZE(results));

	for (size_t i = 0; i < count; i++)
		results[i] = count != 13 ? next_random(&model->random)
			     : i == 4    ? model->results.count * 3 + below(model, 9)
					 : i << 40;
	assert_ok(values_add_results(model->trace->values, results, count));
	assert_ok(vector_append(&model->results, results, count));
}

void values_model_run(struct values_model *model, size_t count, unsigned switch_share)
{
	for (size_t end = model->events.count + count; model->events.count < end;) {
		if (below(model, 10))
			advance(model, EVENT_RUN, below(model, 6));
		else
			advance(model, EVENT_SKIP, 1);
		add_results(model);
		add_syscall(model);
		if (!below(model, 20))
			add_rare_event(model);
		if (!below(model, switch_share))
			switch_threads(model);
	}
}

static page_id add_page(struct values_model *model)
{
	uint8_t page[RECORDED_PAGE_SIZE] = { 0 };

	/* There are few enough that some come twice. */
	memcpy(page + 100, noise + below(model, 200), 50);
	assert_ok(values_add_page(model->trace->values, page_id_of(page), page));
	return page_id_of(page);
}

static uint64_t address_of(size_t page)
{
	return first_page + page * RECORDED_PAGE_SIZE;
}

static uint64_t number_at(const struct values_model *model, uint32_t thread, uint64_t time)
{
	uint64_t number = 1;

	for (uint64_t i = model->threads[thread].start; i < time; i++)
		number += model->runners.items[i] == thread;
	return number;
}

static void list_threads(const struct values_model *model, struct checkpoint *checkpoint)
{
	uint64_t time = checkpoint->position.time;

	for (uint32_t id = 1; id <= model->last_thread; id++) {
		struct checkpoint_thread thread = { id, FIRST_TID + id };

		if (time < model->threads[id].start || time >= model->threads[id].end)
			continue;
		thread.number = number_at(model, id, time);
		thread.registers.general.values[7] = time;
		thread.registers.xstate = (struct byte_span){ noise, 576 };
		thread.siginfo[127] = 9;
		assert_ok(vector_push(&checkpoint->threads, thread));
	}
}

static void add_checkpoint(struct values_model *model, struct log_position position, bool is_base)
{
	struct checkpoint checkpoint = { position, is_base, .auxv = { noise, is_base ? 32 : 0 } };
	struct model_checkpoint copy = { position };
	size_t cleared = below(model, MODEL_PAGES - 5);

	if (!is_base)
		memcpy(copy.pages, vector_last(&model->checkpoints)->pages, sizeof(copy.pages));
	memset(copy.pages + cleared, 0, 5 * sizeof(page_id));
	assert_ok(vector_push(&checkpoint.cleared,
			      (struct page_range){ address_of(cleared), address_of(cleared + 5) }));
	for (size_t i = below(model, 8); i < MODEL_PAGES; i += 1 + below(model, 8)) {
		copy.pages[i] = add_page(model);
		assert_ok(vector_push(&checkpoint.pages,
				      (struct checkpoint_page){ address_of(i), copy.pages[i] }));
	}
	assert_ok(vector_push(&checkpoint.regions,
			      (struct memory_region){ first_page, address_of(MODEL_PAGES), 3 }));

	list_threads(model, &checkpoint);
	assert_ok(values_add_checkpoint(model->trace->values, &checkpoint));
	assert_ok(vector_push(&model->checkpoints, copy));
	vector_deinit(&checkpoint.threads);
	vector_deinit(&checkpoint.regions);
	vector_deinit(&checkpoint.cleared);
	vector_deinit(&checkpoint.pages);
}

void values_model_checkpoint(struct values_model *model, struct log_position position)
{
	add_checkpoint(model, position, false);
}

void values_model_exec(struct values_model *model)
{
	add_checkpoint(model, values_end(model->trace->values), false);
	advance(model, EVENT_SKIP, 1);
	for (uint32_t id = 1; id <= model->last_thread; id++) {
		if (id != model->running)
			model->threads[id].end = MIN(model->threads[id].end, model->runners.count);
	}
	add_checkpoint(model, values_end(model->trace->values), true);
}

struct values_model *values_model_create(uint64_t seed)
{
	static const uint8_t code[] = { 0x90 }, sizes[] = { 1 };
	const struct run run = { 0x1000, code, sizes, 1 };
	struct values_model *model = calloc(1, sizeof(*model));
	AUTO_VECTOR u32_vector ids = { 0 };
	uint64_t state = 1;

	assert_non_null(model);
	for (size_t i = 0; i < NOISE_SIZE; i++)
		noise[i] = (uint8_t)next_random(&state);
	model->random = seed;
	model->observer = (struct observer){ .notice = keep_notice, .context = model };
	assert_ok(trace_create(ISA_X86_64, &model->observer, &model->trace));
	assert_ok(values_create(&model->trace->values));
	assert_ok(run_table_add_run(model->trace->runs, &run, &ids));
	model->instruction = ids.items[0];
	model->running = new_thread(model);
	add_checkpoint(model, values_end(model->trace->values), true);
	return model;
}

void values_model_destroy(struct values_model *model)
{
	trace_destroy(model->trace);
	vector_deinit(&model->events);
	vector_deinit(&model->results);
	vector_deinit(&model->runners);
	vector_deinit(&model->checkpoints);
	free(model);
}

struct check {
	struct values_model *model;
	struct values *values;
	struct log_position end;
	size_t damaged;
};

static bool works(struct check *check, struct bkt_error *error)
{
	if (!error)
		return true;
	assert_fails(error, BKT_ERROR_BAD_DATA, "damaged");
	check->damaged++;
	return false;
}

static void check_span(struct byte_span found, struct byte_span expected)
{
	assert_int_equal(found.size, expected.size);
	assert_memory_equal(found.bytes, expected.bytes, expected.size);
}

static void check_syscall(const struct syscall_event *found, const struct syscall_event *expected)
{
	assert_int_equal(found->number, expected->number);
	assert_memory_equal(found->args, expected->args, sizeof(found->args));
	assert_int_equal(found->result, expected->result);
	assert_int_equal(found->registers_hash, expected->registers_hash);
	assert_int_equal(found->sent_address, expected->sent_address);
	assert_int_equal(found->sent_size, expected->sent_size);
	assert_int_equal(found->sent_hash, expected->sent_hash);
}

static void check_event(const struct replay_event *found, const struct replay_event *expected)
{
	assert_int_equal(found->kind, expected->kind);
	assert_int_equal(found->thread, expected->thread);
	if (found->kind <= EVENT_REPEAT) {
		assert_int_equal(found->count, expected->count);
	} else if (found->kind == EVENT_SYSCALL) {
		check_syscall(&found->syscall, &expected->syscall);
	} else if (found->kind == EVENT_WRITE) {
		assert_int_equal(found->write.address, expected->write.address);
		check_span(found->write.data, expected->write.data);
	} else if (found->kind == EVENT_REGISTERS) {
		assert_memory_equal(&found->registers.general, &expected->registers.general,
				    sizeof(struct registers));
		check_span(found->registers.xstate, expected->registers.xstate);
	} else if (found->kind == EVENT_SIGNAL) {
		assert_memory_equal(found->siginfo, expected->siginfo, sizeof(found->siginfo));
	} else if (found->kind == EVENT_THREAD_START) {
		assert_int_equal(found->start.tid, expected->start.tid);
		assert_int_equal(found->start.number, expected->start.number);
	} else if (found->kind == EVENT_MOVE) {
		assert_memory_equal(&found->move, &expected->move, sizeof(found->move));
	} else if (found->kind == EVENT_LOSS) {
		assert_string_equal(found->reason, expected->reason);
	} else if (found->kind != EVENT_THREAD_EXIT) {
		assert_memory_equal(&found->region, &expected->region, sizeof(found->region));
	}
}

static void check_events(struct check *check, size_t first, size_t count)
{
	const struct values_model *model = check->model;
	struct event_reader *reader = NULL;
	bool found = true;

	if (first >= model->events.count ||
	    model->events.items[first].position.event_offset > check->end.event_offset ||
	    !works(check, event_reader_create(check->values, model->events.items[first].position,
					      &reader)))
		return;
	for (size_t i = first; i - first < count && found; i++) {
		struct log_position position = event_reader_position(reader);
		struct replay_event event;

		if (!works(check, event_reader_next(reader, &event, &found)))
			break;
		assert_int_equal(found, position.event_offset < check->end.event_offset);
		if (!found)
			break;
		assert_int_equal(position.time, model->events.items[i].position.time);
		assert_int_equal(position.event_offset,
				 model->events.items[i].position.event_offset);
		check_event(&event, &model->events.items[i].event);
	}
	event_reader_destroy(reader);
}

static void check_results(struct check *check, uint64_t first, size_t count)
{
	AUTO_FREE uint64_t *results = calloc(count + 1, sizeof(*results));
	size_t found = 0;

	if (!works(check, values_read_results(check->values, first, results, count, &found)))
		return;
	assert_int_equal(found, MIN(count, check->end.result_index - first));
	if (found)
		assert_memory_equal(results, check->model->results.items + first,
				    found * sizeof(*results));
}

static void check_pages(struct check *check, size_t index, const struct model_checkpoint *expected)
{
	AUTO_VECTOR checkpoint_page_vector all = { 0 };
	bool has_all = below(check->model, 2) &&
		       works(check, values_all_pages_at(check->values, index, &all));
	uint8_t page[RECORDED_PAGE_SIZE];
	size_t stored = 0;

	for (size_t i = 0; i < MODEL_PAGES; i++) {
		page_id id = 0;

		if (works(check, values_page_at(check->values, index, address_of(i), &id)))
			assert_int_equal(id, expected->pages[i]);
		if (id && works(check, values_read_page(check->values, id, page)))
			assert_int_equal(page_id_of(page), id);
		if (!has_all || !expected->pages[i])
			continue;
		assert_true(stored < all.count);
		assert_int_equal(all.items[stored].address, address_of(i));
		assert_int_equal(all.items[stored++].content, expected->pages[i]);
	}
	assert_int_equal(stored, all.count);
}

static void check_checkpoint(struct check *check, size_t index)
{
	struct log_position position = values_checkpoint_position(check->values, index);
	const struct model_checkpoint *expected = check->model->checkpoints.items + index;
	const struct checkpoint *checkpoint = NULL;

	/* Damage can take one away. */
	while (expected->position.event_offset < position.event_offset)
		expected++;
	assert_memory_equal(&position, &expected->position, sizeof(position));
	if (!works(check, values_checkpoint(check->values, index, &checkpoint)))
		return;
	assert_int_equal(checkpoint->auxv.size, checkpoint->is_base ? 32 : 0);
	assert_int_equal(checkpoint->regions.items[0].end, address_of(MODEL_PAGES));
	assert_int_equal(checkpoint->threads.items[0].registers.general.values[7], position.time);
	assert_int_equal(checkpoint->threads.items[0].siginfo[127], 9);
	check_span(checkpoint->threads.items[0].registers.xstate, (struct byte_span){ noise, 576 });
	check_pages(check, index, expected);
}

static bool is_checkpoint_time(const struct values *values, uint64_t time)
{
	return values_checkpoint_position(values, values_checkpoint_before(values, time)).time ==
	       time;
}

static void check_turn(struct check *check, uint64_t time)
{
	const uint32_t *runners = check->model->runners.items;
	uint32_t thread = runners[time];
	uint64_t number = number_at(check->model, thread, time);
	uint64_t start = time, end = time + 1, found = 0;
	struct turn turn;

	if (works(check, values_time_of(check->values, thread, number, &found)))
		assert_int_equal(found, time);
	if (!works(check, values_turn_at(check->values, time, &turn)))
		return;
	while (start && runners[start - 1] == thread && !is_checkpoint_time(check->values, start))
		start--;
	while (end < check->end.time && runners[end] == thread &&
	       !is_checkpoint_time(check->values, end))
		end++;
	assert_int_equal(turn.thread, thread);
	assert_int_equal(turn.number + (time - turn.start), number);
	/* It stops short at events that are missing. */
	assert_in_range(turn.start, start, check->damaged ? time : start);
	assert_in_range(turn.end, check->damaged ? time + 1 : end, end);
}

static void check_threads(struct check *check, uint64_t time)
{
	const struct values_model *model = check->model;
	AUTO_VECTOR thread_position_vector threads = { 0 };
	uint64_t counts[MODEL_MAX_THREADS + 1] = { 0 };
	size_t count = 0;

	if (!works(check, values_threads_at(check->values, time, &threads)))
		return;
	for (uint64_t i = 0; i < time; i++)
		counts[model->runners.items[i]]++;
	for (uint32_t id = 1; id <= model->last_thread; id++) {
		if (time < model->threads[id].start || time >= model->threads[id].end)
			continue;
		assert_true(count < threads.count);
		assert_int_equal(threads.items[count].thread, id);
		assert_int_equal(threads.items[count].tid, FIRST_TID + id);
		assert_int_equal(threads.items[count++].number, counts[id] + 1);
	}
	assert_int_equal(count, threads.count);
}

static void check_last_number(struct check *check, uint32_t id)
{
	const struct values_model *model = check->model;
	const struct model_thread *thread = &model->threads[id];
	uint64_t expected = check->end.time, found = 0;

	while (thread->end != UINT64_MAX && expected > thread->start &&
	       model->runners.items[expected - 1] != id)
		expected--;
	if (works(check, values_time_of(check->values, id, thread->number, &found)))
		assert_int_equal(found, expected);
	if (check->damaged)
		return;
	assert_fails(values_time_of(check->values, id, thread->number + 1, &found),
		     BKT_ERROR_NOT_FOUND, "no values");
	assert_fails(values_time_of(check->values, id, 0, &found), BKT_ERROR_NOT_FOUND,
		     "no values");
}

size_t values_model_check(struct values_model *model, struct values *values)
{
	struct check check = { model, values, values_end(values) };
	size_t checkpoints = values_checkpoint_count(values);

	check_events(&check, 0, SIZE_MAX);
	check_results(&check, 0, check.end.result_index + 5);
	for (size_t i = 0; i < 3 * checkpoints; i++)
		check_checkpoint(&check, i < checkpoints ? i : below(model, checkpoints));
	for (size_t i = 0; i < MIN(SAMPLED_TIMES, check.end.time / 8); i++) {
		check_events(&check, below(model, model->events.count), 3);
		check_results(&check, below(model, check.end.result_index + 1), 100);
		check_turn(&check, i ? below(model, check.end.time) : check.end.time - 1);
		check_threads(&check, below(model, check.end.time));
	}
	if (check.end.event_offset < values_end(model->trace->values).event_offset)
		return check.damaged;
	check_threads(&check, check.end.time);
	for (uint32_t id = 1; id <= model->last_thread; id++)
		check_last_number(&check, id);
	return check.damaged;
}

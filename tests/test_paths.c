/* Histories that are given words, against the model's truth and against those given the ids. */
#include "replay/history/store/store.h"
#include "tests/model.h"
#include "tests/unit.h"

enum {
	LONGEST_PATH = 6,
	LONG_ENOUGH = 4 * CHUNK_IDS,
	COMPARED_FRAMES = 100,
};

/* Cuts ids into paths by their content, so that ids that repeat give words that repeat. */
struct feeder {
	struct model *model;
	struct path_table paths;
	struct hash_map words; /* By the hash of a path. */
	uint32_t last_word;
	bool has_single_runs; /* Each path is one run. */
};

static void feeder_deinit(struct feeder *feeder)
{
	path_table_deinit(&feeder->paths);
	hash_map_deinit(&feeder->words);
	feeder->last_word = 0;
}

static uint32_t take_word(struct feeder *feeder, const u32_vector *ids, size_t *done)
{
	const struct run_table *runs = feeder->model->trace->runs;
	const run_id *first = ids->items + *done;
	size_t longest = feeder->has_single_runs ? 1 : LONGEST_PATH;
	size_t count = 1;

	while (*done + count < ids->count && count < longest && first[count - 1] % 3 &&
	       !run_table_is_mark(runs, first[count]) && !run_table_is_mark(runs, first[0]))
		count++;
	*done += count;
	if (run_table_is_mark(runs, first[0]))
		return first[0] + RUN_ID_LIMIT;

	uint64_t key = hash_bytes(first, count * sizeof(*first), 0);
	if (!hash_map_get(&feeder->words, key)) {
		assert_ok(hash_map_put(&feeder->words, key, ++feeder->last_word));
		assert_ok(path_table_add(&feeder->paths, runs, feeder->last_word, first, count));
	}
	return (uint32_t)hash_map_get(&feeder->words, key);
}

/* Appends a batch of at most MOST words, from id *DONE on. */
static void feed(struct feeder *feeder, struct history *history, const u32_vector *ids,
		 size_t *done, size_t most)
{
	AUTO_VECTOR u32_vector words = { 0 };
	size_t wanted = 1 + model_random(feeder->model, most);
	size_t taken;

	while (words.count < wanted && *done < ids->count)
		assert_ok(vector_push(&words, take_word(feeder, ids, done)));
	/* The sanitizer then sees a read past the end. */
	vector_shrink(&words);
	assert_ok(history_append_words(history, &feeder->paths, words.items, words.count, &taken));
	assert_int_equal(taken, words.count);
}

static void feed_all(struct model *model, struct history *history, const u32_vector *ids,
		     size_t most)
{
	CLEANUP(feeder_deinit) struct feeder feeder = { model };

	for (size_t done = 0; done < ids->count;)
		feed(&feeder, history, ids, &done, most);
}

static void compare_stacks(struct history *a, struct history *b, uint64_t number)
{
	struct call_stack stacks[2] = { 0 };

	assert_ok(cursor_call_stack((struct cursor){ a, number }, COMPARED_FRAMES, &stacks[0]));
	assert_ok(cursor_call_stack((struct cursor){ b, number }, COMPARED_FRAMES, &stacks[1]));
	assert_int_equal(stacks[0].frames.count, stacks[1].frames.count);
	for (size_t i = 0; i < stacks[0].frames.count; i++) {
		assert_int_equal(stacks[0].frames.items[i].kind, stacks[1].frames.items[i].kind);
		assert_int_equal(stacks[0].frames.items[i].address,
				 stacks[1].frames.items[i].address);
	}
	vector_deinit(&stacks[0].frames);
	vector_deinit(&stacks[1].frames);
}

/* HISTORY must be what appending IDS themselves gives. */
static void compare_with_ids(struct model *model, struct history *history, const u32_vector *ids)
{
	struct history *plain;

	assert_ok(history_create(model->trace->store, &plain));
	assert_ok(history_append(plain, ids->items, ids->count));

	struct history_stats stats = history_stats(history);
	assert_int_equal(stats.end, history_stats(plain).end);
	assert_int_equal(stats.end_segment, history_stats(plain).end_segment);
	assert_int_equal(stats.lowest_level, history_stats(plain).lowest_level);
	assert_int_equal(stats.gaps, history_stats(plain).gaps);
	for (uint64_t number = 1; number < stats.end_segment; number++) {
		struct segment found;
		struct segment expected;

		assert_ok(history_segment(history, number, &found));
		assert_ok(history_segment(plain, number, &expected));
		assert_int_equal(found.first, expected.first);
		assert_int_equal(found.level, expected.level);
		assert_int_equal(found.function, expected.function);
		assert_int_equal(found.entry, expected.entry);
		if (number % 1000 == 0)
			compare_stacks(history, plain, found.first);
	}
	history_destroy(plain);
}

static void run_a_few_paths_again_and_again(struct model *model, uint64_t seed)
{
	while (model->ids.count < LONG_ENOUGH) {
		uint64_t path = model_random(model, 40);
		size_t length = 1 + model_random(model, 400);
		uint64_t random = model->random;

		model->random = seed * 1000 + path;
		model_branch(model, 3);
		model_call(model, MODEL_A);
		model_run_randomly(model, length, path < 4 * seed ? MODEL_ALL_FEATURES : 0);
		while (model->next.level > 0)
			model_return(model);
		model->random = random;
	}
}

static void test_words_against_the_model(void **state)
{
	for (uint64_t seed = 0; seed < 2; seed++) {
		struct model *model = model_create(seed);

		run_a_few_paths_again_and_again(model, seed);
		feed_all(model, model->history, &model->ids, seed ? 40 : 4000);
		assert_non_null(model->history->lease);
		model->fed = model->ids.count;
		model_feed(model);
		model_check(model, model->history);
		assert_true(history_stats(model->history).stored_bytes < model->ids.count * 2);
		model_destroy(model);
	}
}

/* The same words then come with all sorts of stacks, which seldom fit them. */
static void splice_pieces(struct model *model, u32_vector *ret)
{
	for (int part = 0; part < 6; part++) {
		model_run_randomly(model, 40, part ? 0 : MODEL_ALL_FEATURES);
		model_call(model, MODEL_A);
		for (int i = 0; i < part * MAX_TAIL_CALLS / 3; i++)
			model_tail_call(model, MODEL_B);
		model_return(model);
	}
	while (ret->count < LONG_ENOUGH) {
		size_t first = model_random(model, model->ids.count);
		size_t most = MIN(model->ids.count - first, (size_t)200);
		size_t count = 1 + model_random(model, most);

		for (int turns = model_random(model, 20) ? 1 : 30; turns--;)
			assert_ok(vector_append(ret, model->ids.items + first, count));
	}
}

static void test_a_repeat_is_checked_against_the_stack(void **state)
{
	for (uint64_t seed = 0; seed < 4; seed++) {
		struct model *model = model_create(seed);
		AUTO_VECTOR u32_vector ids = { 0 };

		splice_pieces(model, &ids);
		feed_all(model, model->history, &ids, 2000);
		compare_with_ids(model, model->history, &ids);
		model_destroy(model);
	}
}

static void add_run(struct model *model, function_id function, uint32_t index, enum insn_kind last)
{
	assert_ok(vector_push(&model->ids, model_run_id(model, function, index, last)));
}

/* Only a visit that begins with a jump looks like a tail call, which the way back then undoes. */
static void visit_moved_part(struct model *model)
{
	add_run(model, MODEL_A, 1, model_random(model, 8) ? INSN_CONDITIONAL : INSN_JUMP);
	for (uint32_t i = 1; i < MODEL_RUNS_PER_FUNCTION; i++)
		add_run(model, MODEL_UNNAMED, i, INSN_CONDITIONAL);
	add_run(model, MODEL_UNNAMED, 1, INSN_JUMP);
	add_run(model, MODEL_A, 2, INSN_CONDITIONAL);
}

static void run_with_moved_part(struct model *model)
{
	uint32_t sites[12];

	for (size_t depth = 0; model->ids.count < LONG_ENOUGH;) {
		uint64_t choice = model_random(model, 3);

		if (choice == 0 && depth < ARRAY_SIZE(sites)) {
			sites[depth] = 4 + 2 * model_random(model, 2);
			add_run(model, MODEL_A, sites[depth++], INSN_CALL);
			if (!model_random(model, 8))
				add_run(model, MODEL_B, 0, INSN_JUMP);
			add_run(model, MODEL_A, 0, INSN_CONDITIONAL);
		} else if (choice == 1 && depth) {
			add_run(model, MODEL_A, 3, INSN_RETURN);
			/* A few go astray. */
			depth--;
			sites[depth] += model_random(model, 100) ? 0 : 4;
			add_run(model, MODEL_A, sites[depth] + 1, INSN_CONDITIONAL);
		} else {
			visit_moved_part(model);
		}
	}
}

static void test_the_way_back_from_a_moved_part_depends_on_the_stack(void **state)
{
	for (uint64_t seed = 0; seed < 3; seed++) {
		struct model *model = model_create(seed);
		CLEANUP(feeder_deinit) struct feeder feeder = { model, .has_single_runs = !seed };

		/* Each seed gives the runs other ids, and so other paths. */
		for (uint32_t i = 0; i < seed; i++)
			add_run(model, MODEL_A, 0, i ? INSN_PLAIN : INSN_JUMP);
		run_with_moved_part(model);
		for (size_t done = 0; done < model->ids.count;)
			feed(&feeder, model->history, &model->ids, &done, 300);
		compare_with_ids(model, model->history, &model->ids);
		model_destroy(model);
	}
}

static void test_deep_recursion(void **state)
{
	struct model *model = model_create(1);

	for (int i = 0; i < LONG_ENOUGH / 2; i++)
		model_call(model, MODEL_A);
	while (model->next.level > 0)
		model_return(model);
	feed_all(model, model->history, &model->ids, 4000);
	compare_with_ids(model, model->history, &model->ids);
	model_destroy(model);
}

/* A chunk then has as many words as ids, and ends in the midst of a long repeat. */
static void test_paths_of_one_run(void **state)
{
	const size_t period = 512;
	const size_t chunk_size = CHUNK_IDS - MAX_PATH_INSNS;

	for (size_t before_end = 4; before_end < 40; before_end += 16) {
		struct model *model = model_create(1);
		CLEANUP(feeder_deinit) struct feeder feeder = { model, .has_single_runs = true };

		while (model->ids.count < 3 * CHUNK_IDS) {
			if ((model->ids.count + before_end) % period == 2 * chunk_size % period) {
				model->random = 1;
				model_call(model, MODEL_A);
				model_return(model);
			}
			model_branch(model, 1 + model_random(model, MODEL_RUNS_PER_FUNCTION / 2));
		}
		for (size_t done = 0; done < model->ids.count;)
			feed(&feeder, model->history, &model->ids, &done, 16 * CHUNK_IDS);
		compare_with_ids(model, model->history, &model->ids);
		model_destroy(model);
	}
}

/* There are more threads than matchers, and meanwhile the words change their meaning. */
static void test_matchers_change_hands(void **state)
{
	struct model *model = model_create(1);
	CLEANUP(feeder_deinit) struct feeder feeder = { model };
	struct history *histories[MATCHERS + 1];
	size_t done[ARRAY_SIZE(histories)] = { 0 };

	run_a_few_paths_again_and_again(model, 1);
	for (size_t i = 0; i < ARRAY_SIZE(histories); i++)
		assert_ok(history_create(model->trace->store, &histories[i]));
	for (size_t ended = 0; ended < ARRAY_SIZE(histories);) {
		size_t i = model_random(model, ARRAY_SIZE(histories));
		struct entry entry;

		if (done[i] == model->ids.count)
			continue;
		feed(&feeder, histories[i], &model->ids, &done[i], 3000);
		ended += done[i] == model->ids.count;
		if (!model_random(model, 60))
			feeder_deinit(&feeder);
		if (!model_random(model, 40))
			assert_ok(cursor_read(
				(struct cursor){ histories[i], history_end(histories[i]) - 1 },
				&entry));
	}
	for (size_t i = 0; i < ARRAY_SIZE(histories); i++) {
		compare_with_ids(model, histories[i], &model->ids);
		history_destroy(histories[i]);
	}
	model_destroy(model);
}

static void test_it_stops_at_an_unknown_word(void **state)
{
	static const uint32_t unknown[] = { 0, 2, RUN_ID_LIMIT - 1, RUN_ID_LIMIT, UINT32_MAX };
	struct model *model = model_create(1);
	CLEANUP(path_table_deinit) struct path_table paths = { 0 };
	run_id id = model_run_id(model, MODEL_MAIN, 0, INSN_CONDITIONAL);
	uint32_t words[100];
	size_t taken;

	assert_ok(path_table_add(&paths, model->trace->runs, 1, &id, 1));
	for (size_t turn = 0; turn < 2 * CHUNK_IDS / 50; turn++) {
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			words[i] = i == turn % 100 ? unknown[turn / 100 % ARRAY_SIZE(unknown)] : 1;
		assert_ok(history_append_words(model->history, &paths, words, 100, &taken));
		assert_int_equal(taken, turn % 100);
	}
	assert_non_null(model->history->lease);
	model_destroy(model);
}

/* The matcher has words of its own for the end of a piece, and for what the resolver has had. */
static void test_no_unknown_word_goes_on_with_a_repeat(void **state)
{
	struct model *model = model_create(1);
	CLEANUP(path_table_deinit) struct path_table paths = { 0 };
	run_id id = model_run_id(model, MODEL_MAIN, 0, INSN_CONDITIONAL);
	uint32_t note = model_mark_id(model, MARK_NOTE, 0, 0) + RUN_ID_LIMIT;
	uint32_t words[100];
	size_t taken;

	assert_ok(path_table_add(&paths, model->trace->runs, 1, &id, 1));
	for (size_t turn = 0; turn < 2 * CHUNK_IDS / 90; turn++) {
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			words[i] = i % 30 ? 1 : note;
		words[90] = UINT32_MAX - turn % 3;
		assert_ok(history_append_words(model->history, &paths, words, 100, &taken));
		assert_int_equal(taken, 90);
	}
	assert_non_null(model->history->lease);
	model_destroy(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_words_against_the_model),
		cmocka_unit_test(test_a_repeat_is_checked_against_the_stack),
		cmocka_unit_test(test_the_way_back_from_a_moved_part_depends_on_the_stack),
		cmocka_unit_test(test_deep_recursion),
		cmocka_unit_test(test_paths_of_one_run),
		cmocka_unit_test(test_matchers_change_hands),
		cmocka_unit_test(test_it_stops_at_an_unknown_word),
		cmocka_unit_test(test_no_unknown_word_goes_on_with_a_repeat),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

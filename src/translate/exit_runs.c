#include "src/translate/exit_runs.h"

enum {
	FIRST_STEPPED_WORD = 1 << 30, /* Far above every exit's id. */
	MAX_STEPPED_RUNS = 4096,
	FIRST_MARK_WORD = FIRST_STEPPED_WORD + MAX_STEPPED_RUNS,
	MAX_MARKS = 4096,
};

_Static_assert((int)MAX_BLOCK_INSNS <= (int)MAX_PATH_INSNS, "each exit is a path");

void exit_runs_deinit(struct exit_runs *known)
{
	path_table_deinit(&known->paths);
	vector_deinit(&known->scratch_ids);
	vector_deinit(&known->other_words);
	vector_deinit(&known->results);
	vector_deinit(&known->stepped);
	vector_deinit(&known->stepped_bytes);
	vector_deinit(&known->marks);
	hash_map_deinit(&known->words);
}

static struct run stepped_run(const struct exit_runs *known, size_t index)
{
	const struct stepped_run *stepped = &known->stepped.items[index];
	struct run run = stepped->run;

	run.code = known->stepped_bytes.items + stepped->code_at;
	run.sizes = known->stepped_bytes.items + stepped->sizes_at;
	return run;
}

static bool stands_for_run(const struct exit_runs *known, uint32_t word, const struct run *run)
{
	if (word - FIRST_STEPPED_WORD >= known->stepped.count)
		return false;

	struct run old = stepped_run(known, word - FIRST_STEPPED_WORD);
	return runs_are_equal(&old, run);
}

struct bkt_error *exit_runs_add_stepped(struct exit_runs *known, const struct run *run,
					uint32_t *ret)
{
	byte_vector *bytes = &known->stepped_bytes;
	size_t code_size = run_code_size(run);
	uint64_t key = hash_bytes(run->code, code_size, run->address);
	uint32_t word = hash_map_get(&known->words, key);

	*ret = stands_for_run(known, word, run) ? word : 0;
	if (*ret || known->stepped.count == MAX_STEPPED_RUNS)
		return NULL;

	struct stepped_run stepped = { *run, bytes->count, bytes->count + code_size };
	TRY(vector_append(bytes, run->code, code_size));
	TRY(vector_append(bytes, run->sizes, run->count));
	TRY(vector_push(&known->stepped, stepped));
	*ret = FIRST_STEPPED_WORD + known->stepped.count - 1;
	return hash_map_put(&known->words, key, *ret);
}

static bool stands_for_mark(const struct exit_runs *known, uint32_t word, const struct mark *mark)
{
	if (word - FIRST_MARK_WORD >= known->marks.count)
		return false;

	const struct mark *old = &known->marks.items[word - FIRST_MARK_WORD];
	return old->kind == mark->kind && old->value == mark->value &&
	       old->address == mark->address && old->mapping == mark->mapping;
}

struct bkt_error *exit_runs_add_mark(struct exit_runs *known, const struct mark *mark,
				     uint32_t *ret)
{
	*ret = 0;
	if (!mark->address || mark->text)
		return NULL;

	uint64_t key = hash_bytes(&mark->value, sizeof(mark->value), mark->address);
	uint32_t word = hash_map_get(&known->words, key);
	*ret = stands_for_mark(known, word, mark) ? word : 0;
	if (*ret || known->marks.count == MAX_MARKS)
		return NULL;
	TRY(vector_push(&known->marks, *mark));
	*ret = FIRST_MARK_WORD + known->marks.count - 1;
	return hash_map_put(&known->words, key, *ret);
}

struct run block_insn_run(const struct block *block, size_t index, const uint8_t *code)
{
	return (struct run){
		.address = block_insn_address(block, index),
		.code = code,
		.sizes = &block->insns[index].size,
		.count = 1,
		.mapping = block->mapping,
		.isa = ISA_X86_64,
		.last = block->insns[index].kind,
	};
}

/* A run ends at each branch that the block has followed. */
static struct bkt_error *add_runs(struct run_table *runs, const struct block *block, size_t count,
				  u32_vector *ids)
{
	uint8_t sizes[MAX_BLOCK_INSNS];
	const uint8_t *code = block->code;
	struct run run = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (!run.count) {
			run = block_insn_run(block, i, code);
			run.sizes = sizes;
			run.count = 0;
		}
		sizes[run.count++] = block->insns[i].size;
		code += block->insns[i].size;
		run.last = block->insns[i].kind;
		bool goes_straight_on = (run.last == INSN_PLAIN || run.last == INSN_CONDITIONAL) &&
					block_insn_address(block, i + 1) ==
						block_insn_address(block, i) + block->insns[i].size;
		if (i + 1 == count || !goes_straight_on) {
			TRY(run_table_add_run(runs, &run, ids));
			run.count = 0;
		}
	}
	return NULL;
}

/* Blocks are freed only by the main thread, so the copy stays good without the lock. */
static bool copy_exit(struct translator *translator, exit_id id, struct exit *ret)
{
	LOCK_TRANSLATOR(translator);
	const struct exit *exit = cache_exit(&translator->cache, id);

	if (exit)
		*ret = *exit;
	return exit;
}

/* The low half comes first. */
static void add_to_result(struct exit_runs *known, uint32_t word)
{
	const unsigned word_bits = 32;

	known->words_owed--;
	if (known->results.count)
		*vector_last(&known->results) |= (uint64_t)word
						 << (known->words_owed ? 0 : word_bits);
}

/* Moves the results among WORDS to theirs, and leaves the rest in OTHER_WORDS. */
static struct bkt_error *separate_results(struct exit_runs *known, const uint32_t *words,
					  size_t count)
{
	TRY(vector_reserve(&known->other_words, count));
	TRY(vector_reserve(&known->results, known->results.count + count / RESULT_WORDS + 1));

	uint32_t *other = known->other_words.items;
	uint64_t *result = known->results.items + known->results.count;
	size_t done = 0;

	for (; done < count && known->words_owed; done++)
		add_to_result(known, words[done]);
	while (done < count) {
		if (words[done] != RESULT_TAG) {
			*other++ = words[done++];
			continue;
		}
		if (count - done < RESULT_WORDS) {
			*result++ = count - done > 1 ? words[done + 1] : 0;
			known->words_owed = RESULT_WORDS - (count - done);
			break;
		}
		memcpy(result++, words + done + 1, sizeof(*result));
		done += RESULT_WORDS;
	}
	known->other_words.count = other - known->other_words.items;
	known->results.count = result - known->results.items;
	return NULL;
}

/* It stops at the first result, and says how many words came before that. */
static struct bkt_error *append_exits(struct exit_runs *known, struct translator *translator,
				      struct run_table *runs, struct history *history,
				      const uint32_t *words, size_t count, size_t *ret)
{
	u32_vector *ids = &known->scratch_ids;
	size_t damage_end = SIZE_MAX;
	size_t done = 0;

	while (done < count) {
		size_t taken;
		struct exit exit;

		TRY(history_append_words(history, &known->paths, words + done, count - done,
					 &taken));
		done += taken;
		if (done == count ||
		    (words[done] == RESULT_TAG && translator->cache.records_values))
			break;

		uint32_t word = words[done];
		ids->count = 0;
		if (word - FIRST_STEPPED_WORD < known->stepped.count) {
			struct run run = stepped_run(known, word - FIRST_STEPPED_WORD);

			TRY(run_table_add_run(runs, &run, ids));
			TRY(history_append(history, ids->items, ids->count));
			done++;
		} else if (word - FIRST_MARK_WORD < known->marks.count) {
			run_id id;

			TRY(run_table_add_mark(runs, &known->marks.items[word - FIRST_MARK_WORD],
					       &id));
			TRY(history_append(history, &id, 1));
			done++;
		} else if (copy_exit(translator, word, &exit)) {
			TRY(add_runs(runs, exit.block, exit.insn_count, ids));
			if (ids->count)
				TRY(path_table_add(&known->paths, runs, word, ids->items,
						   ids->count));
			done += !ids->count;
		} else {
			if (done != damage_end)
				TRY(history_append_gap(
					history, GAP_BAD_TRACE,
					"the program has overwritten its trace buffer"));
			damage_end = ++done;
		}
	}
	*ret = done;
	return NULL;
}

struct bkt_error *exit_runs_append(struct exit_runs *known, struct translator *translator,
				   struct run_table *runs, struct history *history,
				   const uint32_t *words, size_t count)
{
	size_t plain = 0;

	if (!known->words_owed)
		TRY(append_exits(known, translator, runs, history, words, count, &plain));
	if (plain == count)
		return NULL;
	TRY(separate_results(known, words + plain, count - plain));
	return append_exits(known, translator, runs, history, known->other_words.items,
			    known->other_words.count, &plain);
}

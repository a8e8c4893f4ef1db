#include "src/translate/exit_runs.h"

enum {
	WORDS_AHEAD = 256,
	COPY_WIDTH = 8,
	MOST_QUICK_RUNS = 2 * COPY_WIDTH,
	FIRST_STEPPED_WORD = 1 << 30, /* Far above every exit's id. */
	MAX_STEPPED_RUNS = 4096,
};

void exit_runs_deinit(struct exit_runs *known)
{
	vector_deinit(&known->entries);
	vector_deinit(&known->ids);
	vector_deinit(&known->results);
	vector_deinit(&known->stepped);
	vector_deinit(&known->stepped_bytes);
}

struct bkt_error *exit_runs_add_stepped(struct exit_runs *known, const struct run *run,
					uint32_t *ret)
{
	byte_vector *bytes = &known->stepped_bytes;
	size_t code_size = run_code_size(run);

	*ret = 0;
	if (known->stepped.count == MAX_STEPPED_RUNS)
		return NULL;

	struct stepped_run stepped = { *run, bytes->count, bytes->count + code_size };
	TRY(vector_append(bytes, run->code, code_size));
	TRY(vector_append(bytes, run->sizes, run->count));
	TRY(vector_push(&known->stepped, stepped));
	*ret = FIRST_STEPPED_WORD + known->stepped.count - 1;
	return NULL;
}

static struct run stepped_run(const struct exit_runs *known, size_t index)
{
	const struct stepped_run *stepped = &known->stepped.items[index];
	struct run run = stepped->run;

	run.code = known->stepped_bytes.items + stepped->code_at;
	run.sizes = known->stepped_bytes.items + stepped->sizes_at;
	return run;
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

static struct bkt_error *learn(struct exit_runs *known, struct run_table *runs, exit_id id,
			       const struct exit *exit)
{
	size_t first = known->ids.count;

	if (id >= known->entries.count) {
		TRY(vector_reserve(&known->entries, (size_t)id + 1));
		memset(known->entries.items + known->entries.count, 0,
		       (id + 1 - known->entries.count) * sizeof(struct exit_entry));
		known->entries.count = (size_t)id + 1;
	}
	TRY(add_runs(runs, exit->block, exit->insn_count, &known->ids));
	TRY(vector_reserve(&known->ids, known->ids.count + COPY_WIDTH));
	known->entries.items[id] = (struct exit_entry){ first, known->ids.count - first };
	return NULL;
}

static struct bkt_error *add_damage(struct run_table *runs, u32_vector *ids)
{
	struct mark gap = { MARK_GAP, GAP_BAD_TRACE,
			    .text = "the program has overwritten its trace buffer" };
	run_id id;

	TRY(run_table_add_mark(runs, &gap, &id));
	return ids->count && *vector_last(ids) == id ? NULL : vector_push(ids, id);
}

/* The low half comes first. */
static struct bkt_error *add_to_result(struct exit_runs *known, uint32_t word)
{
	const unsigned word_bits = 32;

	if (!known->words_owed) {
		known->words_owed = RESULT_WORDS - 1;
		return vector_push(&known->results, 0);
	}
	known->words_owed--;
	if (known->results.count)
		*vector_last(&known->results) |= (uint64_t)word
						 << (known->words_owed ? 0 : word_bits);
	return NULL;
}

static struct bkt_error *decode_slowly(struct exit_runs *known, struct translator *translator,
				       struct run_table *runs, uint32_t word, u32_vector *ids)
{
	struct exit exit;

	if (known->words_owed || (word == RESULT_TAG && translator->cache.records_values))
		return add_to_result(known, word);
	if (word > RUN_ID_LIMIT && word - RUN_ID_LIMIT < run_table_end(runs))
		return vector_push(ids, word - RUN_ID_LIMIT);
	if (word - FIRST_STEPPED_WORD < known->stepped.count) {
		struct run run = stepped_run(known, word - FIRST_STEPPED_WORD);

		return run_table_add_run(runs, &run, ids);
	}
	if (word >= known->entries.count || !known->entries.items[word].count) {
		if (!copy_exit(translator, word, &exit))
			return add_damage(runs, ids);
		TRY(learn(known, runs, word, &exit));
	}

	const struct exit_entry *entry = &known->entries.items[word];
	return vector_append(ids, known->ids.items + entry->first, entry->count);
}

/* Stops at the first word that needs more. It copies too much, which is faster than counting. */
static size_t decode_quickly(struct exit_runs *known, const uint32_t *words, size_t count,
			     u32_vector *ids)
{
	const struct exit_entry *entries = known->entries.items;
	const run_id *known_ids = known->ids.items;
	size_t entry_count = known->entries.count;
	run_id *out = ids->items + ids->count;
	uint64_t *results = known->results.items;
	size_t result_count = known->results.count;
	size_t result_room = known->results.capacity;
	size_t done = 0;

	while (done < count) {
		/* The ring lies in another processor's cache. */
		__builtin_prefetch(words + done + WORDS_AHEAD);
		if (words[done] >= entry_count) {
			if (words[done] != RESULT_TAG || count - done < RESULT_WORDS ||
			    result_count == result_room)
				break;
			memcpy(&results[result_count++], words + done + 1, sizeof(*results));
			done += RESULT_WORDS;
			continue;
		}

		struct exit_entry entry = entries[words[done]];
		if (entry.count - 1 >= MOST_QUICK_RUNS)
			break;
		memcpy(out, known_ids + entry.first, COPY_WIDTH * sizeof(*out));
		if (entry.count > COPY_WIDTH)
			memcpy(out + COPY_WIDTH, known_ids + entry.first + COPY_WIDTH,
			       COPY_WIDTH * sizeof(*out));
		out += entry.count;
		done++;
	}
	ids->count = out - ids->items;
	known->results.count = result_count;
	return done;
}

struct bkt_error *exit_runs_decode(struct exit_runs *known, struct translator *translator,
				   struct run_table *runs, const uint32_t *words, size_t count,
				   u32_vector *ids)
{
	for (size_t done = 0; done < count;) {
		TRY(vector_reserve(ids, ids->count + (count - done) * MOST_QUICK_RUNS));
		if (!known->words_owed)
			done += decode_quickly(known, words + done, count - done, ids);
		if (done < count)
			TRY(decode_slowly(known, translator, runs, words[done++], ids));
	}
	return NULL;
}

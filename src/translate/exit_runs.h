/* Turns the exits in a ring into run ids. Only the main thread does, and only when it must. */
#ifndef BACKTRAIL_TRANSLATE_EXIT_RUNS_H
#define BACKTRAIL_TRANSLATE_EXIT_RUNS_H

#include "replay/history/calls/path.h"
#include "replay/history/history.h"
#include "src/translate/translator.h"

/* Instructions that ran outside the cache. Their sizes follow their code. */
struct stepped_run {
	struct run run;
	size_t code_at;
	size_t sizes_at;
};

/* All zeros is empty. */
struct exit_runs {
	struct path_table paths; /* By exit id, for those that have been needed. */
	u32_vector scratch_ids;

	VECTOR(struct stepped_run) stepped;
	byte_vector stepped_bytes;
	VECTOR(struct mark) marks;
	/* The word of each run and mark, by a hash. A thread stops at the same few places. */
	struct hash_map words;

	u64_vector results; /* The logged ones that were among the words, for the caller to take. */
	u32_vector other_words;
	unsigned words_owed; /* Of the last result, which the end of a batch has cut. */
};

void exit_runs_deinit(struct exit_runs *known);

/* Gives a word that stands for RUN, without looking its function up; or 0 if there are many. */
MUST_CHECK struct bkt_error *exit_runs_add_stepped(struct exit_runs *known, const struct run *run,
						   uint32_t *ret);

/* Likewise for MARK, if it has a function to look up. */
MUST_CHECK struct bkt_error *exit_runs_add_mark(struct exit_runs *known, const struct mark *mark,
						uint32_t *ret);

/* A word with RUN_ID_LIMIT added is a run id already. Takes the lock as needed. */
MUST_CHECK struct bkt_error *exit_runs_append(struct exit_runs *known,
					      struct translator *translator, struct run_table *runs,
					      struct history *history, const uint32_t *words,
					      size_t count);

/* Instruction INDEX of BLOCK, whose bytes are at CODE. */
struct run block_insn_run(const struct block *block, size_t index, const uint8_t *code);

#endif

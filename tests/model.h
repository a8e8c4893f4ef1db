/*
 * A model of a program, which knows its own call stack. It gives run ids to record, and for each
 * the expected answers, with which a history is compared.
 */
#ifndef BACKTRAIL_TESTS_MODEL_H
#define BACKTRAIL_TESTS_MODEL_H

#include "replay/history/query/cursor.h"
#include "replay/trace.h"

/* Function ids. Each function is a row of runs, and a call returns to the next run. */
enum model_function {
	MODEL_MAIN = 1,
	MODEL_A,
	MODEL_B,
	MODEL_C,
	MODEL_D,
	MODEL_HANDLER,
	MODEL_RESTORER,
	MODEL_SETJMP,
	MODEL_LONGJMP,
	MODEL_THROW,
	MODEL_SWAPCONTEXT,
	MODEL_UNNAMED,
	MODEL_FUNCTION_END,
};

enum {
	MODEL_RUNS_PER_FUNCTION = 16,
	MODEL_RUN_SPACING = 16,
	MODEL_MAPPING = 1,
};

/* What model_run_randomly() may do besides branches, calls, tail calls and returns. */
enum model_feature {
	MODEL_SIGNALS = 1 << 0,
	MODEL_LONGJMPS = 1 << 1,
	MODEL_GAPS = 1 << 2,
	MODEL_NOTES = 1 << 3,
	MODEL_ALL_FEATURES = (1 << 4) - 1,
};

/* A caller. Stacks share their callers, so each truth can keep a whole one. */
struct model_caller {
	uint32_t below; /* 0 is the bottom. */
	enum frame_kind kind;
	bool is_gap;
	bool called_setjmp;
	function_id function;
	uint32_t run_index; /* Where it goes on. */
};

/* Of a run or a gap. */
struct model_truth {
	uint64_t number;
	uint64_t segment;
	uint64_t address;
	int32_t level;
	uint32_t count;
	uint32_t caller;
	uint32_t events_before;
	function_id function; /* 0 for a gap. */
	bool is_called;       /* It begins an invocation. */
};

struct model {
	struct trace *trace;
	struct history *history; /* Of thread 1. */
	uint64_t random;
	unsigned notices;
	char last_notice[256];
	struct observer observer;

	u32_vector ids;
	size_t fed;
	VECTOR(struct model_truth) truth;
	VECTOR(struct model_caller) callers;
	struct model_truth next;
	uint32_t run_index;
	bool called_setjmp;
	bool starts_segment;
	run_id known_ids[MODEL_FUNCTION_END][MODEL_RUNS_PER_FUNCTION][INSN_FAR + 1];
};

/* It is about to run the start of main. */
struct model *model_create(uint64_t seed);
void model_destroy(struct model *model);

uint64_t model_random(struct model *model, uint64_t limit);
uint64_t model_address(function_id function, uint32_t run_index);
run_id model_run_id(struct model *model, function_id function, uint32_t run_index,
		    enum insn_kind last);
run_id model_mark_id(struct model *model, enum mark_kind kind, int value, uint64_t address);

/* Each executes the current run, which ends as the name says. */
void model_branch(struct model *model, uint32_t run_index);
void model_call(struct model *model, function_id function);
void model_tail_call(struct model *model, function_id function);
void model_return(struct model *model);

/* Runs at random until there are ID_COUNT more ids. */
void model_run_randomly(struct model *model, size_t id_count, unsigned features);

/* Appends the ids that are new in pieces of random size, and says what runs next. */
void model_feed(struct model *model);

/* NUMBER may be the end position. */
const struct model_truth *model_truth_at(const struct model *model, uint64_t number);

/* Compares the instruction, the level and the backtrace at NUMBER with the model's. */
void model_check_position(struct model *model, struct history *history, uint64_t number);

/* Compares all of HISTORY with the model, through every way of reading it. */
void model_check(struct model *model, struct history *history);

#endif

/*
 * A made-up program that knows its own call stack. It gives run ids to record, and for each the
 * plain truth to hold a history against.
 */
#ifndef BACKTRAIL_TESTS_MODEL_H
#define BACKTRAIL_TESTS_MODEL_H

#include "replay/history/query/cursor.h"
#include "replay/trace.h"

/* Function ids. Each function is a row of blocks, and a call returns to the next block. */
enum toy_function {
	TOY_MAIN = 1,
	TOY_A,
	TOY_B,
	TOY_C,
	TOY_D,
	TOY_HANDLER,
	TOY_RESTORER,
	TOY_SETJMP,
	TOY_LONGJMP,
	TOY_THROW,
	TOY_SWAPCONTEXT,
	TOY_UNNAMED,
	TOY_FUNCTION_END,
};

enum {
	TOY_BLOCKS = 16,
	TOY_BLOCK_SIZE = 16,
	TOY_MAPPING = 1,
};

/* What toy_wander() may do besides branches, calls, tail calls and returns. */
enum toy_habit {
	TOY_SIGNALS = 1 << 0,
	TOY_LONGJMPS = 1 << 1,
	TOY_GAPS = 1 << 2,
	TOY_NOTES = 1 << 3,
	TOY_ALL_HABITS = (1 << 4) - 1,
};

/* A caller. Stacks share their callers, so each truth can keep a whole one. */
struct toy_caller {
	uint32_t below; /* 0 is the bottom. */
	enum frame_kind kind;
	bool is_gap;
	bool called_setjmp;
	function_id function;
	uint32_t block; /* Where it goes on. */
};

/* Of a run or a gap. */
struct toy_truth {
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

struct toy {
	struct trace *trace;
	struct history *history; /* Of thread 1. */
	uint64_t random;
	unsigned notices;
	char last_notice[256];
	struct observer observer;

	u32_vector ids;
	size_t fed;
	VECTOR(struct toy_truth) truth;
	VECTOR(struct toy_caller) callers;
	struct toy_truth next;
	uint32_t block;
	bool called_setjmp;
	bool starts_segment;
	run_id known_ids[TOY_FUNCTION_END][TOY_BLOCKS][INSN_FAR + 1];
};

/* It is about to run the start of main. */
struct toy *toy_create(uint64_t seed);
void toy_destroy(struct toy *toy);

uint64_t toy_random(struct toy *toy, uint64_t limit);
uint64_t toy_address(function_id function, uint32_t block);
run_id toy_run_id(struct toy *toy, function_id function, uint32_t block, enum insn_kind last);
run_id toy_mark_id(struct toy *toy, enum mark_kind kind, int value, uint64_t address);

/* Each runs the present block, which ends as the name says. */
void toy_branch(struct toy *toy, uint32_t block);
void toy_call(struct toy *toy, function_id function);
void toy_tail_call(struct toy *toy, function_id function);
void toy_return(struct toy *toy);

/* Runs at random until there are ID_COUNT more ids. */
void toy_wander(struct toy *toy, size_t id_count, unsigned habits);

/* Appends the ids that are new in pieces of random size, and says what runs next. */
void toy_feed(struct toy *toy);

/* NUMBER may be the end position. */
const struct toy_truth *toy_truth_at(const struct toy *toy, uint64_t number);

/* Holds the instruction, the level and the backtrace at NUMBER against the truth. */
void toy_check_position(struct toy *toy, struct history *history, uint64_t number);

/* Holds all that HISTORY has against the truth, through every way of reading it. */
void toy_check(struct toy *toy, struct history *history);

#endif

/* A made-up full recording, with a plain copy of all that went into it to check the values by. */
#ifndef BACKTRAIL_TESTS_VALUES_MODEL_H
#define BACKTRAIL_TESTS_VALUES_MODEL_H

#include "replay/trace.h"
#include "replay/values/values.h"

enum {
	MODEL_PAGES = 40,
	MODEL_MAX_THREADS = 64,
};

struct model_event {
	struct log_position position;
	struct replay_event event;
};

struct model_thread {
	uint64_t start; /* Times. END is UINT64_MAX while it lives. */
	uint64_t end;
	uint64_t number; /* Of its next instruction. */
};

struct model_checkpoint {
	struct log_position position;
	page_id pages[MODEL_PAGES];
};

struct values_model {
	struct trace *trace;
	struct observer observer;
	char notice[512]; /* The last one. */
	uint64_t random;
	run_id instruction;
	VECTOR(struct model_event) events;
	u64_vector results;
	u32_vector runners; /* The thread at each time. */
	VECTOR(struct model_checkpoint) checkpoints;
	struct model_thread threads[MODEL_MAX_THREADS + 1]; /* By id. */
	uint32_t last_thread;
	uint32_t running;
};

/* It has one thread, and a base checkpoint. */
struct values_model *values_model_create(uint64_t seed);
void values_model_destroy(struct values_model *model);

/* Adds about COUNT events of all kinds, and results. Threads switch after one in SWITCH_SHARE. */
void values_model_run(struct values_model *model, size_t count, unsigned switch_share);

/* At POSITION, with some new pages. */
void values_model_checkpoint(struct values_model *model, struct log_position position);

/* Ends all threads but the running one, with no event for them. */
void values_model_exec(struct values_model *model);

/*
 * VALUES agree with the model as far as they reach. Returns how many questions were answered with
 * an error about damage; no other error is allowed.
 */
size_t values_model_check(struct values_model *model, struct values *values);

#endif

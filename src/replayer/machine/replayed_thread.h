/* One of the program's threads, as a replay has it. */
#ifndef BACKTRAIL_REPLAYER_MACHINE_REPLAYED_THREAD_H
#define BACKTRAIL_REPLAYER_MACHINE_REPLAYED_THREAD_H

#include "replay/values/values.h"
#include "src/replayer/machine/xstate.h"

/* In struct registers. */
enum {
	REGISTER_RCX = 2,
	REGISTER_PC = 16,
	REGISTER_FLAGS = 17,
	REGISTER_FS_BASE = 24,
};

struct replayed_thread {
	uint32_t id;
	uint32_t context; /* Where the replay process has newer registers than these, or 0. */
	uint64_t number;  /* Of its next instruction. */
	struct registers general;
	struct xstate_format format;
	struct vector_registers vectors;
	uint8_t siginfo[RECORDED_SIGINFO_SIZE];
};

/* By rising id. */
typedef VECTOR(struct replayed_thread) replayed_thread_vector;

/* NULL if there is none. */
struct replayed_thread *find_replayed_thread(const replayed_thread_vector *threads, uint32_t id);

/* It has no registers yet. */
MUST_CHECK struct bkt_error *add_replayed_thread(replayed_thread_vector *threads, uint32_t id,
						 uint64_t number, struct replayed_thread **ret);

MUST_CHECK struct bkt_error *threads_of_checkpoint(const struct checkpoint *checkpoint,
						   replayed_thread_vector *ret);

MUST_CHECK struct bkt_error *replayed_thread_set(struct replayed_thread *thread,
						 const struct full_registers *registers);

/* CONTEXT is in the shared memory. */
MUST_CHECK struct bkt_error *replayed_thread_to_context(const struct replayed_thread *thread,
							uint8_t *context);
void replayed_thread_from_context(struct replayed_thread *thread, const uint8_t *context);

/* BKT_ERROR_BAD_DATA names the first difference. */
MUST_CHECK struct bkt_error *replayed_thread_compare(const struct replayed_thread *replayed,
						     const struct replayed_thread *recorded);

#endif

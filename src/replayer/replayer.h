/*
 * Gives the state of a full recording at any time, by running it again in a confined process. Times
 * are those of values.h. Nothing is shown of an interval that has not been verified. Long work
 * reports to the trace's observer, which may interrupt it; the replayer stays usable.
 */
#ifndef BACKTRAIL_REPLAYER_REPLAYER_H
#define BACKTRAIL_REPLAYER_REPLAYER_H

#include "replay/history/query/cursor.h"
#include "replay/trace.h"
#include "replay/values/values.h"
#include "src/process/watchpoint.h"
#include "src/replayer/cache/probe.h"

struct replayer;

/* Why the instructions at times START up to END have no values. */
struct value_loss {
	uint64_t start;
	uint64_t end;
	const char *reason; /* NULL if nothing is lost. It lasts as long as the replayer. */
};

/* TRACE has values, and may go on growing. No process is started until one is needed. */
MUST_CHECK struct bkt_error *replayer_create(struct trace *trace, struct replayer **ret);
void replayer_destroy(struct replayer *replayer);

/* The last interval has no checkpoint to arrive at: only its history and events are checked. */
MUST_CHECK struct bkt_error *replayer_verify(struct replayer *replayer, size_t interval,
					     struct value_loss *ret);

/* Where there is a loss, no state can be read. The time of a checkpoint needs no replay. */
MUST_CHECK struct bkt_error *replayer_seek(struct replayer *replayer, uint64_t time,
					   struct value_loss *ret);

/* The state after a seek. *RET lasts until the next call. */
MUST_CHECK struct bkt_error *replayer_registers(struct replayer *replayer, uint32_t thread,
						struct full_registers *ret);
MUST_CHECK struct bkt_error *replayer_siginfo(struct replayer *replayer, uint32_t thread,
					      uint8_t ret[RECORDED_SIGINFO_SIZE]);

/* zmm0 to zmm31 and k0 to k7. What the processor lacked is 0. */
struct vector_values {
	uint8_t vectors[32][64];
	uint64_t opmasks[8];
};

MUST_CHECK struct bkt_error *replayer_vectors(struct replayer *replayer, uint32_t thread,
					      struct vector_values *ret);

/* Returns how many bytes are known. Pages of files that the program never touched are not. */
size_t replayer_read_memory(struct replayer *replayer, uint64_t address, void *buffer, size_t size);

/* Whether others can write any of these bytes. They are then as the program last saw them. */
bool replayer_is_foreign(struct replayer *replayer, uint64_t address, uint64_t size);

/* The mappings, by rising address. They last until the next seek. */
const struct memory_region *replayer_regions(struct replayer *replayer, size_t *count);

struct watch_hit {
	bool found;
	/* Of the instruction that made the access, or whose system call or signal did. */
	uint32_t thread;
	uint64_t before; /* The last time at which it had not happened. */
	uint64_t after;  /* The first time at which it had. */
	uint64_t address;
	struct value_loss loss; /* If nothing was found, the search may have ended at this. */
};

/*
 * The first or, BACKWARD, the last access to one of WATCHES between times START and END. A write
 * counts even if it keeps the value, unless a system call made it. Seek again afterwards.
 */
MUST_CHECK struct bkt_error *replayer_find_access(struct replayer *replayer, uint64_t start,
						  uint64_t end, enum direction direction,
						  const struct watchpoint *watches, size_t count,
						  struct watch_hit *ret);

/*
 * From now on LISTENER hears of PROBES in each replay of a whole interval, as to verify it. With no
 * listener nobody does. Seek again afterwards.
 */
MUST_CHECK struct bkt_error *replayer_set_probes(struct replayer *replayer,
						 const struct probe *probes, size_t count,
						 const struct probe_listener *listener);

/*
 * Replays INTERVAL for the listener. If it has been verified already, that stops at time END. Seek
 * again afterwards.
 */
MUST_CHECK struct bkt_error *replayer_probe(struct replayer *replayer, size_t interval,
					    uint64_t end, struct value_loss *ret);

/* A debugger's call in the past. The next seek throws away all that these three have done. */
MUST_CHECK struct bkt_error *replayer_set_registers(struct replayer *replayer, uint32_t thread,
						    const struct full_registers *registers);
MUST_CHECK struct bkt_error *replayer_write_memory(struct replayer *replayer, uint64_t address,
						   const void *bytes, size_t size);

/*
 * Runs THREAD alone, away from the recording, for one instruction or until it comes to one of
 * BREAKPOINTS (*SIGNAL is then SIGTRAP) or faults. Its system calls do nothing.
 */
MUST_CHECK struct bkt_error *replayer_run_freely(struct replayer *replayer, uint32_t thread,
						 bool single_step, const u64_vector *breakpoints,
						 int *signal);

#endif

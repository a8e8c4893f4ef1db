/*
 * The last stage of every decoder. A track turns the addresses that one thread ran into the runs
 * and marks of its history.
 */
#ifndef BACKTRAIL_DECODE_TRACK_H
#define BACKTRAIL_DECODE_TRACK_H

#include "replay/decode/insn_range.h"
#include "replay/trace.h"

enum {
	INT_SIZE = 2, /* Of x86's `int N`. */
};

static inline bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0;
}

/* The tracks of one trace, and what they have learnt about its code. */
struct track_set;

/* One thread's. Its set owns it. */
struct track;

/* Why tracing stopped for a while. */
enum pause_cause {
	PAUSE_KERNEL, /* A system call, an interrupt or a fault: the thread left user space. */
	PAUSE_FILTER, /* It may have gone on in code that is not traced. */
	PAUSE_BRANCH, /* It branched to such code, which leaves a gap. */
	PAUSE_UNSEEN, /* It may have run unseen, and so there is a gap wherever it goes on. */
};

MUST_CHECK struct bkt_error *track_set_create(struct trace *trace, struct track_set **ret);
void track_set_destroy(struct track_set *set);

/* Flushes every track. */
MUST_CHECK struct bkt_error *track_set_flush(struct track_set *set);

/*
 * For decoding only the end of a trace. What is added between these two calls is dropped, and each
 * history then begins with a gap that says so.
 */
void track_set_skip(struct track_set *set);
void track_set_stop_skipping(struct track_set *set);

/* For a trace that may have been turned off whenever it paused: each pause is PAUSE_UNSEEN. */
void track_set_doubt_pauses(struct track_set *set);

/* Ends that doubt, for the pauses that follow. */
void track_set_trust_pauses(struct track_set *set);

/* Whether a gap was made for lack of MODULE's code. */
bool track_set_needs(const struct track_set *set, const struct module *module);

/* If THREAD is NULL, one for PID and TID is added to the trace when the track is first used. */
MUST_CHECK struct bkt_error *track_create(struct track_set *set, struct trace_thread *thread,
					  int32_t pid, int32_t tid, struct track **ret);

/* For a thread that is not wanted: an unused track stays so, whatever is added. */
void track_discard(struct track *track);

/* NULL while the track is unused. */
struct trace_thread *track_thread(const struct track *track);

/* The code is read from SPACE. Where it is missing, or does not fit RANGE, there is a gap. */
MUST_CHECK struct bkt_error *track_add_range(struct track *track, const struct space *space,
					     const struct insn_range *range);

/*
 * A quick way for a decoder that remembers ranges itself. Once a range has been added, this gives
 * its id if it is one run and had no gap, or else 0.
 */
run_id track_last_run(const struct track *track);

/* Runs that follow a range and are followed by another, with nothing in between. */
MUST_CHECK struct bkt_error *track_add_runs(struct track *track, const run_id *ids, size_t count);

/* Whether RANGE would be added without a gap. */
MUST_CHECK struct bkt_error *track_check_range(struct track *track, const struct space *space,
					       const struct insn_range *range, bool *fits);

/* Gaps with nothing between them are one gap, with the first one's reason. ADDRESS may be 0. */
MUST_CHECK PRINTF_LIKE(4) struct bkt_error *track_add_gap(struct track *track,
							  enum gap_reason reason, uint64_t address,
							  const char *format, ...);

/* A gap that names ADDRESS, the file mapped there and the remedy. */
MUST_CHECK struct bkt_error *track_add_missing_code(struct track *track, const struct space *space,
						    uint64_t address);

/* An event. Any but a note explains where the thread goes next, and so ends a pause. */
MUST_CHECK struct bkt_error *track_add_mark(struct track *track, const struct mark *mark);

/*
 * Tracing stopped with NEXT to run, or if that is 0, what follows the last range. The next range
 * shows what happened meanwhile: nothing, a signal's delivery or return, or else a gap.
 */
void track_pause(struct track *track, enum pause_cause cause, uint64_t next);

/* The thread had got this far at TIME, in nanoseconds. */
MUST_CHECK struct bkt_error *track_add_timestamp(struct track *track, uint64_t time);

/* Whether the track is paused, and a range at ADDRESS would simply go on from there. */
bool track_awaits(const struct track *track, uint64_t address);

/*
 * Whether ADDRESS follows `sysenter; int $0x80`, as in the 32-bit vDSO. The kernel returns there
 * from the first, and the second runs only if the system call is restarted.
 */
bool track_is_landing_pad(const struct track *track, const struct space *space, uint64_t address);

/* For a live thread, of which more is known than its trace. */

/* A run or a mark that is in the run table already. */
MUST_CHECK struct bkt_error *track_add_id(struct track *track, run_id id);

/* The thread is resumed at PC: there is a gap unless the next range begins there. */
void track_expect(struct track *track, uint64_t pc);

/* It has stopped at PC: there is a gap unless the ranges led there. */
MUST_CHECK struct bkt_error *track_reach(struct track *track, const struct space *space,
					 uint64_t pc);

/* Appends to the history what the track still holds. */
MUST_CHECK struct bkt_error *track_flush(struct track *track);

/* For use with history_restart(): forgets all, and shows no loss before the first instruction. */
void track_reset(struct track *track);

/* Copies code from SPACE, and returns how many bytes there were. */
size_t track_read_code(const struct track *track, const struct space *space, uint64_t address,
		       void *buffer, size_t size);

#endif

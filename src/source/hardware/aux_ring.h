/* Reads the AUX ring in which a PMU leaves one thread's trace, by the kernel's rules. */
#ifndef BACKTRAIL_SOURCE_HARDWARE_AUX_RING_H
#define BACKTRAIL_SOURCE_HARDWARE_AUX_RING_H

#include "src/source/hardware/raw_trace.h"

/* What one PERF_RECORD_AUX stands for. Positions count all bytes ever written. */
struct ring_fragment {
	uint64_t start;
	uint64_t end;
	struct fragment_label label;
	const char *loss; /* Why trace is missing after it, or NULL. */
};

/* All zeros is a closed one. */
struct ring {
	const struct pmu_session *session;
	const struct pmu *pmu;
	pid_t tid;
	int poll_fd; /* Or -1. */
	struct perf_event event;
	const uint8_t *bytes;
	size_t size;
	bool overwrites;

	uint64_t position; /* Up to which it has been read. */
	VECTOR(struct ring_fragment) fragments;
	struct hash_map trace_ids;      /* By CPU. */
	struct hash_map cpus_with_sink; /* Those that are known to reach the sink. */
	int32_t cpu;                    /* Where the thread last ran, until that CPU is checked. */
	bool follows_on;                /* The next bytes continue those that were read last. */
	bool has_traced;
	bool has_overflowed;
	const char *stall;    /* The loss since which the event may go off unannounced, or NULL. */
	bool needs_reopening; /* It must be opened afresh before its thread goes on. */
};

/*
 * The event is off at first. The size is WANTED, rounded up to a power of two and halved until the
 * kernel grants it. It overwrites only if the PMU can. An error names its cause and the remedy.
 */
MUST_CHECK struct bkt_error *ring_init(struct ring *ring, const struct pmu_session *session,
				       pid_t tid, uint64_t wanted, bool overwrites);
void ring_deinit(struct ring *ring);

/* Makes the epoll set POLL_FD readable when ring_serve() has work. */
MUST_CHECK struct bkt_error *ring_watch(struct ring *ring, int poll_fd);

/* Whether it is open, and can go on as one that was opened with OVERWRITES. */
bool ring_is_fit(const struct ring *ring, bool overwrites);

void ring_start(struct ring *ring);

/*
 * While the thread runs: takes what is safe to take, and keeps the event going. After a loss that
 * means a new event; if the kernel refuses one, the ring is left closed.
 */
MUST_CHECK struct bkt_error *ring_serve(struct ring *ring, struct raw_trace *raw);

/* Once it has stopped: turns the event off, and takes the rest. */
MUST_CHECK struct bkt_error *ring_finish(struct ring *ring, struct raw_trace *raw);

/* Traces the calling thread for a moment. Fails if the PMU cannot be used, or writes nothing. */
MUST_CHECK struct bkt_error *ring_try_out(const struct pmu_session *session);

#endif

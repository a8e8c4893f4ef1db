/* A random program that runs on a simulated PMU, and is recorded as a live source would do it. */
#ifndef BACKTRAIL_TESTS_RING_BENCH_H
#define BACKTRAIL_TESTS_RING_BENCH_H

#include "src/source/hardware/aux_ring.h"
#include "testsuite/simulation/machine.h"

enum {
	TID = 7,
	SLOTS = 96,
	LARGE_RING = 1 << 20,
};

struct hardware {
	const struct pmu *pmu;
	enum isa isa;
	enum sim_sink sink;
};

struct slot {
	struct sim_insn insn;
	size_t target;
};

struct bench {
	struct trace *trace;
	struct record_settings settings;
	struct pmu_session session;
	struct module *unknown;
	struct slot slots[SLOTS];
	byte_vector code;
	size_t ring_size;
	bool drains;
	bool is_steady; /* The program makes the same choices on each turn of its loop. */
	unsigned slice; /* The odds against a move to another CPU, or 0 for none. */
	unsigned lag;   /* And those against the reader's being woken. */
};

struct runner {
	struct bench *bench;
	pid_t tid;
	struct journal journal;
	struct ring ring;
	size_t at;
	u64_vector truth;
	size_t restarts;
	size_t gaps;
	size_t kept;
};

unsigned below(unsigned limit);
bool chance(unsigned odds);
void bench_open_session(struct bench *bench, const struct hardware *hardware);
void bench_init(struct bench *bench, const struct hardware *hardware, unsigned seed);
void bench_deinit(struct bench *bench);
void runner_init(struct runner *runner, struct bench *bench, pid_t tid);
void runner_deinit(struct runner *runner);
void runner_step(struct runner *runner);
void runner_let_go(struct runner *runner);
void runner_go_on(struct runner *runner, size_t count);
void runner_stop(struct runner *runner);
void runner_run(struct runner *runner, size_t count);
u64_vector list_history(struct history *history);
u64_vector runner_read(struct runner *runner);
void runner_check(struct runner *runner);

#endif

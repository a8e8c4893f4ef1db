/* A random program that runs on a simulated PMU, and is recorded as a live source would do it. */
#ifndef BACKTRAIL_TESTS_RING_FIXTURE_H
#define BACKTRAIL_TESTS_RING_FIXTURE_H

#include "src/source/hardware/aux_ring.h"
#include "testsuite/simulation/machine.h"

enum {
	TID = 7,
	PROGRAM_LENGTH = 96,
	LARGE_RING = 1 << 20,
};

struct hardware {
	const struct pmu *pmu;
	enum isa isa;
	enum sim_sink sink;
};

struct program_insn {
	struct sim_insn insn;
	size_t target;
};

struct fixture {
	struct trace *trace;
	struct record_settings settings;
	struct pmu_session session;
	struct module *unknown;
	struct program_insn program[PROGRAM_LENGTH];
	byte_vector code;
	size_t ring_size;
	bool drains;
	bool is_steady; /* The program makes the same choices on each turn of its loop. */
	unsigned slice; /* It changes CPU once in this many steps; 0 for never. */
	unsigned lag;   /* The reader is woken once in this many steps, */
	bool sleeps;    /* and if this is set, only if the kernel has asked for that. */
};

struct runner {
	struct fixture *fixture;
	pid_t tid;
	struct raw_trace raw;
	struct ring ring;
	size_t at;
	u64_vector truth;
	size_t restarts;
	size_t gaps;
	size_t kept;
	size_t newest; /* How many instructions follow the last gap. */
};

unsigned below(unsigned limit);
bool chance(unsigned odds);
void fixture_open_session(struct fixture *fixture, const struct hardware *hardware);
void fixture_init(struct fixture *fixture, const struct hardware *hardware, unsigned seed);
void fixture_deinit(struct fixture *fixture);
void runner_init(struct runner *runner, struct fixture *fixture, pid_t tid);
void runner_deinit(struct runner *runner);
void runner_step(struct runner *runner);
void runner_resume(struct runner *runner);
void runner_execute(struct runner *runner, size_t count);
void runner_move(struct runner *runner, unsigned cpu);
void runner_stop(struct runner *runner);
void runner_run(struct runner *runner, size_t count);
u64_vector list_history(struct history *history);
u64_vector runner_read(struct runner *runner);
void runner_check(struct runner *runner);

#endif

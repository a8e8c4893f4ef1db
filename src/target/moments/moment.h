/*
 * The moments that matter in an unattended process: a fault, a sanitizer's report, a panic, or a
 * place that the user chose. What follows one may run for long, so the history is frozen there.
 */
#ifndef BACKTRAIL_TARGET_MOMENTS_MOMENT_H
#define BACKTRAIL_TARGET_MOMENTS_MOMENT_H

#include <signal.h>

#include "src/target/moments/moment_sites.h"
#include "src/target/state/stack.h"

enum {
	MOMENT_FRAMES = 32
};

enum moment_kind {
	MOMENT_NONE,
	MOMENT_SIGNAL,
	MOMENT_SANITIZER,
	MOMENT_RUST_PANIC,
	MOMENT_GO_PANIC,
	MOMENT_CHOSEN,
};

struct moment {
	enum moment_kind kind;
	uint32_t thread;
	uint64_t number;     /* Of the instruction that was next; 0 if it was not frozen. */
	uint64_t generation; /* Of the history, for which NUMBER holds. */
	struct entry next;
	const char *name;  /* For MOMENT_CHOSEN. */
	siginfo_t siginfo; /* For MOMENT_SIGNAL. */
	struct registers registers;
	struct stack stack; /* Unwound then. It may be empty. */
};

/* All zeros, with CHOSEN set, is the state of a process that has had none. */
struct moments {
	chosen_location_vector *chosen;
	struct moment_sites sites;
	struct moment signal;  /* The last that may be a crash. */
	struct moment report;  /* The last of a sanitizer's, or panic. */
	struct moment earlier; /* The last Rust panic of another thread than REPORT's. */
	struct moment reached; /* The last of the chosen ones. */
	bool is_in_handler;    /* REPORT came from the handler of SIGNAL. */
	bool has_called_exit;
	int exit_status; /* That it gave to exit(). */
	unsigned frozen;
	int64_t next_freeze_ns;
};

void moments_deinit(struct moments *moments);

/* When recording starts, and after each exec. */
MUST_CHECK struct bkt_error *moments_start(struct moments *moments, struct target *target);

/* When recording stops while the process lives on. */
void moments_stop(struct moments *moments, struct target *target);

/* THREAD has stopped with a signal that means a crash unless it is handled. */
MUST_CHECK struct bkt_error *moments_note_signal(struct moments *moments, struct target *target,
						 uint32_t thread);

MUST_CHECK struct bkt_error *moments_note_breakpoint(struct moments *moments, struct target *target,
						     uint32_t thread);

/* The moment because of which the process was killed by SIGNAL or exited with STATUS, or NULL. */
const struct moment *moments_cause(const struct moments *moments, struct target *target, int signal,
				   int status);

/* Whether a sanitizer changed the status to STATUS after the program had called exit(). */
bool moments_failed_at_exit(const struct moments *moments, int status);

/* Where MOMENT is in its thread's history. False if that part has been dropped since. */
bool moment_cursor(const struct moment *moment, struct target *target, struct cursor *ret);

/* The instruction to replay from: the moment's own, or the last before a handler or a gap. Or 0. */
uint64_t moment_position(const struct moment *moment, struct target *target);

#endif

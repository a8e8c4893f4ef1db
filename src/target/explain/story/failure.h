/* Where a recorded program failed, and the calls that were in progress there. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_FAILURE_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_FAILURE_H

#include "src/target/dataflow/x86/access.h"
#include "src/target/explain/story/calls.h"
#include "src/target/target.h"

enum ending {
	ENDING_NONE, /* The recording stops while the program is running. */
	ENDING_EXIT,
	ENDING_SIGNAL,
	ENDING_REPORT, /* A panic or a sanitizer's report, after which the program gave up. */
};

struct failure {
	enum ending ending;
	int status; /* For ENDING_EXIT. */
	int signal; /* For ENDING_SIGNAL. */
	/* An instruction that faults is in no history: AT has the number of whatever came next. */
	struct instant at;
	bool has_handler;    /* That is the first of a signal handler. */
	uint64_t sigcontext; /* Where the kernel then saved the registers. */
	uint8_t code[MAX_INSN_SIZE];
	size_t code_size; /* 0 if there is no code at its PC. */
	enum isa isa;
	bool follows_syscall;
	struct registers registers;
	bool has_siginfo;
	siginfo_t siginfo;
	instant_vector calls; /* As from calls_at(). */
};

/* It moves the target's timeline. */
MUST_CHECK struct bkt_error *failure_find(struct target *target, struct failure *ret);
void failure_deinit(struct failure *failure);

/* Whether a process sent the signal, so that no instruction is to blame for it. */
bool failure_was_sent(const struct failure *failure);

/* Whether it is a SIGSEGV or SIGBUS that nobody sent. */
bool failure_is_fault(const struct failure *failure);

/* Of the instruction that failed. False unless it is x86-64 code whose registers are known. */
bool failure_accesses(const struct failure *failure, struct insn_accesses *ret);

/* For a fault: which of them it was, and at which address. */
bool failure_access(const struct failure *failure, struct memory_access *ret, uint64_t *address);

/* With a handler and values: the address of a general register in the signal frame. */
uint64_t failure_saved_register(const struct failure *failure, unsigned index);

/* As opposed to one that was killed, or that is still there. */
MUST_CHECK struct bkt_error *thread_has_exited(const struct trace_thread *thread, bool *ret);

#endif

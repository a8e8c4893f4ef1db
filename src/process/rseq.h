/*
 * Restartable sequences: code that the kernel aborts if its thread is preempted or signalled. It
 * can do so only for code that runs natively and unstepped, so we have to know where they are.
 */
#ifndef BACKTRAIL_PROCESS_RSEQ_H
#define BACKTRAIL_PROCESS_RSEQ_H

#include <linux/rseq.h>
#include <pthread.h>
#include <stdatomic.h>

#include "src/process/process.h"

enum {
	/* A sequence that has not ended after this many instructions is waiting to be aborted. */
	RSEQ_LONGEST_RUN = 1000
};

struct rseq_section {
	uint64_t start;
	uint64_t end;
	uint64_t abort;
};

/* Any thread of ours may use it. All zeros is an empty set. */
struct rseq_sections {
	atomic_bool is_used; /* Most programs have none, and need no lock. */
	pthread_mutex_t lock;
	VECTOR(struct rseq_section) list;
};

void rseq_sections_deinit(struct rseq_sections *sections);
void rseq_sections_forget(struct rseq_sections *sections, uint64_t start, uint64_t end);

/* The instruction at PC takes the address CANDIDATE: notes it if a descriptor lies there. */
MUST_CHECK struct bkt_error *rseq_learn(struct rseq_sections *sections,
					const struct process *process, uint64_t candidate,
					uint64_t pc);

/* The same, with the bytes that lie there. */
MUST_CHECK struct bkt_error *rseq_note(struct rseq_sections *sections, const void *bytes,
				       uint64_t pc);

bool rseq_find(struct rseq_sections *sections, uint64_t address, struct rseq_section *ret);

static inline bool rseq_section_holds(struct rseq_section section, uint64_t address)
{
	return address >= section.start && address < section.end;
}

/* As ptrace gives it. The address is 0 if the task has registered nothing. */
struct rseq_configuration {
	uint64_t address;
	uint32_t size;
	uint32_t signature;
	uint64_t flags;
};

struct rseq_configuration rseq_configuration_of(struct task *task);
MUST_CHECK struct bkt_error *
rseq_set_registered(struct task *task, struct rseq_configuration configuration, bool is_registered);

/* Where TASK tells the kernel of its present sequence, or 0. */
uint64_t rseq_pointer_address(struct task *task);

/* Keeps the kernel from aborting the sequence that TASK is entering. */
void rseq_disarm(struct task *task);

#endif

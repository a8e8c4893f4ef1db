/* What the event log says happened, apart from the program's own instructions. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_CHANGES_H
#define BACKTRAIL_TARGET_DATAFLOW_CHANGES_H

#include "src/target/dataflow/dataflow.h"

/* It follows the instruction at TIME - 1. */
struct change {
	uint64_t time;
	uint64_t address;
	uint64_t size;
	uint64_t moved_from;
	uint32_t thread;
	uint16_t syscall;
	uint8_t kind;    /* enum write_kind */
	bool is_certain; /* Otherwise the kernel may have left any of these bytes alone. */
};

/* A system call that has returned. */
struct returned_call {
	uint64_t time;
	uint32_t thread;
	struct syscall_event call;
};

struct interval_changes {
	VECTOR(struct change) writes;
	/* Only those that map or unmap memory, or start a thread. */
	VECTOR(struct returned_call) calls;
};

struct change_log;

void change_log_destroy(struct change_log *log);

/* *RET lasts until another interval is asked for. */
MUST_CHECK struct bkt_error *changes_in(struct dataflow *dataflow, size_t interval,
					const struct interval_changes **ret);

/* Never NULL. */
const char *recorded_syscall_name(uint32_t number);
bool syscall_is(uint32_t number, const char *name);

#endif

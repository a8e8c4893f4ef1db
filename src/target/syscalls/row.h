/* A system call or a signal in a recording: one line of what strace would have printed. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_ROW_H
#define BACKTRAIL_TARGET_SYSCALLS_ROW_H

#include "replay/base/vector.h"
#include "replay/history/run.h"
#include "replay/values/event.h"

/* Rows with one number come in this order. */
enum syscall_row_kind {
	ROW_SIGNAL,
	ROW_MARK, /* A gap, or the thread's end. */
	ROW_CALL,
};

enum {
	UNKNOWN_SYSCALL = -1,
};

struct recorded_call {
	long number; /* Or UNKNOWN_SYSCALL. */
	bool has_arguments;
	bool has_result;
	uint64_t args[RECORDED_SYSCALL_ARGUMENTS];
	int64_t result;
	uint64_t return_time; /* The first at which memory shows what it wrote; or 0. */
};

struct recorded_siginfo {
	int number;
	bool has_details;
	int code;
	int32_t sender;
	uint64_t address;
};

struct syscall_row {
	enum syscall_row_kind kind;
	uint32_t thread;
	uint64_t number; /* Of the call's instruction, or of the one that follows the event. */
	union {
		struct recorded_call call;
		struct recorded_siginfo signal;
		struct mark mark;
	};
};

typedef VECTOR(struct syscall_row) syscall_row_vector;

#endif

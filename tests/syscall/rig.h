/*
 * Makes real system calls on poisoned memory, and holds the table to what the kernel does. A
 * scenario is run directly, then through the table in place, and then with scratch memory.
 */
#ifndef BACKTRAIL_TESTS_SYSCALL_RIG_H
#define BACKTRAIL_TESTS_SYSCALL_RIG_H

#include <errno.h>
#include <sys/syscall.h>

#include "src/syscall/outputs.h"
#include "tests/unit.h"

enum {
	RIG_PAGE_SIZE = 4096,
	RIG_SCRATCH_SIZE = 64 * 1024,

	/* What a call may be expected to return, besides a negative error number. */
	SUCCEEDS = 0,
	EITHER = 1, /* Not every kernel or file system has the feature. */
};

struct rig_call {
	struct syscall call;
	long expected;
	bool varies; /* Its outputs differ from run to run. */
	const char *file;
	int line;
};

/* Pads the arguments to six, and makes numbers of them. */
#define RIG_ARGS(a, b, c, d, e, f, ...)                                                            \
	{                                                                                          \
		(uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e),         \
			(uint64_t)(f)                                                              \
	}
#define RIG_CALL(expected, varies, number, ...)                                                    \
	rig_call(&(struct rig_call){ { (number), RIG_ARGS(__VA_ARGS__, 0, 0, 0, 0, 0, 0) },        \
				     (expected),                                                   \
				     (varies),                                                     \
				     __FILE__,                                                     \
				     __LINE__ })

/* Each byte that changes must be noted. With SAME, the bytes must be those of the direct call. */
#define SAME(expected, name, ...) RIG_CALL(expected, false, SYS_##name, __VA_ARGS__)
#define VARYING(expected, name, ...) RIG_CALL(expected, true, SYS_##name, __VA_ARGS__)

/* A copy of a value, in the memory that is watched. */
#define WATCHED(type, ...) ((type *)rig_copy(&(type){ __VA_ARGS__ }, sizeof(type)))

/* A cmocka test. It runs in an empty directory, and its descriptors are closed for it. */
#define SCENARIO(function)                                                                         \
	{                                                                                          \
#function, rig_run, NULL, NULL, (void *)(function)                                 \
	}

void rig_run(void **state);
long rig_call(const struct rig_call *call);

void *rig_buffer(size_t size);
void *rig_aligned_buffer(size_t size);
void *rig_copy(const void *bytes, size_t size);
/* SIZE good bytes, which are followed by a page that cannot be accessed. */
void *rig_before_bad_page(size_t size);

/* The next call gets a signal with a handler. */
void rig_interrupt_next(void);
/* FUNCTION runs between the next call and syscall_finish(), as another thread might. */
void rig_meanwhile(void (*function)(void *), void *argument);

/* These do nothing after a direct call. */
void rig_assert_noted(size_t size);
void rig_assert_handling(enum syscall_handling with_scratch, enum syscall_handling without);

/* Returns a descriptor of a new file that holds SIZE bytes. */
int rig_file(const char *name, size_t size);

int run_file_scenarios(void);
int run_process_scenarios(void);
int run_socket_scenarios(void);

#endif

/* What we know about the host's system calls. The table in rows/ has a row for each. */
#ifndef BACKTRAIL_SYSCALL_SYSCALL_H
#define BACKTRAIL_SYSCALL_SYSCALL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	SYSCALL_ARGUMENTS = 6,
	SYSCALL_NUMBER_LIMIT = 512,
	MAX_ERRNO = 4095,

	/* The kernel's own error numbers, with which an interrupted call asks to be restarted. */
	ERESTARTSYS = 512,
	ERESTARTNOINTR = 513,
	ERESTARTNOHAND = 514,
	ERESTART_RESTARTBLOCK = 516,
};

struct syscall {
	long number;
	uint64_t args[SYSCALL_ARGUMENTS];
};

struct extent {
	uint64_t start;
	uint64_t end;
};

enum syscall_flag {
	SYSCALL_CREATES_TASK = 1 << 0,
	SYSCALL_RETURNS_FROM_SIGNAL = 1 << 1,
	SYSCALL_CHANGES_MAPPINGS = 1 << 2,
	/* It copies or replaces registers, so it cannot be made from the code cache. */
	SYSCALL_NEEDS_NATIVE_STATE = 1 << 3,
	/* It sends a signal, waits for one, or reads or changes the signal mask. */
	SYSCALL_USES_SIGNALS = 1 << 4,
	/* Any ptrace stop makes it fail with EINTR, having done nothing, so it can be repeated. */
	SYSCALL_FAILS_AFTER_STOP = 1 << 5,
	/* It may change the caller's registers, beyond those that every call changes. */
	SYSCALL_WRITES_REGISTERS = 1 << 6,
};

/* What a call can set up that forbids later calls. */
enum sandbox_kind {
	SANDBOX_NONE,
	SANDBOX_SECCOMP_FILTER,
	SANDBOX_SECCOMP_STRICT,
	SANDBOX_USER_DISPATCH,
	SANDBOX_SHADOW_STACK,
};

/* What a call will do, as far as its arguments tell. */
struct syscall_effect {
	struct extent
		touched[2];   /* Memory whose content or rights may change. Either may be empty. */
	uint64_t mapped_size; /* It maps this much at the address that it returns. */
	bool may_add_code;
	bool has_unknown_extent; /* As for a System V segment, the arguments do not give it. */
	bool unmaps;
	bool limits_address_space;
	enum sandbox_kind sandbox;
	uint64_t filter_address; /* Of the struct sock_fprog, for SANDBOX_SECCOMP_FILTER. */
};

struct syscall_info {
	const char *name; /* NULL if the table has no row for it. */
	unsigned flags;
	void (*predict)(const uint64_t *args, struct syscall_effect *effect); /* Or NULL. */
};

/* Never NULL, whatever the number. */
const struct syscall_info *syscall_info(long number);

static inline bool syscall_has(long number, enum syscall_flag flag)
{
	return syscall_info(number)->flags & flag;
}

struct syscall_effect syscall_effect(const struct syscall *call);

static inline bool syscall_failed(long result)
{
	return result < 0 && result >= -MAX_ERRNO;
}

static inline bool syscall_asks_restart(long result)
{
	long error = -result;

	return (error >= ERESTARTSYS && error <= ERESTARTNOHAND) || error == ERESTART_RESTARTBLOCK;
}

static inline bool extents_overlap(struct extent one, struct extent other)
{
	return one.start < other.end && other.start < one.end;
}

#endif

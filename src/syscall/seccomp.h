/*
 * Which calls a process's seccomp filters let us make in it. This is worked out from their rules,
 * since a forbidden call may kill the process.
 */
#ifndef BACKTRAIL_SYSCALL_SECCOMP_H
#define BACKTRAIL_SYSCALL_SECCOMP_H

#include <linux/filter.h>

#include "replay/base/vector.h"
#include "src/syscall/syscall.h"

struct seccomp_filter {
	/* NULL if we cannot read them. The filter is then taken to allow nothing. */
	struct sock_filter *rules;
	size_t count;
	pid_t installer; /* A thread whose call to install it has yet to return, or 0. */
};

/* The filters of all threads together. All zeros is an empty set. */
struct seccomp_filters {
	VECTOR(struct seccomp_filter) list;
};

void seccomp_filters_deinit(struct seccomp_filters *filters);

/* Takes FILTER's rules over. */
MUST_CHECK struct bkt_error *seccomp_filters_add(struct seccomp_filters *filters,
						 struct seccomp_filter filter);

MUST_CHECK struct bkt_error *seccomp_filters_copy(struct seccomp_filters *to,
						  const struct seccomp_filters *from);

/* INSTALLER's call has returned. Its filter is forgotten unless it was INSTALLED. */
void seccomp_filters_settle(struct seccomp_filters *filters, pid_t installer, bool installed);

/* Whether CALL is allowed from any address, and whatever the UNKNOWN_ARGS (a bit for each) are. */
bool seccomp_allows(const struct seccomp_filters *filters, const struct syscall *call,
		    unsigned unknown_args);

/* Whether a filter may care about the address from which a call is made. */
bool seccomp_checks_caller(const struct seccomp_filters *filters);

/* Whether a filter that we inherited, and cannot read, kills whoever makes call NUMBER. */
bool seccomp_inherited_kills(long number);

#endif

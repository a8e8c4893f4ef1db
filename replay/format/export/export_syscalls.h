/* Puts a thread's system calls and signals among the other rows of an export. */
#ifndef BACKTRAIL_FORMAT_EXPORT_EXPORT_SYSCALLS_H
#define BACKTRAIL_FORMAT_EXPORT_EXPORT_SYSCALLS_H

#include "replay/format/export/export.h"

/* With EXPORT and THREAD set and the rest zero, it is at the start of the export's range. */
struct syscall_position {
	const struct export *export;
	uint32_t thread;
	bool has_started;
	const struct exported_syscall *next; /* NULL after the last. */
	bool is_taken;
};

/* *RET is the next one that comes before instruction NUMBER, or NULL. */
MUST_CHECK struct bkt_error *export_take_syscall(struct syscall_position *position, uint64_t number,
						 const struct exported_syscall **ret);

/* The members that it has of "text", "result" and "error", each after a comma. */
void json_write_syscall_details(FILE *stream, const struct exported_syscall *call);

#endif

/* Gives the exports a full recording's system calls and signals, whose text needs a replay. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_EXPORTED_H
#define BACKTRAIL_TARGET_SYSCALLS_EXPORTED_H

#include "replay/format/export/export.h"
#include "src/target/syscalls/syscall_list.h"

/* It must stay where it was initialised. */
struct syscall_exporter {
	struct syscall_source source;
	struct target *target;
	struct syscall_list *list;
	uint64_t from;
	const struct syscall_row *rows; /* Those that have been found, and not yet given out. */
	size_t row_count;

	struct exported_syscall current;
	struct signal_text signal;
	char *text;
};

void syscall_exporter_init(struct syscall_exporter *exporter, struct target *target);
void syscall_exporter_deinit(struct syscall_exporter *exporter);

#endif

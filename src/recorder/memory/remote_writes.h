/*
 * Writes through process_vm_writev and /proc/PID/mem. We see only those that a recorded process
 * makes. They are logged in that process itself, and are a loss in any other.
 */
#ifndef BACKTRAIL_RECORDER_MEMORY_REMOTE_WRITES_H
#define BACKTRAIL_RECORDER_MEMORY_REMOTE_WRITES_H

#include "src/recorder/memory/mirror.h"

/* For each process that is recorded. Removing one that was never added does nothing. */
MUST_CHECK struct bkt_error *remote_writes_add(struct mirror *mirror);
void remote_writes_remove(struct mirror *mirror);

/* Before CALL and again after it. *IS_TO_ITSELF tells the caller to compare pages across it. */
MUST_CHECK struct bkt_error *remote_writes_note(struct mirror *writer, const struct syscall *call,
						bool *is_to_itself);

#endif

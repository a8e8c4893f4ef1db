/*
 * A job's processes: a directory with a .trail file for each that was kept. There is no index. Each
 * file's facts say where its process and its ancestors stood, so files can be deleted at will.
 */
#ifndef BACKTRAIL_FORMAT_PROCESS_TREE_H
#define BACKTRAIL_FORMAT_PROCESS_TREE_H

#include "replay/trace.h"

/* What matters most comes first. */
enum failure_kind {
	FAILURE_CRASH,
	FAILURE_PANIC,
	FAILURE_SANITIZER,
	FAILURE_TIMEOUT,
	FAILURE_STATUS,
	FAILURE_NONE,
};

enum {
	NO_STATUS = -1
};

struct process_info {
	int32_t pid;
	int32_t parent; /* 0 for the first process. */
	unsigned depth;
	uint64_t order;      /* In which the processes ended, from 1; 0 for a mere ancestor. */
	byte_vector command; /* Its words, each with a NUL. */
	int status;          /* Or NO_STATUS. */
	int signal;          /* That killed it, or 0. */
	enum failure_kind failure;
	char *file; /* Its name in the directory, or NULL. */
};

typedef VECTOR(struct process_info) process_info_vector;

void process_info_deinit(struct process_info *process);
void process_infos_deinit(process_info_vector *processes);

/* "crash", "panic" and so on; NULL for none. */
const char *failure_name(enum failure_kind failure);

/* For sorting: crashes, then panics and reports, then statuses; among each the innermost first. */
int compare_failures(const void *left, const void *right);

/* LINEAGE is the process of TRACE, its parent, and so on. */
MUST_CHECK struct bkt_error *
trace_set_lineage(struct trace *trace, const struct process_info *const *lineage, size_t count);

/* Adds the process of TRACE, which is in FILE, and its ancestors. */
MUST_CHECK struct bkt_error *process_tree_add(process_info_vector *processes,
					      const struct trace *trace, const char *file);

/* Sorts by pid, and leaves each ancestor once. */
void process_tree_finish(process_info_vector *processes);

#endif

/* A job's processes, as text and as JSON. */
#ifndef BACKTRAIL_CLI_RECORD_TREE_TEXT_H
#define BACKTRAIL_CLI_RECORD_TREE_TEXT_H

#include "replay/format/process_tree.h"
#include "src/cli/base/output.h"

/* "PID COMMAND: how it ended", with no newline. */
void print_process_info(struct output *output, const struct process_info *process);

/* PROCESSES are sorted by pid, for both. */
MUST_CHECK struct bkt_error *print_process_tree(struct output *output,
						const process_info_vector *processes);
void write_process_tree_json(FILE *stream, const process_info_vector *processes);

#endif

/* The file that `backtrail record` writes. Whatever goes wrong, what there is gets saved somewhere.
 */
#ifndef BACKTRAIL_CLI_RECORD_OUTPUT_FILE_H
#define BACKTRAIL_CLI_RECORD_OUTPUT_FILE_H

#include "replay/format/trail/save.h"
#include "src/cli/base/output.h"
#include "src/target/saver.h"

/* Set OUTPUT, and zero the rest. */
struct output_file {
	struct output *output;
	char *path; /* Where the recording is, once it has been saved. */
	struct trace_stream *stream;
	char *draft_path; /* Where the stream goes, if it is kept only after a crash. */
	time_t flushed_at;
	unsigned copies;
	struct saver copy_saver;
	bool has_tried_to_save;
	bool ignores_interrupts; /* A signal that comes while a child is saved is for the job. */
	bool has_failed;         /* It could not be saved as asked. */
	bool is_saved;
};

/* "PROGRAM.PID" and ENDING, in DIRECTORY unless that is NULL. The caller frees it. */
char *output_default_path(const char *directory, const char *program, pid_t pid,
			  const char *ending);

/* Takes PATH over, which may be NULL for lack of memory. A stream moves there when it is saved. */
MUST_CHECK struct bkt_error *output_file_set_path(struct output_file *file, char *path);

/* Deletes what has been streamed, so that the file can be used again. */
void output_file_discard(struct output_file *file);
void output_file_deinit(struct output_file *file);

/* A DRAFT takes the file's place only when it is saved. */
MUST_CHECK struct bkt_error *output_file_stream(struct output_file *file, struct trace *trace,
						bool is_draft);

/* Writes what is new to the stream, if there is one and a second has passed. */
MUST_CHECK struct bkt_error *output_file_flush(struct output_file *file);

/* Saves TRACE under the next numbered name. With values, that is left to `copy_saver`. */
MUST_CHECK struct bkt_error *output_file_save_copy(struct output_file *file, struct trace *trace);

/* Says what goes wrong itself. Only the first call does anything. */
void output_file_save(struct output_file *file, struct trace *trace);

#endif

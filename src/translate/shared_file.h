/*
 * A file that we and the program both map. The program has it open only for a moment: each later
 * mapping is made by duplicating the last page of the one before, which needs no descriptor and
 * keeps that page's rights.
 */
#ifndef BACKTRAIL_TRANSLATE_SHARED_FILE_H
#define BACKTRAIL_TRANSLATE_SHARED_FILE_H

#include "src/process/process.h"
#include "src/translate/memory_file.h"

/* The same bytes, as the program and we see them. */
struct shared_mapping {
	uint64_t address;
	void *bytes;
	size_t size;
};

/* All zeros is a closed file. It is a memfd, or else a System V segment. */
struct shared_file {
	bool is_open;
	struct memory_file memfd;
	struct shared_mapping segment; /* All of it, if it is a segment. */
	uint64_t size;
	uint64_t last_page; /* Where the program has the file's last page. */
};

struct file_request {
	uint64_t address; /* For the first page. It is reserved for us. */
	int protection;
	uint64_t lead; /* A huge page can begin this many bytes after the first page. */
	uint64_t key;  /* Unless 0, it may be a file that an earlier process has left. */
};

MUST_CHECK struct bkt_error *shared_file_open(struct shared_file *file, struct task *task,
					      const struct file_request *request);

/* The program keeps its mappings. */
void shared_file_close(struct shared_file *file);

/* Maps SIZE new bytes at ADDRESS. The page before them must be reserved too. */
MUST_CHECK struct bkt_error *shared_file_extend(struct shared_file *file, struct task *task,
						uint64_t address, size_t size,
						struct shared_mapping *ret);

/* Maps the SIZE bytes at FROM again at TO. */
MUST_CHECK struct bkt_error *shared_file_alias(struct task *task, uint64_t from, uint64_t size,
					       uint64_t to);

#endif

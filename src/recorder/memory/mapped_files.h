/* The files that a program maps: storing their pages, and noticing when they change. */
#ifndef BACKTRAIL_RECORDER_MEMORY_MAPPED_FILES_H
#define BACKTRAIL_RECORDER_MEMORY_MAPPED_FILES_H

#include <sys/stat.h>

#include "replay/base/hash_map.h"
#include "src/process/pages/pagemap.h"

/* One version of a file. A change makes another. */
struct mapped_file {
	uint32_t id;
	char *path;
	struct stat status;
	int fd;         /* Or -1: most files can be opened again. */
	bool is_mapped; /* The user of this header keeps it true. */
	bool is_system; /* It lies in one of the system's directories. */
	bool is_elf;
	bool is_young; /* A write could still leave its time of change as it is. */
	bool has_changed;
	bool is_wanted_whole;
	bool is_being_copied;
	uint64_t copied_size;
};

struct mapped_files {
	struct values *values;
	VECTOR(struct mapped_file *) all;
	VECTOR(struct mapped_file *) in_use; /* Mapped, or being copied. */
	struct hash_map newest;              /* By device and inode. */
};

void mapped_files_deinit(struct mapped_files *files);

/* For the file called PATH, which opens as SOURCE. *RET is NULL unless it is regular and readable.
 */
MUST_CHECK struct bkt_error *mapped_files_add(struct mapped_files *files, const char *path,
					      const char *source, struct mapped_file **ret);

/* What FILE, which has changed, is now; or NULL. */
MUST_CHECK struct bkt_error *mapped_files_renew(struct mapped_files *files,
						struct mapped_file *file, struct mapped_file **ret);

/* A replay needs the bytes of code, and the system's files are replaced and not written. */
static inline bool mapped_file_may_be_foreign(const struct mapped_file *file)
{
	return !file->is_system && !file->is_elf;
}

/* Whether it was written a short while ago, and can be again. */
bool mapped_file_is_recent(const struct mapped_file *file);

/* Whether any process has it open for writing. Only its owner can tell, and others get false. */
bool mapped_file_has_writer(const struct mapped_file *file);

/* Lets go of the files that are no longer mapped. */
void mapped_files_close_unused(struct mapped_files *files);

/*
 * Stores the pages at OFFSETS that are not stored yet, and sets `has_changed` if it has. A store
 * through a mapping need not show in a file's status; COMPARES looks at the stored pages too.
 */
MUST_CHECK struct bkt_error *mapped_files_store(struct mapped_files *files,
						struct mapped_file *file,
						const page_range_vector *offsets, bool compares);

/* After all that is mapped has been stored: a file's present status stands for its content. */
void mapped_files_trust_status(struct mapped_files *files);

/* Whether the status of a mapped file, other than the system's, shows a change. */
bool mapped_files_any_changed(const struct mapped_files *files);

/* If FILE is an ELF file, it is to be stored whole, as is a debug file that is not the system's. */
MUST_CHECK struct bkt_error *mapped_files_want_whole(struct mapped_files *files,
						     struct mapped_file *file);

/* Does that work, up to DEADLINE on the monotonic clock. */
MUST_CHECK struct bkt_error *mapped_files_copy(struct mapped_files *files, int64_t deadline);

#endif

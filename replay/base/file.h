/* Files, opened with care and read or written in full. NAME is for messages. */
#ifndef BACKTRAIL_BASE_FILE_H
#define BACKTRAIL_BASE_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "replay/base/error.h"

/* Opens PATH for reading if it is a regular file; never waits on a FIFO. STATUS may be NULL. */
MUST_CHECK struct bkt_error *file_open_regular(const char *path, struct stat *status, int *ret);

/* Reads SIZE bytes at OFFSET, or fewer if the file ends first. */
MUST_CHECK struct bkt_error *file_read_up_to(int fd, const char *name, void *buffer, size_t size,
					     uint64_t offset, size_t *ret);

/* Reads SIZE bytes at OFFSET. BKT_ERROR_BAD_DATA if the file ends first. */
MUST_CHECK struct bkt_error *file_read_at(int fd, const char *name, void *buffer, size_t size,
					  uint64_t offset);

MUST_CHECK struct bkt_error *file_write(int fd, const char *name, const void *bytes, size_t size);

/*
 * All of a regular file of at most LIMIT bytes, those in /proc included, with a NUL added. The
 * caller frees it. SIZE may be NULL.
 */
MUST_CHECK struct bkt_error *file_read_all(const char *path, size_t limit, size_t *size,
					   char **ret);

/* False also if it cannot be read. */
bool file_starts_with(const char *path, const char *text);

/* A temporary file, which goes when it is closed. */
MUST_CHECK struct bkt_error *file_create_nameless(int *ret);

/*
 * A private directory in $TMPDIR, or in /tmp if that is longer than LONGEST_PARENT. The caller
 * removes it, and frees *RET.
 */
MUST_CHECK struct bkt_error *file_create_directory(size_t longest_parent, char **ret);

/* Removes such a directory with all that is in it. It follows no symbolic link. */
void file_remove_tree(const char *path);

#endif

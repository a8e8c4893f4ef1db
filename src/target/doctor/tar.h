/* Writes a small archive of regular files: POSIX ustar, compressed with gzip. */
#ifndef BACKTRAIL_TARGET_DOCTOR_TAR_H
#define BACKTRAIL_TARGET_DOCTOR_TAR_H

#include "replay/base/writer.h"

/* NAME is under 100 bytes. The member has no owner and no time. */
void tar_add(struct writer *tar, const char *name, const void *bytes, size_t size);

/* Ends the archive, and writes it to FD. PATH is for messages. */
MUST_CHECK struct bkt_error *tar_write(struct writer *tar, int fd, const char *path);

#endif

/* A file that takes the place of an earlier one only if all goes well. */
#ifndef BACKTRAIL_BASE_NEW_FILE_H
#define BACKTRAIL_BASE_NEW_FILE_H

#include <stdbool.h>
#include <sys/types.h>

#include "replay/base/error.h"

struct new_file {
	int fd;
	char *name;      /* As it was asked for. */
	char *path;      /* With symbolic links followed. */
	char *temporary; /* NULL for a device or a pipe, which is written in place. */
	char *earlier;   /* Where the earlier file waits, once the new one is shown. */
	bool is_shown;
};

/* What the umask leaves. It clears that for a moment, so no other thread may be making files. */
mode_t new_file_usual_mode(void);

/* MODE is exact: the umask is not applied to it. Always deinitialise FILE. */
MUST_CHECK struct bkt_error *new_file_init(struct new_file *file, const char *name, mode_t mode);

/* Whether new_file_init() would work now. A pipe is not opened, as its reader would notice. */
MUST_CHECK struct bkt_error *new_file_check(const char *name);

/* Unless it was committed, this deletes the new file and puts any earlier one back. */
void new_file_deinit(struct new_file *file);

/* Gives it its name while it is still being written. */
MUST_CHECK struct bkt_error *new_file_show(struct new_file *file);

MUST_CHECK struct bkt_error *new_file_commit(struct new_file *file);

/* Keeps an unfinished file, beside any earlier one. Returns its path, or NULL if it has none. */
const char *new_file_salvage(struct new_file *file);

#endif

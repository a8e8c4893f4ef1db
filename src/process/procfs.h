/* What /proc says about a process. */
#ifndef BACKTRAIL_PROCESS_PROCFS_H
#define BACKTRAIL_PROCESS_PROCFS_H

#include <stdbool.h>
#include <sys/types.h>

#include "replay/base/vector.h"

enum {
	DECIMAL = 10,
	HEXADECIMAL = 16,
	PROCFS_PATH_SIZE = 96,
};

struct procfs_path {
	char text[PROCFS_PATH_SIZE];
};

/* A line of /proc/PID/maps. */
struct region {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode;
	bool readable;
	bool writable;
	bool executable;
	bool shared;
	bool deleted;
	const char *path; /* Or a name in brackets, or "". */
};

struct regions {
	VECTOR(struct region) list;
	byte_vector text;
};

struct procfs_path procfs_path(pid_t pid, const char *name);

/* The whole file, with a NUL after it that is not counted. */
MUST_CHECK struct bkt_error *procfs_read(const char *path, byte_vector *ret);

/* A field of /proc/PID/status, or the content of a file. Both give 0 if there is none. */
uint64_t procfs_status_number(pid_t pid, const char *field, int base);
uint64_t procfs_file_number(const char *path);

/* What `ulimit -v` allows, in bytes. UINT64_MAX if there is no limit, or we may not know it. */
uint64_t procfs_address_limit(pid_t pid);

bool procfs_is_zombie(pid_t tid);

/* Whether SIGNAL is neither handled nor ignored. */
bool procfs_has_default_action(pid_t tid, int signal);

/* Leaves NAME as it is if the thread is gone. */
void procfs_thread_name(pid_t tid, char *name, size_t size);

/* The caller frees the result, which is NULL if it cannot be read. */
char *procfs_program_path(pid_t pid);

MUST_CHECK struct bkt_error *procfs_threads(pid_t pid, u32_vector *ret);

MUST_CHECK struct bkt_error *procfs_regions(int maps_fd, struct regions *ret);
void regions_deinit(struct regions *regions);

#endif

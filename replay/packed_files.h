/*
 * The files that `backtrail pack` has added to a recording. They are unpacked when needed, into a
 * private directory that goes with the trace. Their names are not trusted.
 */
#ifndef BACKTRAIL_PACKED_FILES_H
#define BACKTRAIL_PACKED_FILES_H

#include <sys/types.h>
#include <time.h>

#include "replay/base/observer.h"
#include "replay/image/needed_files.h"

enum {
	PACKED_PIECE_SIZE = 1 << 20,
	PACKED_MAX_EXPANSION = 256,
};

/* A zstd frame in the recording's file. */
struct packed_piece {
	uint64_t offset;
	uint32_t size;
	uint32_t checksum;
	uint32_t content_size;
};

struct packed_file {
	uint64_t offset; /* Of its record. */
	enum file_role role;
	uint32_t group; /* The same for a module's files, which are unpacked together. */
	uint64_t size;
	struct timespec modified;
	struct build_id build_id;
	char *name;
	VECTOR(struct packed_piece) pieces;
	uint64_t size_of_pieces; /* Less than SIZE if some are lost. */
	char *copy;              /* Its path, once it is unpacked. */
};

struct packed_files {
	int fd;
	char *path; /* Of the recording. */
	const struct observer *observer;
	VECTOR(struct packed_file) files;
	struct file_keeper others; /* Asked for what is not here. */
	char *directory;
	pid_t owner; /* Of that. */
};

MUST_CHECK struct bkt_error *packed_files_create(int fd, const char *path,
						 const struct observer *observer,
						 struct packed_files **ret);
void packed_files_destroy(struct packed_files *packed);

/* For image_set_file_keeper(). */
struct file_keeper packed_files_keeper(struct packed_files *packed);

/* NULL if there is none, or if PACKED is NULL. */
struct packed_file *packed_files_find(const struct packed_files *packed, enum file_role role,
				      const char *name);

/* Sets FILE->copy. */
MUST_CHECK struct bkt_error *packed_file_unpack(struct packed_files *packed,
						struct packed_file *file);

/* Directories for a debugger. Each is NULL where the debugger does not need it. */
struct unpacked_places {
	char *debug;   /* Like /usr/lib/debug. */
	char *sources; /* In place of the root, and of the current directory. */
};

void unpacked_places_deinit(struct unpacked_places *places);

/* PACKED may be NULL. A file that cannot be unpacked is left out, with a notice. */
MUST_CHECK struct bkt_error *packed_files_unpack(struct packed_files *packed,
						 struct unpacked_places *ret);

#endif

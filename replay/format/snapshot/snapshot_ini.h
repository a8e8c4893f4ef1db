/* The files of a CoreSight snapshot directory. Letter case matters nowhere in them. */
#ifndef BACKTRAIL_FORMAT_SNAPSHOT_SNAPSHOT_INI_H
#define BACKTRAIL_FORMAT_SNAPSHOT_SNAPSHOT_INI_H

#include <stdbool.h>

#include "replay/base/vector.h"

struct ini_entry {
	char *key; /* Without a suffix such as "(size:64)". */
	char *value;
	unsigned line;
};

struct ini_section {
	char *name;
	const char *path; /* Of the file, for messages. */
	unsigned line;
	VECTOR(struct ini_entry) entries;
};

/* Sections and keys may repeat; they are in the order of the file. */
struct ini_file {
	char *path;
	VECTOR(struct ini_section) sections;
};

/*
 * The path, which the caller frees, of the file that a snapshot calls NAME. It may have been
 * written on Windows. BKT_ERROR_NOT_FOUND if there is none, or if NAME leads out of DIRECTORY.
 */
MUST_CHECK struct bkt_error *snapshot_find_file(const char *directory, const char *name,
						char **ret);

/* FILE is all zeros before, and must be deinitialised after, even on failure. */
MUST_CHECK struct bkt_error *ini_file_read(struct ini_file *file, const char *directory,
					   const char *name);
void ini_file_deinit(struct ini_file *file);

/* The first section or entry of that name, or NULL. A SECTION of NULL has no entries. */
const struct ini_section *ini_find_section(const struct ini_file *file, const char *name);
const struct ini_entry *ini_find(const struct ini_section *section, const char *key);

/* These fail, naming the file and the line, if what is asked for is absent or malformed. */
MUST_CHECK struct bkt_error *ini_need_section(const struct ini_file *file, const char *name,
					      const struct ini_section **ret);
MUST_CHECK struct bkt_error *ini_need_text(const struct ini_section *section, const char *key,
					   const char **ret);
MUST_CHECK struct bkt_error *ini_need_number(const struct ini_section *section, const char *key,
					     uint64_t *ret);

/* Leaves *VALUE as it is if KEY is absent. */
MUST_CHECK struct bkt_error *ini_optional_number(const struct ini_section *section, const char *key,
						 uint64_t *value);

#endif

/* Finding the files that debug information has been moved to, where GDB looks for them. */
#ifndef BACKTRAIL_IMAGE_ELF_DEBUG_FILE_H
#define BACKTRAIL_IMAGE_ELF_DEBUG_FILE_H

#include "replay/image/elf/debuginfod.h"
#include "replay/image/elf/elf_file.h"
#include "replay/image/elf/file_keeper.h"

struct build_id_text {
	char digits[2 * MAX_BUILD_ID_SIZE + 1];
};

struct build_id_text build_id_text(const struct build_id *id);

/* Its name within a debug directory, which the caller frees. BUILD_ID is not empty. */
char *debug_file_name(const struct build_id *build_id);

struct elf_file *debug_file_find_by_build_id(const struct build_id *build_id, const char *directory,
					     const struct observer *observer);

/* FILE's separate debug file, or NULL. PATH is where FILE is installed. */
struct elf_file *debug_file_find(const struct elf_file *file, const char *path,
				 const char *debug_directory, const struct observer *observer);

/* The file with the information that dwz has shared out of FILE, which calls it NAME; or NULL. */
struct elf_file *debug_file_find_shared(const struct elf_file *file, const char *name,
					const struct build_id *build_id,
					const char *debug_directory,
					const struct observer *observer);

/* The ELF file at PATH if it has BUILD_ID, or NULL. */
struct elf_file *debug_file_open_matching(const char *path, const struct build_id *build_id,
					  const struct observer *observer);

/* KEEPER's copy of the ELF file with BUILD_ID that IS_WANTED, or NULL. PATH may be empty. */
struct elf_file *debug_file_open_kept(const struct file_keeper *keeper, const char *path,
				      const struct build_id *build_id,
				      bool (*is_wanted)(const struct elf_file *file),
				      const struct observer *observer);

/* The ELF file that a server has for REQUEST, or NULL. */
struct elf_file *debug_file_fetch(struct fetcher *fetcher, struct fetch_request request);

#endif

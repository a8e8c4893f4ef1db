/* Finding the files that debug information has been moved to, where GDB looks for them. */
#ifndef BACKTRAIL_IMAGE_ELF_DEBUG_FILE_H
#define BACKTRAIL_IMAGE_ELF_DEBUG_FILE_H

#include "replay/image/elf/elf_file.h"
#include "replay/image/elf/file_keeper.h"

/* Its name within a debug directory, which the caller frees. BUILD_ID is not empty. */
char *debug_file_name(const struct build_id *build_id);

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

#endif

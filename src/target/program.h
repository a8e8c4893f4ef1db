/* What the kernel and the dynamic linker say of the program, or would say of a recorded one. */
#ifndef BACKTRAIL_TARGET_PROGRAM_H
#define BACKTRAIL_TARGET_PROGRAM_H

#include "src/target/target.h"

/* The executable that the process runs now. The caller frees it. NULL if that cannot be told. */
char *target_running_program(const struct target *target);

/* The file to read the program's symbols from, or NULL if there is none. */
const char *target_program_file(const struct target *target);

void target_write_auxv(const struct target *target, FILE *stream);

/*
 * Writes the memory map at PATH, such as /proc/PID/smaps, without our own memory; or that of a
 * saved trace or of the past, whatever PATH is. False with errno set.
 */
bool target_write_memory_map(struct target *target, const char *path, FILE *stream);

#endif

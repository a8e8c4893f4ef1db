/* Code that a trace does not bring: what the user names with --elf and --raw, and the vDSO. */
#ifndef BACKTRAIL_FORMAT_CODE_FILES_H
#define BACKTRAIL_FORMAT_CODE_FILES_H

#include "replay/format/input_options.h"
#include "replay/trace.h"

/* Adds FILE to SPACE, in place of what it overlaps. */
MUST_CHECK struct bkt_error *code_file_map(struct image *image, const struct code_file *file,
					   struct space *space, mapping_id *ret);

/* The same, in TRACE's own space. The first ELF file is taken for the program. */
MUST_CHECK struct bkt_error *code_file_map_x86(struct trace *trace, const struct code_file *file);

/* Adds a copy of BYTES to TRACE's own space, as if they were those of a raw file called NAME. */
MUST_CHECK struct bkt_error *code_bytes_map(struct trace *trace, const char *name,
					    const void *bytes, size_t size, uint64_t address);

/* The vDSO that the kernel has given to us, or NULL if there is none. */
MUST_CHECK struct bkt_error *code_file_own_vdso(struct image *image, struct module **ret);

#endif

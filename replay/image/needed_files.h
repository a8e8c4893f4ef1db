/* The files that a debugger reads for one module. */
#ifndef BACKTRAIL_IMAGE_NEEDED_FILES_H
#define BACKTRAIL_IMAGE_NEEDED_FILES_H

#include "replay/base/vector.h"
#include "replay/image/elf/file_keeper.h"
#include "replay/image/module.h"

/* These values are saved in .trail files. */
enum file_role {
	ROLE_CODE = 1,
	ROLE_DEBUG,       /* A separate debug file, or the one that dwz has shared out of it. */
	ROLE_SPLIT_DEBUG, /* A .dwo or .dwp file. */
	ROLE_SOURCE,
};

/* Its strings last as long as the image. */
struct needed_file {
	enum file_role role;
	const char *name; /* As the debugger knows it. */
	const char *path; /* Where to look for it now. */
	struct build_id build_id;
	bool is_optional;
};

typedef VECTOR(struct needed_file) needed_file_vector;

/* Adds the module's ELF file first, or nothing if that is not at hand. Sources may repeat. */
MUST_CHECK struct bkt_error *module_needed_files(struct module *module, needed_file_vector *files);

/* Whether KEEPER has the module's ELF file. */
bool module_is_kept_by(const struct module *module, const struct file_keeper *keeper);

#endif

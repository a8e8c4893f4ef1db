/* What may be asked of a module without a mapping. */
#ifndef BACKTRAIL_IMAGE_MODULE_H
#define BACKTRAIL_IMAGE_MODULE_H

#include "replay/base/error.h"
#include "replay/image/common/module_header.h"

/* One file, or other source of code, with its symbols and lines. The image owns it. */
struct module;

/* These values are saved in .trail files. */
enum module_kind {
	MODULE_FILE,
	MODULE_MEMORY,
	MODULE_MISSING,
	MODULE_GENERATED,
};

const char *module_path(const struct module *module);
enum module_kind module_kind(const struct module *module);
struct build_id module_build_id(const struct module *module);
struct module_header module_header(const struct module *module);

/*
 * Where the ELF file behind MODULE is on this machine, or NULL. If that is a recording's own copy,
 * the path lasts while the recording is open, and other processes of this user can open it too: a
 * front end hands it to GDB like any other. A separate debug file that was kept is beside it.
 */
const char *module_elf_path(struct module *module);

/* Whether that is not the path that a recording has for it. */
bool module_has_moved(struct module *module);

/* Where its separate debug file is, or NULL. */
const char *module_debug_path(struct module *module);

/* Whether its file is not at hand, and the recording's own copy stands in for it. */
bool module_uses_kept_copy(const struct module *module);

/* Says why the file whose code ran is not at hand, if it is not. */
MUST_CHECK struct bkt_error *module_check_file(const struct module *module);

#endif

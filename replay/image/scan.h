/* Quick looks at an ELF file, for when reading its symbols and debug information costs too much. */
#ifndef BACKTRAIL_IMAGE_SCAN_H
#define BACKTRAIL_IMAGE_SCAN_H

#include "replay/image/module.h"

/* NAME is as the linker has it, and ADDRESS is the module's own. An error ends the scan. */
typedef struct bkt_error *function_visitor(void *context, const char *name, uint64_t address);

bool module_has_section(struct module *module, const char *name);
bool module_section_has_text(struct module *module, const char *name, const char *text);

/* Whether PROGRAM seems to have been linked with the runtime of ASan or one of its kin. */
bool module_has_sanitizer(struct module *program);

/* Visits the functions that the module's own file names. Go keeps its names even when stripped. */
MUST_CHECK struct bkt_error *module_scan_functions(struct module *module, function_visitor *visit,
						   void *context);

#endif

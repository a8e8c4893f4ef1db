/* Keeps a trace's image and address space in step with a live process. */
#ifndef BACKTRAIL_PROCESS_CODE_MAP_H
#define BACKTRAIL_PROCESS_CODE_MAP_H

#include "replay/trace.h"
#include "replay/values/values.h"
#include "src/process/process.h"
#include "src/process/procfs.h"

/* The memory that we share with the process goes by this name, and is left out of the space. */
#define OWN_MEMORY_NAME "backtrail"

/* As a System V segment it has one of the 256 keys from here on, which spell "bkt". */
#define OWN_MEMORY_KEY 0x626b7400
#define OWN_MEMORY_KEY_PATH "/SYSV626b74"

bool region_is_ours(const struct region *region);

struct code_map {
	struct process *process;
	struct trace *trace;
	struct hash_map modules; /* Of the files mapped at the last update, by device and inode. */
	struct module *vdso;
	struct module *generated;
	page_range_vector writable_code; /* Only that which is private, and of no file. */
	bool has_executable_stack;
	bool stale; /* The process may have changed its mappings. */
};

void code_map_init(struct code_map *map, struct process *process, struct trace *trace);
void code_map_deinit(struct code_map *map);

/* At the start, and after exec: notes the program and its auxiliary vector. */
MUST_CHECK struct bkt_error *code_map_new_program(struct code_map *map);

/* For executable REGION, which may be unmapped by now. The space is left as it is. */
MUST_CHECK struct bkt_error *code_map_add(struct code_map *map, const struct region *region,
					  struct space_range *ret);

/* The function that the dynamic linker calls when it has changed what is loaded, or 0. */
MUST_CHECK struct bkt_error *code_map_loader_hook(struct code_map *map, uint64_t *ret);

/* Does nothing unless the map is stale. A process that is ending keeps its last space. */
MUST_CHECK struct bkt_error *code_map_update(struct code_map *map);

/* 0 if it has no entry of the type WANTED. */
uint64_t auxv_value(const byte_vector *auxv, uint64_t wanted);

#endif

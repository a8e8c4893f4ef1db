#include "src/process/code_map.h"

#include <elf.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "replay/base/reader.h"
#include "replay/base/text.h"
#include "replay/image/lookup.h"

void code_map_init(struct code_map *map, struct process *process, struct trace *trace)
{
	*map = (struct code_map){ .process = process, .trace = trace, .stale = true };
}

void code_map_deinit(struct code_map *map)
{
	hash_map_deinit(&map->modules);
	vector_deinit(&map->writable_code);
}

static uint64_t file_key(const struct region *region)
{
	return hash_bytes(region->path, strlen(region->path),
			  hash_bytes(&region->inode, sizeof(region->inode), region->device));
}

static bool is_file(const struct region *region)
{
	/* Code generators map shared memory twice; that is no file to read symbols from. */
	return region->path[0] == '/' && !(region->shared && region->deleted);
}

static bool is_same_file(const char *path, const struct region *region)
{
	struct stat status;

	/* Overlay file systems show another device here, so the inode has to do. */
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       (status.st_ino == region->inode || !region->deleted);
}

/* The path may be gone, or mean another file to us than in the process's own root. */
static struct bkt_error *open_module(struct code_map *map, const struct region *region,
				     struct module **ret)
{
	pid_t tid = process_live_tid(map->process);
	char in_root[PROCFS_PATH_SIZE + PATH_MAX];
	char mapped[PROCFS_PATH_SIZE];
	struct procfs_path program = procfs_path(tid, "exe");

	snprintf(in_root, sizeof(in_root), "/proc/%d/root%s", tid, region->path);
	snprintf(mapped, sizeof(mapped), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
		 region->start, region->end);

	const char *candidates[] = { in_root, region->path, mapped,
				     region->deleted ? program.text : mapped };
	struct bkt_error *failure = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		if (!is_same_file(candidates[i], region))
			continue;

		struct bkt_error *error =
			image_add_file(map->trace->image, region->path, candidates[i], ret);
		if (!error || error->code == BKT_ERROR_NO_MEMORY) {
			error_free(failure);
			return error;
		}
		failure = error_first(failure, error);
	}
	if (failure)
		observer_notice(map->trace->observer, "The code of %s will have no names: %s.",
				region->path,
				failure->errnum ? strerror(failure->errnum) : failure->message);
	error_free(failure);
	return image_add_missing(map->trace->image, region->path, ret);
}

static struct bkt_error *copy_vdso(struct code_map *map, const struct region *region)
{
	size_t size = region->end - region->start;
	AUTO_FREE void *bytes = malloc(size);

	if (!bytes)
		return error_no_memory();
	size = process_read(map->process, region->start, bytes, size);
	return image_add_memory(map->trace->image, region->path, bytes, size, &map->vdso);
}

static struct bkt_error *map_code(struct code_map *map, const struct region *region,
				  struct hash_map *modules, mapping_id *ret)
{
	struct image *image = map->trace->image;

	if (strcmp(region->path, "[vdso]") == 0) {
		if (!map->vdso)
			TRY(copy_vdso(map, region));
		return image_map(image, map->vdso, region->start, 0, ret);
	}
	if (!is_file(region))
		return image_map(image, map->generated, region->start, region->start, ret);

	struct module *module = (void *)(uintptr_t)hash_map_get(&map->modules, file_key(region));
	if (!module)
		TRY(open_module(map, region, &module));
	TRY(hash_map_put(modules, file_key(region), (uintptr_t)module));
	return image_map(image, module, region->start, region->offset, ret);
}

static struct space_range range_of(const struct region *region, mapping_id mapping)
{
	return (struct space_range){
		.start = region->start,
		.end = region->end,
		.mapping = mapping,
		.executable = region->executable,
		.changing = region->writable || region->shared,
	};
}

struct bkt_error *code_map_add(struct code_map *map, const struct region *region,
			       struct space_range *ret)
{
	*ret = range_of(region, 0);
	return map_code(map, region, &map->modules, &ret->mapping);
}

/* A file's data takes the mapping of the code that it was loaded with. */
static mapping_id mapping_of_data(const struct regions *regions, const mapping_id *ids,
				  size_t index)
{
	const struct region *list = regions->list.items;

	for (size_t i = index; i > 0 && list[i].offset && list[i - 1].inode == list[index].inode;) {
		if (ids[--i])
			return ids[i];
	}
	for (size_t i = index + 1; i < regions->list.count; i++) {
		if (list[i].inode != list[index].inode || list[i].start != list[i - 1].end)
			break;
		if (list[i].executable)
			return ids[i];
	}
	return 0;
}

bool region_is_ours(const struct region *region)
{
	return strcmp(region->path, "/memfd:" OWN_MEMORY_NAME) == 0 ||
	       text_starts_with(region->path, OWN_MEMORY_KEY_PATH);
}

static struct bkt_error *build_space(struct code_map *map, const struct regions *regions,
				     struct hash_map *modules, struct space *space)
{
	AUTO_FREE mapping_id *ids = calloc(regions->list.count, sizeof(*ids));
	if (!ids)
		return error_no_memory();

	for (size_t i = 0; i < regions->list.count; i++) {
		const struct region *region = &regions->list.items[i];

		if (region->executable && !region_is_ours(region))
			TRY(map_code(map, region, modules, &ids[i]));
	}
	for (size_t i = 0; i < regions->list.count; i++) {
		const struct region *region = &regions->list.items[i];

		if (!ids[i] && is_file(region))
			ids[i] = mapping_of_data(regions, ids, i);
		if (ids[i])
			TRY(space_insert(space, range_of(region, ids[i])));
	}
	return NULL;
}

static bool is_private_anonymous(const struct region *region)
{
	return !region->shared && (!region->path[0] || text_starts_with(region->path, "[anon:"));
}

static struct bkt_error *find_writable_code(struct code_map *map, const struct regions *regions)
{
	map->writable_code.count = 0;
	vector_for_each(region, &regions->list) {
		if (strcmp(region->path, "[stack]") == 0)
			map->has_executable_stack = region->executable;
		if (region->executable && region->writable && is_private_anonymous(region))
			TRY(vector_push(&map->writable_code,
					(struct page_range){ region->start, region->end }));
	}
	return NULL;
}

struct bkt_error *code_map_update(struct code_map *map)
{
	if (!map->stale)
		return NULL;

	CLEANUP(regions_deinit) struct regions regions = { 0 };
	struct bkt_error *error = procfs_regions(map->process->maps_fd, &regions);
	if (error && error->code == BKT_ERROR_NO_MEMORY)
		return error;
	error_free(error);
	if (!regions.list.count)
		return NULL;

	CLEANUP(hash_map_deinit) struct hash_map modules = { 0 };
	CLEANUP(space_deinit) struct space space = { 0 };
	TRY(build_space(map, &regions, &modules, &space));
	TRY(find_writable_code(map, &regions));
	TRY(space_copy(&map->trace->space, &space));

	struct hash_map old_modules = map->modules;
	map->modules = modules;
	modules = old_modules;
	map->stale = false;
	return NULL;
}

uint64_t auxv_value(const byte_vector *auxv, uint64_t wanted)
{
	struct reader reader = reader_make(auxv->items, auxv->count, "auxv", 0);

	while (reader_remaining(&reader)) {
		uint64_t type = reader_u64(&reader);
		uint64_t value = reader_u64(&reader);

		if (type == wanted)
			return value;
	}
	return 0;
}

struct bkt_error *code_map_loader_hook(struct code_map *map, uint64_t *ret)
{
	struct trace *trace = map->trace;
	uint64_t base = auxv_value(&trace->auxv, AT_BASE);
	mapping_id loader = base ? space_mapping_at(&trace->space, base) : trace->program;
	AUTO_VECTOR symbol_vector symbols = { 0 };

	if (loader)
		TRY(image_find_symbols(trace->image, loader, "_dl_debug_state", &symbols));
	*ret = symbols.count ? symbols.items[0].address : 0;
	return NULL;
}

struct bkt_error *code_map_new_program(struct code_map *map)
{
	struct trace *trace = map->trace;
	pid_t tid = process_live_tid(map->process);
	char perf_map[PROCFS_PATH_SIZE];

	snprintf(perf_map, sizeof(perf_map), "/tmp/perf-%d.map", map->process->pid);
	TRY(image_add_generated(trace->image, perf_map, &map->generated));
	TRY(procfs_read(procfs_path(tid, "auxv").text, &trace->auxv));
	map->stale = true;
	TRY(code_map_update(map));
	trace->program = space_mapping_at(&trace->space, auxv_value(&trace->auxv, AT_ENTRY));
	return NULL;
}

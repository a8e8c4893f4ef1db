#include "replay/format/export/perf_write_code.h"

#include <errno.h>
#include <fcntl.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/code_files.h"
#include "replay/format/perf/perf_layout.h"
#include "replay/image/elf/elf_file.h"

enum {
	CODE_PAGE_SIZE = 4096,
	/* perf reads an instruction that crosses the end of a page from that page's file. */
	PAGE_CONTENT_SIZE = CODE_PAGE_SIZE + MAX_INSN_SIZE,
	PAGE_STRIDE = 2 * CODE_PAGE_SIZE,
	COMPARE_SIZE = 256,
};

/* Ranges of the mapped space are named by their mapping's id, and pages by this. */
static const mapping_id page_mapping = UINT32_MAX;

/* The page of the code file that was last mapped at some address. */
struct page {
	uint64_t file_offset;
	mapping_id owner;
	uint8_t bytes[PAGE_CONTENT_SIZE];
	bool is_known[PAGE_CONTENT_SIZE];
};

/* Where a module's code can be read. */
struct origin_file {
	struct elf_file *file;
	bool is_own_vdso;
};

struct perf_mapper {
	const struct export *export;
	struct perf_writer *writer;
	struct space mapped;
	VECTOR(struct origin_file) origins;
	struct hash_map origin_index; /* From a module's address to one more than an index. */

	char *code_path; /* NULL until the code file is needed. */
	int code_fd;
	uint64_t code_size;
	VECTOR(struct page) pages;
	struct hash_map page_index; /* From a page's address to one more than an index. */
};

struct bkt_error *perf_mapper_create(const struct export *export, struct perf_writer *writer,
				     struct perf_mapper **ret)
{
	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	**ret = (struct perf_mapper){ .export = export, .writer = writer, .code_fd = -1 };
	return NULL;
}

void perf_mapper_destroy(struct perf_mapper *mapper)
{
	if (!mapper)
		return;
	vector_for_each(origin, &mapper->origins) {
		if (origin->file)
			elf_file_close(origin->file);
	}
	vector_deinit(&mapper->origins);
	vector_deinit(&mapper->pages);
	hash_map_deinit(&mapper->origin_index);
	hash_map_deinit(&mapper->page_index);
	space_deinit(&mapper->mapped);
	close_at_exit(&mapper->code_fd);
	free(mapper->code_path);
	free(mapper);
}

void perf_mapper_reset(struct perf_mapper *mapper)
{
	mapper->mapped.ranges.count = 0;
}

/* perf uses its own vDSO if it is told no build ID. So do we, on the same kernel. */
static struct bkt_error *open_origin(struct perf_mapper *mapper, const struct module *module,
				     struct origin_file *ret)
{
	struct build_id id = module_build_id(module);
	const char *path = module_path(module);
	struct module *own = NULL;

	if (module_kind(module) == MODULE_FILE && path[0] == '/')
		error_free(elf_file_open(path, &ret->file));
	if (ret->file)
		id = ret->file->build_id;
	if (strcmp(path, PERF_VDSO_NAME) == 0)
		TRY(code_file_own_vdso(mapper->export->trace->image, &own));
	if (own) {
		struct build_id own_id = module_build_id(own);

		ret->is_own_vdso = id.size && build_id_equal(&id, &own_id);
	}
	if (ret->file)
		perf_write_build_id(mapper->writer, path, &id);
	return NULL;
}

static struct bkt_error *find_origin(struct perf_mapper *mapper, const struct module *module,
				     struct origin_file *ret)
{
	uint64_t number = hash_map_get(&mapper->origin_index, (uintptr_t)module);

	if (module && !number) {
		TRY(vector_push(&mapper->origins, (struct origin_file){ 0 }));
		number = mapper->origins.count;
		TRY(open_origin(mapper, module, vector_last(&mapper->origins)));
		TRY(hash_map_put(&mapper->origin_index, (uintptr_t)module, number));
	}
	*ret = number ? mapper->origins.items[number - 1] : (struct origin_file){ 0 };
	return NULL;
}

static bool file_holds(struct elf_file *file, uint64_t address, const uint8_t *code, size_t size)
{
	uint8_t bytes[COMPARE_SIZE];

	for (size_t done = 0; done < size; done += sizeof(bytes)) {
		size_t part = MIN(size - done, sizeof(bytes));

		if (elf_file_read(file, address + done, bytes, part) != part ||
		    memcmp(bytes, code + done, part) != 0)
			return false;
	}
	return true;
}

/* Sets where a loader would map ELF_SEGMENT, and returns the file offset of its first page. */
static uint64_t place_segment(const GElf_Phdr *elf_segment, uint64_t bias,
			      struct space_range *range)
{
	uint64_t lead = elf_segment->p_offset % CODE_PAGE_SIZE;

	range->start = elf_segment->p_vaddr + bias - lead;
	range->end = align_up(elf_segment->p_vaddr + elf_segment->p_filesz + bias, CODE_PAGE_SIZE);
	return elf_segment->p_offset - lead;
}

/* The part of a file that holds RUN. False if there is none. */
static bool find_in_file(struct origin_file origin, uint64_t bias, const struct run *run,
			 size_t size, struct space_range *range, uint64_t *file_offset)
{
	uint64_t address = run->address - bias;

	if (origin.is_own_vdso) {
		range->start = bias;
		range->end = align_up(run->address + size, CODE_PAGE_SIZE);
		*file_offset = 0;
		return true;
	}

	const GElf_Phdr *elf_segment = origin.file ? elf_file_segment(origin.file, address) : NULL;
	if (!elf_segment || !(elf_segment->p_flags & PF_X) ||
	    address + size > elf_segment->p_vaddr + elf_segment->p_filesz ||
	    !file_holds(origin.file, address, run->code, size))
		return false;
	*file_offset = place_segment(elf_segment, bias, range);
	return true;
}

struct bkt_error *perf_mapper_map_program(struct perf_mapper *mapper, const char *path)
{
	const struct trace *trace = mapper->export->trace;
	struct mapping mapping = image_mapping(trace->image, trace->program);
	struct space_range range = { .mapping = trace->program };
	struct origin_file origin = { 0 };

	if (!mapping.module || (path && strcmp(path, module_path(mapping.module)) != 0))
		return NULL;
	TRY(find_origin(mapper, mapping.module, &origin));

	struct build_id id = module_build_id(mapping.module);
	if (!origin.file || !build_id_equal(&id, &origin.file->build_id))
		return NULL;

	const GElf_Phdr *elf_segment =
		elf_file_segment(origin.file, module_header(mapping.module).entry);
	if (!elf_segment || !(elf_segment->p_flags & PF_X))
		return NULL;

	uint64_t file_offset = place_segment(elf_segment, mapping.bias, &range);
	perf_write_mapping(mapper->writer, module_path(mapping.module), range, file_offset);
	return space_insert(&mapper->mapped, range);
}

/* Whether all of the bytes from START to END are mapped as MAPPING. */
static bool is_mapped(const struct space *space, uint64_t start, uint64_t end, mapping_id mapping)
{
	const struct space_range *range = space_find(space, start);

	return range && range->mapping == mapping && range->end >= end;
}

static bool displaces(const struct space *space, struct space_range range)
{
	for (size_t i = space_index_from(space, range.start);
	     i < space->ranges.count && space->ranges.items[i].start < range.end; i++) {
		if (space->ranges.items[i].mapping != range.mapping ||
		    range.mapping == page_mapping)
			return true;
	}
	return false;
}

static struct page *page_at(const struct perf_mapper *mapper, uint64_t start)
{
	uint64_t number = hash_map_get(&mapper->page_index, start);

	if (!number || !is_mapped(&mapper->mapped, start, start + CODE_PAGE_SIZE, page_mapping))
		return NULL;
	return &mapper->pages.items[number - 1];
}

static struct bkt_error *create_code_file(struct perf_mapper *mapper)
{
	AUTO_FREE char *path = text_format("%s.code", mapper->export->path);

	if (!path)
		return error_no_memory();
	mapper->code_fd =
		open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, DEFFILEMODE);
	if (mapper->code_fd >= 0)
		mapper->code_path = realpath(path, NULL);
	if (!mapper->code_path)
		return error_system(errno, "cannot create %s", path);
	observer_notice(mapper->export->observer,
			"code that is in no file goes into %s; keep it with the export", path);
	return NULL;
}

static struct bkt_error *add_page(struct perf_mapper *mapper, struct space_range range,
				  mapping_id owner, struct page **ret)
{
	if (!mapper->code_path)
		TRY(create_code_file(mapper));
	if (!hash_map_get(&mapper->page_index, range.start)) {
		TRY(vector_reserve(&mapper->pages, mapper->pages.count + 1));
		TRY(hash_map_put(&mapper->page_index, range.start, ++mapper->pages.count));
	}
	*ret = &mapper->pages.items[hash_map_get(&mapper->page_index, range.start) - 1];
	**ret = (struct page){ .file_offset = mapper->code_size, .owner = owner };
	mapper->code_size += PAGE_STRIDE;
	if (ftruncate(mapper->code_fd, (off_t)mapper->code_size) < 0)
		return error_system(errno, "cannot write %s", mapper->code_path);
	perf_write_mapping(mapper->writer, mapper->code_path, range, (*ret)->file_offset);
	return space_insert(&mapper->mapped, range);
}

static bool page_can_hold(const struct page *page, size_t offset, const uint8_t *code, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (page->is_known[offset + i] && page->bytes[offset + i] != code[i])
			return false;
	}
	return true;
}

static struct bkt_error *fill_page(struct perf_mapper *mapper, struct page *page, size_t offset,
				   const uint8_t *code, size_t size)
{
	if (!memchr(page->is_known + offset, false, size))
		return NULL;
	memcpy(page->bytes + offset, code, size);
	memset(page->is_known + offset, true, size);
	if (lseek(mapper->code_fd, (off_t)(page->file_offset + offset), SEEK_SET) < 0)
		return error_system(errno, "cannot write %s", mapper->code_path);
	return file_write(mapper->code_fd, mapper->code_path, code, size);
}

static struct bkt_error *map_pages(struct perf_mapper *mapper, const struct run *run, size_t size,
				   bool has_new_time, enum mapping_need *ret)
{
	for (size_t done = 0; done < size;) {
		uint64_t start = align_down(run->address + done, CODE_PAGE_SIZE);
		struct space_range range = { start, start + CODE_PAGE_SIZE, page_mapping };
		size_t offset = run->address + done - start;
		size_t part = MIN(size - done, PAGE_CONTENT_SIZE - offset);
		struct page *page = page_at(mapper, start);

		if (!page || !page_can_hold(page, offset, run->code + done, part)) {
			if (!has_new_time && displaces(&mapper->mapped, range)) {
				*ret = NEEDS_NEW_TIME;
				return NULL;
			}
			TRY(add_page(mapper, range, run->mapping, &page));
		}
		TRY(fill_page(mapper, page, offset, run->code + done, part));
		done += CODE_PAGE_SIZE - offset;
	}
	return NULL;
}

struct bkt_error *perf_mapper_map(struct perf_mapper *mapper, const struct run *run, size_t size,
				  bool has_new_time, enum mapping_need *ret)
{
	struct mapping mapping = image_mapping(mapper->export->trace->image, run->mapping);
	const struct page *page = page_at(mapper, align_down(run->address, CODE_PAGE_SIZE));
	struct space_range range = { .mapping = run->mapping };
	struct origin_file origin = { 0 };
	uint64_t file_offset = 0;

	*ret = NEEDS_NOTHING;
	TRY(find_origin(mapper, mapping.module, &origin));

	/* Once a page of a file has been patched, all of its code stays in our copy. */
	if ((page && page->owner == run->mapping) ||
	    !find_in_file(origin, mapping.bias, run, size, &range, &file_offset)) {
		if (mapper->export->path)
			return map_pages(mapper, run, size, has_new_time, ret);
		*ret = NEEDS_FILE;
	} else if (is_mapped(&mapper->mapped, run->address, run->address + size, run->mapping)) {
		return NULL;
	} else if (!has_new_time && displaces(&mapper->mapped, range)) {
		*ret = NEEDS_NEW_TIME;
	} else {
		perf_write_mapping(mapper->writer, module_path(mapping.module), range, file_offset);
		return space_insert(&mapper->mapped, range);
	}
	return NULL;
}

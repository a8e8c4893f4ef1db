#include "replay/image/elf/elf_file.h"

#include <limits.h>
#include <sys/resource.h>

#include "replay/base/file.h"

enum {
	CACHED_PAGE_SIZE = 16 * KIB,
	MAX_NOTES_SIZE = MIB,
	FEW_DESCRIPTORS = 64,
	SMALL_FILE_SIZE = 256 * KIB,
};

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

static void find_build_id(struct elf_file *file, uint64_t offset, uint64_t size, uint64_t alignment)
{
	if (file->build_id.size || size > MAX_NOTES_SIZE || offset > file->size)
		return;

	Elf_Type type = alignment == sizeof(uint64_t) ? ELF_T_NHDR8 : ELF_T_NHDR;
	Elf_Data *data = elf_getdata_rawchunk(file->elf, (int64_t)offset, size, type);
	size_t name;
	size_t content;
	GElf_Nhdr note;

	for (size_t next = 0; data && (next = gelf_getnote(data, next, &note, &name, &content));) {
		const char *bytes = data->d_buf;

		if (note.n_type != NT_GNU_BUILD_ID || note.n_descsz > MAX_BUILD_ID_SIZE ||
		    note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0)
			continue;
		file->build_id.size = note.n_descsz;
		memcpy(file->build_id.bytes, bytes + content, note.n_descsz);
		file->build_id_offset = offset + content;
		return;
	}
}

static const char *read_interpreter(const struct elf_file *file, const GElf_Phdr *segment)
{
	if (segment->p_filesz > PATH_MAX || segment->p_offset > file->size)
		return NULL;

	Elf_Data *data = elf_getdata_rawchunk(file->elf, (int64_t)segment->p_offset,
					      segment->p_filesz, ELF_T_BYTE);

	return data && data->d_size && memchr(data->d_buf, '\0', data->d_size) ? data->d_buf : NULL;
}

static bool isa_of(const GElf_Ehdr *header, enum isa *ret)
{
	if (header->e_ident[EI_DATA] != ELFDATA2LSB)
		return false;
	switch (header->e_machine) {
	case EM_X86_64:
		*ret = ISA_X86_64;
		return true;
	case EM_386:
		*ret = ISA_X86_32;
		return true;
	case EM_AARCH64:
		*ret = ISA_A64;
		return true;
	case EM_ARM:
		*ret = header->e_entry & 1 ? ISA_T32 : ISA_A32;
		return true;
	default:
		return false;
	}
}

static struct bkt_error *read_segments(struct elf_file *file)
{
	struct module_header *header = &file->header;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		uint64_t end = segment.p_vaddr + segment.p_memsz;

		if (segment.p_type == PT_NOTE)
			find_build_id(file, segment.p_offset, segment.p_filesz, segment.p_align);
		if (segment.p_type == PT_DYNAMIC)
			header->dynamic = segment.p_vaddr;
		if (segment.p_type == PT_INTERP)
			header->interpreter = read_interpreter(file, &segment);
		if (segment.p_type != PT_LOAD || end <= segment.p_vaddr)
			continue;
		if (file->segments.count == 0 || segment.p_vaddr < header->start)
			header->start = segment.p_vaddr;
		header->end = MAX(header->end, end);
		TRY(vector_push(&file->segments, segment));
	}
	return NULL;
}

static struct bkt_error *read_headers(struct elf_file *file)
{
	GElf_Ehdr header;
	GElf_Shdr section;

	elf_version(EV_CURRENT);
	file->elf = file->fd >= 0 ? elf_begin(file->fd, ELF_C_READ, NULL)
				  : elf_memory((char *)file->bytes, file->size);
	if (elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &header)) {
		elf_end(TAKE(file->elf));
		return NULL;
	}

	file->header.is_elf = true;
	file->header.has_isa = isa_of(&header, &file->header.isa);
	file->header.is_relocatable = header.e_type == ET_DYN;
	file->header.entry = header.e_entry - (file->header.isa == ISA_T32 ? 1 : 0);
	TRY(read_segments(file));
	/* Files that hold only debug information may lack segments. */
	if (!file->build_id.size && elf_file_section(file, ".note.gnu.build-id", &section))
		find_build_id(file, section.sh_offset, section.sh_size, section.sh_addralign);
	return NULL;
}

static struct elf_file *create(const char *path)
{
	struct elf_file *file = calloc(1, sizeof(*file));

	if (!file)
		return NULL;
	file->fd = -1;
	file->path = strdup(path);
	if (file->path)
		return file;
	free(file);
	return NULL;
}

static void close_file_at_exit(struct elf_file **file)
{
	elf_file_close(*file);
}

/*
 * A program can have more libraries than we may have descriptors. The lowest free one is always
 * given out, so its number tells how many are in use.
 */
static bool can_hold_open(const struct elf_file *file)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)file->fd >= limit.rlim_cur / 2)
		return false;
	return file->fd < FEW_DESCRIPTORS || file->size > SMALL_FILE_SIZE;
}

static struct bkt_error *read_and_close(struct elf_file *file)
{
	file->bytes = malloc(MAX(file->size, 1));
	if (!file->bytes)
		return error_no_memory();
	TRY(file_read_at(file->fd, file->path, file->bytes, file->size, 0));
	close(file->fd);
	file->fd = -1;
	return NULL;
}

struct bkt_error *elf_file_open(const char *path, struct elf_file **ret)
{
	CLEANUP(close_file_at_exit) struct elf_file *file = create(path);

	if (!file)
		return error_no_memory();
	TRY(file_open_regular(path, &file->status, &file->fd));
	file->size = (uint64_t)file->status.st_size;
	if (!can_hold_open(file))
		TRY(read_and_close(file));
	TRY(read_headers(file));
	*ret = TAKE(file);
	return NULL;
}

struct bkt_error *elf_file_copy(const char *name, const void *bytes, size_t size,
				struct elf_file **ret)
{
	CLEANUP(close_file_at_exit) struct elf_file *file = create(name);

	if (!file || !(file->bytes = malloc(MAX(size, 1))))
		return error_no_memory();
	if (size)
		memcpy(file->bytes, bytes, size);
	file->size = size;
	TRY(read_headers(file));
	*ret = TAKE(file);
	return NULL;
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
	hash_map_for_each(entry, &file->pages)
		free((void *)(uintptr_t)entry->value);
	hash_map_deinit(&file->pages);
	vector_deinit(&file->segments);
	free(file->bytes);
	free(file->path);
	free(file);
}

bool elf_file_is(const struct elf_file *file, const struct stat *status)
{
	const struct stat *own = &file->status;

	return elf_file_is_on_disk(file) && own->st_dev == status->st_dev &&
	       own->st_ino == status->st_ino && own->st_size == status->st_size &&
	       own->st_mtim.tv_sec == status->st_mtim.tv_sec &&
	       own->st_mtim.tv_nsec == status->st_mtim.tv_nsec;
}

static bool read_exactly(const struct elf_file *file, void *buffer, size_t size, uint64_t offset)
{
	struct bkt_error *error = file_read_at(file->fd, file->path, buffer, size, offset);
	bool succeeded = !error;

	error_free(error);
	return succeeded;
}

bool elf_file_has_changed(struct elf_file *file)
{
	struct build_id present = { .size = file->build_id.size };
	struct stat status;

	if (file->fd < 0 || file->has_changed)
		return file->has_changed;
	if (fstat(file->fd, &status) != 0 || elf_file_is(file, &status))
		return false;

	/* A file that was only touched, or copied over with itself, is as good as before. */
	file->has_changed =
		status.st_size != file->status.st_size || !present.size ||
		!read_exactly(file, present.bytes, present.size, file->build_id_offset) ||
		!build_id_equal(&present, &file->build_id);
	return file->has_changed;
}

const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint64_t address)
{
	vector_for_each(segment, &file->segments) {
		if (address - segment->p_vaddr < segment->p_memsz)
			return segment;
	}
	return NULL;
}

bool elf_file_is_code(const struct elf_file *file, uint64_t address)
{
	const GElf_Phdr *segment = elf_file_segment(file, address);

	return segment && (segment->p_flags & PF_X);
}

static const GElf_Phdr *segment_at_offset(const struct elf_file *file, uint64_t offset,
					  uint32_t flags, uint64_t page_size)
{
	vector_for_each(segment, &file->segments) {
		if ((segment->p_flags & flags) == flags &&
		    offset >= align_down(segment->p_offset, page_size) &&
		    offset < segment->p_offset + segment->p_filesz)
			return segment;
	}
	return NULL;
}

uint64_t elf_file_address_of(const struct elf_file *file, uint64_t offset)
{
	const uint64_t small_page = 4 * KIB;
	const uint64_t large_page = 64 * KIB;
	const GElf_Phdr *segment = segment_at_offset(file, offset, PF_X, small_page);

	if (!segment && file->header.isa == ISA_A64)
		segment = segment_at_offset(file, offset, PF_X, large_page);
	if (!segment)
		segment = segment_at_offset(file, offset, 0, small_page);
	return segment ? segment->p_vaddr - segment->p_offset + offset : offset;
}

static const uint8_t *page_at(struct elf_file *file, uint64_t start)
{
	if (file->bytes)
		return file->bytes + start;

	uint64_t known = hash_map_get(&file->pages, start / CACHED_PAGE_SIZE);

	if (known)
		return (const uint8_t *)(uintptr_t)known;

	AUTO_FREE uint8_t *page = malloc(CACHED_PAGE_SIZE);

	if (!page || !read_exactly(file, page, MIN(CACHED_PAGE_SIZE, file->size - start), start) ||
	    elf_file_has_changed(file))
		return NULL;

	struct bkt_error *error =
		hash_map_put(&file->pages, start / CACHED_PAGE_SIZE, (uintptr_t)page);

	if (!error)
		return TAKE(page);
	error_free(error);
	return NULL;
}

/* Where ADDRESS is in the file, and how many bytes follow it in its segment. */
static uint64_t locate(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	uint64_t available = UINT64_MAX;

	*offset = address;
	if (file->elf) {
		const GElf_Phdr *segment = elf_file_segment(file, address);

		if (!segment || address - segment->p_vaddr >= segment->p_filesz)
			return 0;
		*offset = segment->p_offset + (address - segment->p_vaddr);
		available = segment->p_filesz - (address - segment->p_vaddr);
	}
	return *offset < file->size ? MIN(available, file->size - *offset) : 0;
}

size_t elf_file_read(struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
	size_t done = 0;

	while (done < size) {
		uint64_t offset;
		uint64_t available = locate(file, address + done, &offset);
		uint64_t within = offset % CACHED_PAGE_SIZE;
		const uint8_t *page = available ? page_at(file, offset - within) : NULL;

		if (!page)
			break;

		size_t count = MIN(MIN(available, CACHED_PAGE_SIZE - within), size - done);

		memcpy((uint8_t *)buffer + done, page + within, count);
		done += count;
	}
	return done;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	size_t names;

	if (!file->elf || elf_getshdrstrndx(file->elf, &names) != 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
			continue;

		const char *found = elf_strptr(file->elf, names, header->sh_name);

		if (found && strcmp(found, name) == 0)
			return section;
	}
	return NULL;
}

Elf_Scn *elf_file_section_of_type(const struct elf_file *file, uint32_t type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return section;
	}
	return NULL;
}

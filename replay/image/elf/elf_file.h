/*
 * The bytes of a module, and its ELF headers if it has any. A file is read, never mapped, so one
 * that is cut short under us gives an error and no SIGBUS.
 */
#ifndef BACKTRAIL_IMAGE_ELF_ELF_FILE_H
#define BACKTRAIL_IMAGE_ELF_ELF_FILE_H

#include <gelf.h>
#include <sys/stat.h>

#include "replay/base/hash_map.h"
#include "replay/base/observer.h"
#include "replay/base/vector.h"
#include "replay/image/common/module_header.h"

struct elf_file {
	char *path;
	int fd; /* -1 if BYTES holds the content. */
	struct stat status;
	uint8_t *bytes;
	uint64_t size;
	struct hash_map pages; /* What has been read, by page number. */
	bool has_changed;

	Elf *elf; /* NULL if it is not ELF; its addresses are then file offsets. */
	struct module_header header;
	struct build_id build_id;
	uint64_t build_id_offset;
	VECTOR(GElf_Phdr) segments; /* PT_LOAD only. */
};

MUST_CHECK struct bkt_error *elf_file_open(const char *path, struct elf_file **ret);
MUST_CHECK struct bkt_error *elf_file_copy(const char *name, const void *bytes, size_t size,
					   struct elf_file **ret);
void elf_file_close(struct elf_file *file);

/* False for one from elf_file_copy(). */
static inline bool elf_file_is_on_disk(const struct elf_file *file)
{
	return S_ISREG(file->status.st_mode);
}

/* Whether STATUS describes this file, as it was when it was opened. */
bool elf_file_is(const struct elf_file *file, const struct stat *status);

/* Whether it has been written over since it was opened. Nothing more can be read from it then. */
bool elf_file_has_changed(struct elf_file *file);

/* The loaded segment that holds ADDRESS, or NULL. */
const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint64_t address);

bool elf_file_is_code(const struct elf_file *file, uint64_t address);

/* The address of the byte at OFFSET, in a mapping of code if several segments share its page. */
uint64_t elf_file_address_of(const struct elf_file *file, uint64_t offset);

/* Returns how many of the bytes at ADDRESS there were. */
size_t elf_file_read(struct elf_file *file, uint64_t address, void *buffer, size_t size);

/* The section NAME if it has content in this file, or NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

/* The first section of TYPE, or NULL. */
Elf_Scn *elf_file_section_of_type(const struct elf_file *file, uint32_t type, GElf_Shdr *header);

bool build_id_equal(const struct build_id *a, const struct build_id *b);

#endif

#include "replay/image/elf/eh_frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "replay/base/reader.h"

enum {
	FORMAT_MASK = 0x0f,
	BASE_MASK = 0x70,
};

static uint64_t read_number(struct reader *reader, uint8_t encoding, bool is_64_bit)
{
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_absptr:
		return is_64_bit ? reader_u64(reader) : reader_u32(reader);
	case DW_EH_PE_uleb128:
		return reader_uleb128(reader);
	case DW_EH_PE_udata2:
		return reader_u16(reader);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)reader_u16(reader);
	case DW_EH_PE_udata4:
		return reader_u32(reader);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)reader_u32(reader);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return reader_u64(reader);
	default:
		reader->failed = true;
		return 0;
	}
}

/* How the addresses are written in the entries that use CIE. */
static uint8_t address_encoding(const Dwarf_CIE *cie, bool is_64_bit)
{
	struct reader data =
		reader_make(cie->augmentation_data, cie->augmentation_data_size, ".eh_frame", 0);

	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			return reader_u8(&data);
		if (*letter == 'L')
			reader_u8(&data);
		else if (*letter == 'P')
			read_number(&data, reader_u8(&data), is_64_bit);
	}
	return DW_EH_PE_absptr;
}

struct bkt_error *eh_frame_read(const struct elf_file *file, range_vector *functions)
{
	CLEANUP(hash_map_deinit) struct hash_map encodings = { 0 }; /* Each plus one, by offset. */
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, ".eh_frame", &header);
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;

	if (!data || !data->d_buf || !file->header.has_isa)
		return NULL;

	const unsigned char *ident = (const unsigned char *)elf_getident(file->elf, NULL);
	bool is_64_bit = gelf_getclass(file->elf) == ELFCLASS64;
	Dwarf_CFI_Entry entry;

	for (Dwarf_Off offset = 0, next;
	     dwarf_next_cfi(ident, data, true, offset, &next, &entry) == 0; offset = next) {
		if (dwarf_cfi_cie_p(&entry)) {
			TRY(hash_map_put(&encodings, offset,
					 address_encoding(&entry.cie, is_64_bit) + 1));
			continue;
		}

		uint8_t encoding = hash_map_get(&encodings, entry.fde.CIE_pointer) - 1;
		struct reader fields = reader_make(
			entry.fde.start, (size_t)(entry.fde.end - entry.fde.start), ".eh_frame", 0);
		uint64_t start = read_number(&fields, encoding, is_64_bit);
		uint64_t size = read_number(&fields, encoding, is_64_bit);

		if ((encoding & BASE_MASK) == DW_EH_PE_pcrel)
			start += header.sh_addr + (entry.fde.start - (const uint8_t *)data->d_buf);
		if (!is_64_bit)
			start = (uint32_t)start;
		if (!fields.failed && start + size > start)
			TRY(vector_push(functions, (struct range){ start, start + size }));
	}
	vector_sort(functions, compare_addresses);
	return NULL;
}

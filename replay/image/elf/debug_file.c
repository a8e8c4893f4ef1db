#include "replay/image/elf/debug_file.h"

#include <errno.h>
#include <zlib.h>

#include "replay/base/file.h"
#include "replay/base/reader.h"
#include "replay/base/text.h"

static struct elf_file *open_elf(const char *path, const struct observer *observer)
{
	struct elf_file *file = NULL;
	struct bkt_error *error = path ? elf_file_open(path, &file) : NULL;

	/* Most paths that are tried do not exist. Any other failure is reported. */
	if (error && error->code != BKT_ERROR_INVALID && error->errnum != EISDIR &&
	    !error_is_absence(error))
		observer_notice(observer, "Cannot read symbols: %s.", error->message);
	error_free(error);
	if (file && !file->elf)
		elf_file_close(TAKE(file));
	return file;
}

struct elf_file *debug_file_open_matching(const char *path, const struct build_id *build_id,
					  const struct observer *observer)
{
	struct elf_file *file = build_id->size ? open_elf(path, observer) : NULL;

	if (file && !build_id_equal(&file->build_id, build_id))
		elf_file_close(TAKE(file));
	return file;
}

struct elf_file *debug_file_open_kept(const struct file_keeper *keeper, const char *path,
				      const struct build_id *build_id,
				      bool (*is_wanted)(const struct elf_file *file),
				      const struct observer *observer)
{
	for (size_t cursor = 0; keeper->next;) {
		const char *copy = NULL;
		struct bkt_error *error =
			keeper->next(keeper->context, path, build_id, &cursor, &copy);

		if (error) {
			observer_notice(observer, "Cannot read symbols: %s.", error->message);
			error_free(error);
			continue;
		}
		if (!copy)
			break;

		struct elf_file *file = open_elf(copy, observer);
		if (file && build_id_equal(&file->build_id, build_id) && is_wanted(file))
			return file;
		elf_file_close(file);
	}
	return NULL;
}

struct build_id_text build_id_text(const struct build_id *id)
{
	struct build_id_text text = { "" };

	for (size_t i = 0; i < id->size; i++)
		snprintf(text.digits + 2 * i, sizeof("00"), "%02x", id->bytes[i]);
	return text;
}

char *debug_file_name(const struct build_id *build_id)
{
	struct build_id_text id = build_id_text(build_id);

	return text_format(".build-id/%.2s/%s.debug", id.digits, id.digits + 2);
}

struct elf_file *debug_file_fetch(struct fetcher *fetcher, struct fetch_request request)
{
	AUTO_FREE char *path = fetcher_get(fetcher, request);

	return debug_file_open_matching(path, request.build_id, fetcher->observer);
}

struct elf_file *debug_file_find_by_build_id(const struct build_id *build_id, const char *directory,
					     const struct observer *observer)
{
	AUTO_FREE char *name = build_id->size ? debug_file_name(build_id) : NULL;
	AUTO_FREE char *path = name ? text_format("%s/%s", directory, name) : NULL;

	return debug_file_open_matching(path, build_id, observer);
}

static bool has_checksum(const struct elf_file *file, uint32_t expected)
{
	uint8_t buffer[16 * KIB];
	uLong checksum = 0;

	if (file->bytes)
		return crc32_z(0, file->bytes, file->size) == expected;
	for (uint64_t offset = 0; offset < file->size; offset += sizeof(buffer)) {
		size_t size = MIN(sizeof(buffer), file->size - offset);
		struct bkt_error *error = file_read_at(file->fd, file->path, buffer, size, offset);

		if (error) {
			error_free(error);
			return false;
		}
		checksum = crc32(checksum, buffer, size);
	}
	return checksum == expected;
}

/* Frees PATH. */
static struct elf_file *try_link(const struct elf_file *file, uint32_t checksum, char *path,
				 const struct observer *observer)
{
	struct elf_file *candidate = open_elf(path, observer);

	free(path);
	if (!candidate)
		return NULL;

	bool matches = file->build_id.size ? build_id_equal(&file->build_id, &candidate->build_id)
					   : has_checksum(candidate, checksum);

	if (matches && !elf_file_is(file, &candidate->status))
		return candidate;
	elf_file_close(candidate);
	return NULL;
}

/* The directory that really holds PATH, with its last slash. The caller frees it. */
static char *directory_of(const char *path)
{
	char *real = realpath(path, NULL) ?: strdup(path);

	if (real)
		real[text_base_name(real) - real] = '\0';
	return real;
}

static struct elf_file *find_by_link(const struct elf_file *file, const char *path,
				     const char *debug_directory, const struct observer *observer)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, ".gnu_debuglink", &header);
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;

	if (!data)
		return NULL;

	struct reader link = reader_make(data->d_buf, data->d_size, path, header.sh_offset);
	const char *name = reader_string(&link);

	reader_bytes(&link, align_up(link.position, sizeof(uint32_t)) - link.position);

	uint32_t checksum = reader_u32(&link);
	AUTO_FREE char *home = directory_of(path);

	if (link.failed || !home)
		return NULL;

	struct elf_file *found =
		try_link(file, checksum, text_format("%s%s", home, name), observer);

	if (!found)
		found = try_link(file, checksum, text_format("%s.debug/%s", home, name), observer);
	if (!found)
		found = try_link(file, checksum,
				 text_format("%s/%s%s", debug_directory, home, name), observer);
	return found;
}

struct elf_file *debug_file_find(const struct elf_file *file, const char *path,
				 const char *debug_directory, const struct observer *observer)
{
	struct elf_file *found =
		debug_file_find_by_build_id(&file->build_id, debug_directory, observer);

	if (!found)
		found = find_by_link(file, path, debug_directory, observer);
	if (!found && strcmp(path, file->path) != 0)
		found = find_by_link(file, file->path, debug_directory, observer);
	return found;
}

struct elf_file *debug_file_find_shared(const struct elf_file *file, const char *name,
					const struct build_id *build_id,
					const char *debug_directory,
					const struct observer *observer)
{
	AUTO_FREE char *home = *name == '/' ? strdup("") : directory_of(file->path);
	AUTO_FREE char *path = home ? text_format("%s%s", home, name) : NULL;

	return debug_file_open_matching(path, build_id, observer)
		       ?: debug_file_find_by_build_id(build_id, debug_directory, observer);
}

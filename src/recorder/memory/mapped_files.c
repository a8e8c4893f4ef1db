#include "src/recorder/memory/mapped_files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "replay/base/clock.h"
#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/image/elf/debug_file.h"
#include "src/process/procfs.h"

#define MAX_WHOLE_SIZE (512 * MIB)

/* File times follow the kernel's tick. */
#define TIME_RESOLUTION_NS (20 * NS_PER_MS)

enum {
	PAGES_AT_ONCE = 8,
	COPY_STEP = 64 * RECORDED_PAGE_SIZE,
	MAX_HELD_DESCRIPTORS = 128,
	RECENT_SECONDS = 60,
};

/* By the recorders of all processes together. */
static unsigned held_descriptors;

static bool is_system_path(const char *path)
{
	static const char *const directories[] = {
		"/bin/",         "/etc/",      "/lib/",       "/lib32/",     "/lib64/",
		"/sbin/",        "/usr/bin/",  "/usr/lib/",   "/usr/lib32/", "/usr/lib64/",
		"/usr/libexec/", "/usr/sbin/", "/usr/share/",
	};

	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		if (text_starts_with(path, directories[i]))
			return true;
	}
	return false;
}

static int64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool is_same_version(const struct stat *one, const struct stat *other)
{
	return is_same_file(one, other) && one->st_size == other->st_size &&
	       one->st_mtim.tv_sec == other->st_mtim.tv_sec &&
	       one->st_mtim.tv_nsec == other->st_mtim.tv_nsec;
}

/* Unlike the time of modification, this one cannot be set back. A rename changes it too. */
static bool has_same_change_time(const struct stat *one, const struct stat *other)
{
	return nanoseconds(one->st_ctim) == nanoseconds(other->st_ctim);
}

static bool is_young(const struct stat *status)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return llabs(nanoseconds(now) - nanoseconds(status->st_ctim)) < TIME_RESOLUTION_NS;
}

static int open_regular(const char *path, struct stat *status)
{
	int fd = -1;

	/* Even to open a device can have effects. */
	if (stat(path, status) == 0 && S_ISREG(status->st_mode))
		error_free(file_open_regular(path, status, &fd));
	return fd;
}

/* The caller closes the result, which is -1 if the file is out of reach. */
static int reopen(const struct mapped_file *file)
{
	if (file->fd >= 0)
		return fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

	struct stat status;
	int fd = open_regular(file->path, &status);
	if (fd < 0 || is_same_file(&status, &file->status))
		return fd;
	close(fd);
	return -1;
}

static struct procfs_path path_of_descriptor(int fd)
{
	struct procfs_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static void hold(struct mapped_file *file, int fd)
{
	struct stat status;
	bool has_name = stat(file->path, &status) == 0 && is_same_file(&status, &file->status);

	if (file->fd >= 0 || (has_name && held_descriptors >= MAX_HELD_DESCRIPTORS))
		return;
	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	held_descriptors += file->fd >= 0;
}

static void let_go(struct mapped_file *file)
{
	held_descriptors -= file->fd >= 0;
	close_at_exit(&file->fd);
	file->fd = -1;
}

void mapped_files_deinit(struct mapped_files *files)
{
	vector_for_each(file, &files->all) {
		let_go(*file);
		free((*file)->path);
		free(*file);
	}
	vector_deinit(&files->all);
	vector_deinit(&files->in_use);
	hash_map_deinit(&files->newest);
}

static uint64_t key_of(const struct stat *status)
{
	return hash_bytes(&status->st_ino, sizeof(status->st_ino), status->st_dev);
}

static struct mapped_file *find_unchanged(const struct mapped_files *files,
					  const struct stat *status)
{
	struct mapped_file *file = (void *)(uintptr_t)hash_map_get(&files->newest, key_of(status));

	if (!file || file->has_changed || !is_same_version(&file->status, status))
		return NULL;
	/* While it is mapped, we would notice what these two can hide. */
	if (!file->is_mapped && (file->is_young || !has_same_change_time(&file->status, status)))
		return NULL;
	return file;
}

static struct bkt_error *add_version(struct mapped_files *files, const char *path,
				     const struct stat *status, struct mapped_file **ret)
{
	AUTO_FREE struct mapped_file *file = malloc(sizeof(*file));
	AUTO_FREE char *name = strdup(path);
	if (!file || !name)
		return error_no_memory();

	TRY(vector_push(&files->all, file));
	*file = (struct mapped_file){
		.path = TAKE(name),
		.status = *status,
		.fd = -1,
		.is_system = is_system_path(path),
		.is_young = is_young(status),
	};
	*ret = TAKE(file);
	TRY(values_add_file(files->values, path, status->st_size, &(*ret)->id));
	return hash_map_put(&files->newest, key_of(status), (uintptr_t)*ret);
}

static bool is_in_use(const struct mapped_files *files, const struct mapped_file *file)
{
	vector_for_each(used, &files->in_use) {
		if (*used == file)
			return true;
	}
	return false;
}

static bool has_elf_magic(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

struct bkt_error *mapped_files_add(struct mapped_files *files, const char *path, const char *source,
				   struct mapped_file **ret)
{
	struct stat status;
	AUTO_CLOSE int fd = open_regular(source, &status);

	*ret = NULL;
	if (fd < 0)
		return NULL;
	*ret = find_unchanged(files, &status);
	if (!*ret) {
		TRY(add_version(files, path, &status, ret));
		(*ret)->is_elf = has_elf_magic(fd);
	}
	if (!is_in_use(files, *ret))
		TRY(vector_push(&files->in_use, *ret));
	(*ret)->is_mapped = true;
	hold(*ret, fd);
	return NULL;
}

struct bkt_error *mapped_files_renew(struct mapped_files *files, struct mapped_file *file,
				     struct mapped_file **ret)
{
	AUTO_CLOSE int fd = reopen(file);

	*ret = NULL;
	return fd < 0 ? NULL
		      : mapped_files_add(files, file->path, path_of_descriptor(fd).text, ret);
}

bool mapped_file_is_recent(const struct mapped_file *file)
{
	return (file->status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) &&
	       time(NULL) - file->status.st_mtime < RECENT_SECONDS;
}

/* The kernel then refuses a lease. Should a writer come while we have one, its signal is harmless.
 */
bool mapped_file_has_writer(const struct mapped_file *file)
{
	AUTO_CLOSE int fd = reopen(file);

	if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0)
		return false;
	if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
		return errno == EAGAIN;
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return false;
}

void mapped_files_close_unused(struct mapped_files *files)
{
	size_t kept = 0;

	vector_for_each(file, &files->in_use) {
		if ((*file)->is_mapped || (*file)->is_being_copied)
			files->in_use.items[kept++] = *file;
		else
			let_go(*file);
	}
	files->in_use.count = kept;
}

struct file_reading {
	struct values *values;
	struct mapped_file *file;
	int fd;
	bool compares;
};

static struct bkt_error *store_page(const struct file_reading *reading, uint64_t offset,
				    const uint8_t *bytes)
{
	struct mapped_file *file = reading->file;
	page_id known = values_file_page(reading->values, file->id, offset);
	page_id content = page_id_of(bytes);

	file->has_changed |= known && known != content;
	if (known || file->has_changed)
		return NULL;
	TRY(values_add_page(reading->values, content, bytes));
	return values_add_file_page(reading->values, file->id, offset, content);
}

/* The status is taken after the bytes, so that none of a later version is stored as this one's. */
static struct bkt_error *store_batch(const struct file_reading *reading, uint64_t offset,
				     size_t size)
{
	uint8_t bytes[PAGES_AT_ONCE * RECORDED_PAGE_SIZE];
	struct mapped_file *file = reading->file;
	struct stat status;
	struct bkt_error *error = file_read_at(reading->fd, file->path, bytes, size, offset);

	if (error || fstat(reading->fd, &status) < 0 || !is_same_version(&status, &file->status))
		file->has_changed = true;
	error_free(error);
	memset(bytes + size, 0, align_up(size, RECORDED_PAGE_SIZE) - size);
	for (size_t done = 0; done < size && !file->has_changed; done += RECORDED_PAGE_SIZE)
		TRY(store_page(reading, offset + done, bytes + done));
	return NULL;
}

static bool wants_page(const struct file_reading *reading, uint64_t offset)
{
	return reading->compares || !values_file_page(reading->values, reading->file->id, offset);
}

static struct bkt_error *store_range(const struct file_reading *reading, struct page_range offsets)
{
	uint64_t end = MIN(offsets.end, (uint64_t)reading->file->status.st_size);

	for (uint64_t offset = offsets.start; offset < end && !reading->file->has_changed;) {
		size_t size = 0;

		while (size < (size_t)PAGES_AT_ONCE * RECORDED_PAGE_SIZE && offset + size < end &&
		       wants_page(reading, offset + size))
			size += RECORDED_PAGE_SIZE;
		if (size)
			TRY(store_batch(reading, offset, MIN(size, end - offset)));
		offset += size ?: RECORDED_PAGE_SIZE;
	}
	return NULL;
}

struct bkt_error *mapped_files_store(struct mapped_files *files, struct mapped_file *file,
				     const page_range_vector *offsets, bool compares)
{
	AUTO_CLOSE int fd = reopen(file);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || !is_same_version(&status, &file->status)) {
		file->has_changed = true;
		return NULL;
	}

	struct file_reading reading = {
		.values = files->values,
		.file = file,
		.fd = fd,
		.compares =
			compares || file->is_young || !has_same_change_time(&status, &file->status),
	};
	vector_for_each(range, offsets)
		TRY(store_range(&reading, *range));
	return NULL;
}

void mapped_files_trust_status(struct mapped_files *files)
{
	vector_for_each(used, &files->in_use) {
		struct mapped_file *file = *used;
		struct stat status;

		if (file->fd < 0 || fstat(file->fd, &status) < 0 ||
		    !is_same_version(&status, &file->status))
			continue;
		file->status = status;
		file->is_young = is_young(&status);
	}
}

bool mapped_files_any_changed(const struct mapped_files *files)
{
	vector_for_each(used, &files->in_use) {
		const struct mapped_file *file = *used;
		struct stat status;

		if (file->is_mapped && !file->is_system && file->fd >= 0 &&
		    fstat(file->fd, &status) == 0 && !is_same_version(&status, &file->status))
			return true;
	}
	return false;
}

static void begin_copying(struct mapped_file *file)
{
	if (!file->is_wanted_whole)
		file->is_being_copied = (uint64_t)file->status.st_size <= MAX_WHOLE_SIZE;
	file->is_wanted_whole = true;
}

static struct bkt_error *want_debug_file(struct mapped_files *files, const struct elf_file *elf,
					 const char *path)
{
	struct elf_file *found = debug_file_find(elf, path, "/usr/lib/debug", NULL);
	struct mapped_file *file = NULL;
	struct bkt_error *error = NULL;

	if (found && !is_system_path(found->path))
		error = mapped_files_add(files, found->path, found->path, &file);
	if (!error && file)
		begin_copying(file);
	elf_file_close(found);
	return error;
}

struct bkt_error *mapped_files_want_whole(struct mapped_files *files, struct mapped_file *file)
{
	AUTO_CLOSE int fd = file->is_wanted_whole ? -1 : reopen(file);
	struct elf_file *elf = NULL;
	struct bkt_error *error = NULL;

	if (fd >= 0)
		error_free(elf_file_open(path_of_descriptor(fd).text, &elf));
	if (elf && elf->elf) {
		begin_copying(file);
		if (!file->is_system)
			error = want_debug_file(files, elf, file->path);
	}
	elf_file_close(elf);
	return error;
}

static struct bkt_error *copy_step(struct mapped_files *files, struct mapped_file *file)
{
	struct page_range step = { file->copied_size, file->copied_size + COPY_STEP };
	page_range_vector offsets = { .items = &step, .count = 1 };

	TRY(mapped_files_store(files, file, &offsets, false));
	file->copied_size = step.end;
	file->is_being_copied = !file->has_changed && step.end < (uint64_t)file->status.st_size;
	if (file->is_being_copied || file->has_changed)
		return NULL;
	return values_keep_file_whole(files->values, file->id);
}

struct bkt_error *mapped_files_copy(struct mapped_files *files, int64_t deadline)
{
	vector_for_each(file, &files->in_use) {
		while ((*file)->is_being_copied && monotonic_ns() < deadline)
			TRY(copy_step(files, *file));
	}
	return NULL;
}

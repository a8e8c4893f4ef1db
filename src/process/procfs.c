#include "src/process/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

enum {
	READ_SIZE = 8192,
	LONGEST_THREAD_NAME = 64,
};

struct procfs_path procfs_path(pid_t pid, const char *name)
{
	struct procfs_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
	return path;
}

static struct bkt_error *read_to_end(int fd, const char *name, byte_vector *ret)
{
	ret->count = 0;
	for (;;) {
		TRY(vector_reserve(ret, ret->count + READ_SIZE));
		ssize_t count = TEMP_FAILURE_RETRY(read(fd, ret->items + ret->count, READ_SIZE));
		if (count < 0)
			return error_system(errno, "cannot read %s", name);
		if (count == 0)
			break;
		ret->count += count;
	}
	ret->items[ret->count] = '\0';
	return NULL;
}

struct bkt_error *procfs_read(const char *path, byte_vector *ret)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_system(errno, "cannot open %s", path) : read_to_end(fd, path, ret);
}

static char *read_text(const char *path)
{
	AUTO_VECTOR byte_vector text = { 0 };
	struct bkt_error *error = procfs_read(path, &text);

	error_free(error);
	return error ? NULL : (char *)TAKE(text.items);
}

static const char *find_field(const char *status, const char *field)
{
	char label[PROCFS_PATH_SIZE];

	snprintf(label, sizeof(label), "\n%s:\t", field);
	const char *found = status ? strstr(status, label) : NULL;
	return found ? found + strlen(label) : "";
}

uint64_t procfs_status_number(pid_t pid, const char *field, int base)
{
	AUTO_FREE char *status = read_text(procfs_path(pid, "status").text);

	return strtoull(find_field(status, field), NULL, base);
}

uint64_t procfs_file_number(const char *path)
{
	AUTO_FREE char *text = read_text(path);

	return text ? strtoull(text, NULL, DECIMAL) : 0;
}

uint64_t procfs_address_limit(pid_t pid)
{
	struct rlimit limit;

	return prlimit(pid, RLIMIT_AS, NULL, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

bool procfs_is_zombie(pid_t tid)
{
	AUTO_FREE char *status = read_text(procfs_path(tid, "status").text);

	return strchr("ZX", *find_field(status, "State"));
}

bool procfs_has_default_action(pid_t tid, int signal)
{
	AUTO_FREE char *status = read_text(procfs_path(tid, "status").text);
	uint64_t changed = strtoull(find_field(status, "SigCgt"), NULL, HEXADECIMAL) |
			   strtoull(find_field(status, "SigIgn"), NULL, HEXADECIMAL);

	return !(changed >> (signal - 1) & 1);
}

void procfs_thread_name(pid_t tid, char *name, size_t size)
{
	AUTO_CLOSE int fd = open(procfs_path(tid, "comm").text, O_RDONLY | O_CLOEXEC);
	char text[LONGEST_THREAD_NAME];
	ssize_t length = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, text, sizeof(text)));

	/* The kernel adds a newline, and the name may hold others. */
	if (length > 0)
		snprintf(name, size, "%.*s", (int)length - 1, text);
}

char *procfs_program_path(pid_t pid)
{
	char path[PATH_MAX];
	ssize_t length = readlink(procfs_path(pid, "exe").text, path, sizeof(path));

	return length < 0 ? NULL : strndup(path, length);
}

struct bkt_error *procfs_threads(pid_t pid, u32_vector *ret)
{
	DIR *directory = opendir(procfs_path(pid, "task").text);
	if (!directory)
		return error_system(errno, "cannot list the threads of process %d", pid);

	struct bkt_error *error = NULL;
	for (struct dirent *entry; !error && (entry = readdir(directory));) {
		uint32_t tid = strtoul(entry->d_name, NULL, DECIMAL);
		if (tid)
			error = vector_push(ret, tid);
	}
	closedir(directory);
	return error;
}

/* A number, and the one character after it. */
static uint64_t take_number(char **text, int base)
{
	uint64_t value = strtoull(*text, text, base);

	if (**text)
		++*text;
	return value;
}

static bool take_flag(char **text, char set)
{
	return **text && *(*text)++ == set;
}

/* The kernel escapes nothing else, so a name that really holds these four characters looks alike.
 */
static void restore_newlines(char *path)
{
	static const char escaped[] = "\\012";

	if (!strstr(path, escaped) || access(path, F_OK) == 0)
		return;
	for (char *at = path; (at = strstr(at, escaped));) {
		const char *rest = at + strlen(escaped);

		*at++ = '\n';
		memmove(at, rest, strlen(rest) + 1);
	}
}

static struct region parse_region(char *line)
{
	static const char deleted[] = " (deleted)";
	struct region region = { 0 };

	region.start = take_number(&line, HEXADECIMAL);
	region.end = take_number(&line, HEXADECIMAL);
	region.readable = take_flag(&line, 'r');
	region.writable = take_flag(&line, 'w');
	region.executable = take_flag(&line, 'x');
	region.shared = take_flag(&line, 's');
	region.offset = take_number(&line, HEXADECIMAL);
	unsigned device_major = take_number(&line, HEXADECIMAL);
	unsigned device_minor = take_number(&line, HEXADECIMAL);
	region.device = makedev(device_major, device_minor);
	region.inode = take_number(&line, DECIMAL);

	char *path = line + strspn(line, " ");
	size_t length = strlen(path);
	region.deleted =
		length > strlen(deleted) && strcmp(path + length - strlen(deleted), deleted) == 0;
	if (region.deleted)
		path[length - strlen(deleted)] = '\0';
	restore_newlines(path);
	region.path = path;
	return region;
}

struct bkt_error *procfs_regions(int maps_fd, struct regions *ret)
{
	lseek(maps_fd, 0, SEEK_SET);
	TRY(read_to_end(maps_fd, "the program's mappings", &ret->text));

	char *rest = (char *)ret->text.items;
	for (char *line; (line = strsep(&rest, "\n")) && *line;)
		TRY(vector_push(&ret->list, parse_region(line)));
	return NULL;
}

void regions_deinit(struct regions *regions)
{
	vector_deinit(&regions->list);
	vector_deinit(&regions->text);
}

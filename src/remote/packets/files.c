/* vFile: the client's access to our files. With a saved trace, it may only read that one's code. */
#include "src/remote/server_private.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "replay/base/text.h"
#include "src/target/program.h"

enum {
	MAX_OPEN_FILES = 512,

	/* The protocol's own values. Lower error numbers, and modes, are those of Linux. */
	PROTOCOL_APPEND = 0x8,
	PROTOCOL_CREATE = 0x200,
	PROTOCOL_TRUNCATE = 0x400,
	PROTOCOL_EXCLUSIVE = 0x800,
	PROTOCOL_NAME_TOO_LONG = 91,
	PROTOCOL_UNKNOWN_ERROR = 9999,
};

/* Big-endian. */
struct __attribute__((packed)) protocol_status {
	uint32_t device, inode, mode, links, user, group, special_device;
	uint64_t size, block_size, blocks;
	uint32_t accessed, modified, changed;
};

static struct bkt_error *reply_failure(struct server *server, int errnum)
{
	if (errnum > EROFS)
		errnum = errnum == ENAMETOOLONG ? PROTOCOL_NAME_TOO_LONG : PROTOCOL_UNKNOWN_ERROR;
	return reply(server, "F-1,%x", errnum);
}

/* RESULT is that of a system call. With DATA, it counts the bytes there. */
static struct bkt_error *reply_result(struct server *server, ssize_t result, const void *data)
{
	if (result < 0)
		return reply_failure(server, errno);
	fprintf(server->reply.stream, "F%zx%s", result, data ? ";" : "");
	packet_write_binary(server->reply.stream, data, data ? result : 0);
	return NULL;
}

/* A descriptor that the client has opened, or -1, on which system calls fail. */
static int request_file(struct server *server, struct request *request)
{
	uint64_t number = request_number(request);

	vector_for_each(fd, &server->client.files) {
		if ((uint64_t)*fd == number)
			return *fd;
	}
	return -1;
}

/* The process may have a root of its own. */
static struct bkt_error *request_path(struct server *server, struct request *request, char **ret)
{
	int32_t pid = server->client.file_system_pid;
	AUTO_FREE char *path = NULL;
	struct inferior *inferior;

	TRY(request_string(request, &path));

	struct bkt_error *no_process = server_need_inferior(server, pid, &inferior);
	if (pid && !no_process && target_has_process(&inferior->target) &&
	    inferior->threads.count && path[0] == '/' && !text_starts_with(path, "/proc/"))
		*ret = text_format("/proc/%d/root%s", inferior->threads.items[0]->tid, path);
	else
		*ret = TAKE(path);
	error_free(no_process);
	return *ret ? NULL : error_no_memory();
}

static bool is_memory_map(const char *path)
{
	return text_starts_with(path, "/proc/") &&
	       (text_ends_with(path, "/maps") || text_ends_with(path, "/smaps"));
}

static int open_memory_map(struct server *server, const char *path)
{
	int fd = memfd_create("maps", MFD_CLOEXEC);
	AUTO_FCLOSE FILE *copy = fd < 0 ? NULL : fdopen(fd, "w");

	if (!copy) {
		close_at_exit(&fd);
		return -1;
	}

	const struct remote_thread *thread = server_find_thread(server, server->client.general);
	struct inferior *inferior = thread ? thread->inferior : server_default_inferior(server);
	if (!target_write_memory_map(&inferior->target, path, copy))
		return -1;
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* A GDB without XML support cannot read our list of libraries, and takes their names from there. */
static bool is_name_in_link_map(struct thread_state state, uint64_t link_map, const char *path)
{
	size_t size = strlen(path) + 1;
	char name[PATH_MAX];
	struct {
		uint64_t bias;
		uint64_t name;
	} entry;

	return size <= sizeof(name) &&
	       state_read_memory(state, link_map, &entry, sizeof(entry)) == sizeof(entry) &&
	       state_read_memory(state, entry.name, name, size) == size &&
	       memcmp(name, path, size) == 0;
}

static struct bkt_error *find_linked_file(struct server *server, const char *path, const char **ret)
{
	CLEANUP(library_list_deinit) struct library_list list = { 0 };
	struct thread_state state;

	TRY(server_need_state(server, &state));
	TRY(state_libraries(state, &list));
	vector_for_each(library, &list.libraries) {
		struct mapping mapping =
			image_mapping(state.target->trace->image, library->mapping);

		if (is_name_in_link_map(state, library->link_map, path))
			*ret = module_elf_path(mapping.module);
	}
	return NULL;
}

/* The ELF file of the saved trace that the client means by PATH, or NULL. */
static const char *find_code_file(struct server *server, const char *path)
{
	const struct target *target = &server_default_inferior(server)->target;
	const char *found = NULL;

	for (mapping_id id = 1; id < image_mapping_count(target->trace->image); id++) {
		struct module *module = image_mapping(target->trace->image, id).module;
		const char *file = module ? module_elf_path(module) : NULL;

		if (file && strcmp(file, path) == 0)
			return file;
		if (file && strcmp(module_path(module), path) == 0)
			found = file;
	}
	if (target_has_values(target))
		error_free(find_linked_file(server, path, &found));
	return found;
}

static int open_file(struct server *server, const char *path, uint64_t wanted, mode_t mode)
{
	int flags = (int)(wanted & O_ACCMODE);

	flags |= wanted & PROTOCOL_APPEND ? O_APPEND : 0;
	flags |= wanted & PROTOCOL_CREATE ? O_CREAT : 0;
	flags |= wanted & PROTOCOL_TRUNCATE ? O_TRUNC : 0;
	flags |= wanted & PROTOCOL_EXCLUSIVE ? O_EXCL : 0;
	if (flags == O_RDONLY && is_memory_map(path))
		return open_memory_map(server, path);
	if (server->shows_trace)
		path = flags == O_RDONLY ? find_code_file(server, path) : NULL;
	if (!path) {
		errno = flags == O_RDONLY ? ENOENT : EROFS;
		return -1;
	}
	return open(path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, mode);
}

static struct bkt_error *handle_open(struct server *server, struct request *request)
{
	struct client *client = &server->client;
	AUTO_FREE char *path = NULL;

	TRY(request_path(server, request, &path));
	request_expect(request, ",");
	uint64_t flags = request_number(request);
	request_expect(request, ",");
	mode_t mode = request_number(request) & ACCESSPERMS;
	TRY(request_end(request));

	if (client->files.count == MAX_OPEN_FILES)
		return reply_failure(server, EMFILE);
	TRY(vector_reserve(&client->files, client->files.count + 1));
	int fd = open_file(server, path, flags, mode);
	if (fd >= 0)
		client->files.items[client->files.count++] = fd;
	return reply_result(server, fd, NULL);
}

static struct bkt_error *handle_close(struct server *server, struct request *request)
{
	struct client *client = &server->client;
	int fd = request_file(server, request);

	TRY(request_end(request));
	for (size_t i = client->files.count; i-- > 0;) {
		if (client->files.items[i] == fd)
			vector_remove(&client->files, i, 1);
	}
	return reply_result(server, close(fd), NULL);
}

static struct bkt_error *handle_read(struct server *server, struct request *request)
{
	char bytes[MAX_REPLY_DATA];

	int fd = request_file(server, request);
	request_expect(request, ",");
	uint64_t size = request_number(request);
	request_expect(request, ",");
	off_t offset = (off_t)request_number(request);
	TRY(request_end(request));
	return reply_result(server, pread(fd, bytes, MIN(size, sizeof(bytes)), offset), bytes);
}

static struct bkt_error *handle_write(struct server *server, struct request *request)
{
	AUTO_VECTOR byte_vector bytes = { 0 };

	int fd = request_file(server, request);
	request_expect(request, ",");
	off_t offset = (off_t)request_number(request);
	request_expect(request, ",");
	TRY(request_binary(request, &bytes));
	TRY(request_end(request));
	if (server->shows_trace)
		return reply_failure(server, EROFS);
	return reply_result(server, pwrite(fd, bytes.items, bytes.count, offset), NULL);
}

static struct bkt_error *handle_file_status(struct server *server, struct request *request)
{
	int fd = request_file(server, request);
	struct stat status;

	TRY(request_end(request));
	if (fstat(fd, &status) < 0)
		return reply_failure(server, errno);

	const struct protocol_status sent = {
		.inode = htobe32(status.st_ino),
		.mode = htobe32(status.st_mode),
		.links = htobe32(status.st_nlink),
		.user = htobe32(status.st_uid),
		.group = htobe32(status.st_gid),
		.size = htobe64(status.st_size),
		.block_size = htobe64(status.st_blksize),
		.blocks = htobe64(status.st_blocks),
		.accessed = htobe32(status.st_atime),
		.modified = htobe32(status.st_mtime),
		.changed = htobe32(status.st_ctime),
	};
	return reply_result(server, sizeof(sent), &sent);
}

static struct bkt_error *handle_read_link(struct server *server, struct request *request)
{
	AUTO_FREE char *path = NULL;
	char target[PATH_MAX];

	TRY(request_path(server, request, &path));
	TRY(request_end(request));
	if (server->shows_trace)
		return reply_failure(server, ENOENT);
	return reply_result(server, readlink(path, target, sizeof(target)), target);
}

static struct bkt_error *handle_unlink(struct server *server, struct request *request)
{
	AUTO_FREE char *path = NULL;

	TRY(request_path(server, request, &path));
	TRY(request_end(request));
	if (server->shows_trace)
		return reply_failure(server, EROFS);
	return reply_result(server, unlink(path), NULL);
}

static struct bkt_error *handle_file_system(struct server *server, struct request *request)
{
	uint64_t pid = request_number(request);

	request->failed |= pid > INT32_MAX;
	TRY(request_end(request));
	server->client.file_system_pid = (int32_t)pid;
	return reply_result(server, 0, NULL);
}

struct bkt_error *handle_file(struct server *server, struct request *request)
{
	static const struct {
		const char *name;
		packet_handler *handle;
	} operations[] = {
		{ "open:", handle_open },         { "close:", handle_close },
		{ "pread:", handle_read },        { "pwrite:", handle_write },
		{ "fstat:", handle_file_status }, { "readlink:", handle_read_link },
		{ "unlink:", handle_unlink },     { "setfs:", handle_file_system },
	};

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		if (request_accept(request, operations[i].name))
			return operations[i].handle(server, request);
	}
	return NULL;
}

void server_close_files(struct server *server)
{
	vector_for_each(fd, &server->client.files)
		close(*fd);
	vector_deinit(&server->client.files);
}

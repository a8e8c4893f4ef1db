#include "replay/base/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "replay/base/text.h"
#include "replay/base/util.h"

enum {
	/* Leaves room in a file name for what is added to it. */
	MAX_STEM_SIZE = NAME_MAX - 32
};

static struct bkt_error *cannot_write(const struct new_file *file)
{
	return error_system(errno, "cannot write %s", file->name);
}

static struct bkt_error *create_beside(const struct new_file *file, const char *label, char **path,
				       int *ret)
{
	const char *base = text_base_name(file->path);
	int length = (int)(base - file->path + MIN(strlen(base), MAX_STEM_SIZE));
	AUTO_FREE char *pattern = text_format("%.*s.%s-XXXXXX", length, file->path, label);

	if (!pattern)
		return error_no_memory();
	*ret = mkostemp(pattern, O_CLOEXEC);
	if (*ret < 0)
		return cannot_write(file);
	*path = TAKE(pattern);
	return NULL;
}

mode_t new_file_usual_mode(void)
{
	mode_t mask = umask(0);

	umask(mask);
	return DEFFILEMODE & ~mask;
}

struct bkt_error *new_file_init(struct new_file *file, const char *name, mode_t mode)
{
	struct stat status;

	*file = (struct new_file){ .fd = -1, .name = strdup(name) };
	if (!file->name)
		return error_no_memory();

	bool exists = stat(name, &status) == 0;
	if (exists ? access(name, W_OK) < 0 : errno != ENOENT || !*name)
		return cannot_write(file);
	if (exists && !S_ISREG(status.st_mode)) {
		file->fd = open(name, O_WRONLY | O_CLOEXEC | O_NOCTTY);
		return file->fd < 0 ? cannot_write(file) : NULL;
	}

	file->path = exists ? realpath(name, NULL) : strdup(name);
	if (!file->path)
		return cannot_write(file);
	TRY(create_beside(file, "partial", &file->temporary, &file->fd));
	/* Some file systems have no modes; the file then stays as private as it can be. */
	fchmod(file->fd, mode);
	return NULL;
}

/* Goes back to how things were before new_file_show(). */
static void hide(struct new_file *file)
{
	if (file->is_shown && rename(file->path, file->temporary) == 0)
		file->is_shown = false;
	if (file->earlier && rename(file->earlier, file->path) == 0)
		free(TAKE(file->earlier));
}

void new_file_deinit(struct new_file *file)
{
	if (file->temporary) {
		if (!file->earlier)
			unlink(file->is_shown ? file->path : file->temporary);
		else if (rename(file->earlier, file->path) == 0 && !file->is_shown)
			unlink(file->temporary);
	}
	if (file->fd >= 0)
		close(file->fd);
	free(file->name);
	free(file->path);
	free(file->temporary);
	free(file->earlier);
}

struct bkt_error *new_file_check(const char *name)
{
	struct stat status;

	if (!*name)
		return error_new(BKT_ERROR_INVALID, "the name of the file to write is empty");
	if (stat(name, &status) == 0 && S_ISFIFO(status.st_mode))
		return access(name, W_OK) == 0 ? NULL
					       : error_system(errno, "cannot write %s", name);

	CLEANUP(new_file_deinit) struct new_file file;
	return new_file_init(&file, name, S_IRUSR | S_IWUSR);
}

static struct bkt_error *set_earlier_aside(struct new_file *file)
{
	AUTO_FREE char *earlier = NULL;
	AUTO_CLOSE int fd = -1;

	TRY(create_beside(file, "earlier", &earlier, &fd));
	if (rename(file->path, earlier) < 0) {
		struct bkt_error *error = cannot_write(file);
		unlink(earlier);
		return error;
	}
	file->earlier = TAKE(earlier);
	return NULL;
}

struct bkt_error *new_file_show(struct new_file *file)
{
	if (!file->temporary)
		return NULL;
	if (access(file->path, F_OK) == 0)
		TRY(set_earlier_aside(file));
	if (rename(file->temporary, file->path) < 0)
		return cannot_write(file);
	file->is_shown = true;
	return NULL;
}

/* It has a name all along, which anyone can take away. */
static bool is_deleted(const struct new_file *file)
{
	struct stat status;

	return fstat(file->fd, &status) == 0 && status.st_nlink == 0;
}

struct bkt_error *new_file_commit(struct new_file *file)
{
	if (!file->temporary)
		return NULL;

	/* A write can still fail when it reaches the disk. That matters if it costs a file. */
	bool replaces = file->is_shown ? file->earlier != NULL : access(file->path, F_OK) == 0;
	if (replaces && fsync(file->fd) < 0 && errno != EINVAL)
		return cannot_write(file);
	if (is_deleted(file))
		return error_system(ENOENT, "cannot write %s", file->name);
	if (!file->is_shown && rename(file->temporary, file->path) < 0)
		return cannot_write(file);
	if (file->earlier)
		unlink(file->earlier);
	free(TAKE(file->temporary));
	return NULL;
}

const char *new_file_salvage(struct new_file *file)
{
	if (!file->temporary || is_deleted(file))
		return NULL;
	if (file->earlier)
		hide(file);
	if (!file->is_shown) {
		free(file->path);
		file->path = TAKE(file->temporary);
	}
	free(TAKE(file->temporary));
	return file->path;
}

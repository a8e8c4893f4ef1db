#include "replay/base/cache_directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "replay/base/util.h"

enum {
	DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
};

/* Whether FD is the user's own, and has none of the FORBIDDEN permissions. */
static bool is_own(int fd, mode_t forbidden)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
	       !(status.st_mode & forbidden);
}

/* Closes PARENT, which may be -1. Under sudo, nothing is made in another user's directory. */
static int descend(int parent, const char *name, bool creates, mode_t forbidden)
{
	AUTO_CLOSE int outer = parent;
	int fd = outer < 0 ? -1 : openat(outer, name, DIRECTORY_FLAGS);

	if (fd < 0 && creates && is_own(outer, 0)) {
		mkdirat(outer, name, S_IRWXU);
		fd = openat(outer, name, DIRECTORY_FLAGS);
	}
	if (fd < 0 || !forbidden || is_own(fd, forbidden))
		return fd;
	close(fd);
	return -1;
}

static int open_cache_home(bool creates)
{
	const char *cache = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME");

	if (cache && cache[0] == '/') {
		if (creates)
			mkdir(cache, S_IRWXU);
		return open(cache, DIRECTORY_FLAGS);
	}
	if (!home || home[0] != '/')
		return -1;
	return descend(open(home, DIRECTORY_FLAGS), ".cache", creates, 0);
}

int cache_directory_open(const char *name, const char *subdirectory, bool creates)
{
	int fd = descend(open_cache_home(creates), "backtrail", creates, S_IWOTH);

	fd = descend(fd, name, creates, S_IRWXG | S_IRWXO);
	return subdirectory ? descend(fd, subdirectory, creates, 0) : fd;
}

/* Children run untraced, with nothing of the tracer's in them. */
#include "check.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <spawn.h>

static int file_holds(const char *path, const char *text)
{
	static char content[16 * PAGE];
	int fd = open(path, O_RDONLY);
	size_t size = 0;

	for (ssize_t got; (got = read(fd, content + size, sizeof(content) - 1 - size)) > 0;)
		size += got;
	content[size] = 0;
	close(fd);
	return strstr(content, text) != NULL;
}

static int check_native(void)
{
	unsigned long gs_base = 1;

	CHECK(syscall(SYS_arch_prctl, ARCH_GET_GS, &gs_base) == 0 && gs_base == 0);
	CHECK(file_holds("/proc/self/status", "TracerPid:\t0\n"));
	return 7;
}

static int check_clean(void)
{
	CHECK(!file_holds("/proc/self/maps", "memfd:"));
	return check_native();
}

static void await(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

int main(int argc, char **argv)
{
	char *again[] = { argv[0], "child", NULL };
	pid_t child;

	if (argc > 1)
		return check_clean();
	if ((child = fork()) == 0)
		_exit(check_clean());
	await(child);
	if ((child = vfork()) == 0)
		_exit(check_native());
	await(child);
	CHECK(posix_spawn(&child, argv[0], NULL, NULL, again, environ) == 0);
	await(child);
	return 0;
}

#include "src/process/launch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "src/process/process.h"
#include "src/process/waiter.h"

enum {
	QUERY_PERSONALITY = -1,
};

static const char default_search_path[] = "/usr/local/bin:/usr/bin:/bin";

/* Returns 0 or an errno. */
static int check_executable(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return errno;
	if (S_ISDIR(status.st_mode))
		return EISDIR;
	if (!S_ISREG(status.st_mode))
		return EACCES;
	return access(path, X_OK) < 0 ? errno : 0;
}

/* What is not ELF, such as a script, is left to the kernel. */
static struct bkt_error *check_architecture(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf32_Ehdr header;

	if (fd < 0 || read(fd, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;

	bool is_32_bit = header.e_ident[EI_CLASS] == ELFCLASS32;
	if (!is_32_bit && header.e_machine == host.elf_machine)
		return NULL;
	return error_new(BKT_ERROR_UNSUPPORTED, "%s is %s; only %s programs can be run here", path,
			 is_32_bit ? "a 32-bit program" : "built for another architecture",
			 arch_of(host.isa)->name);
}

static struct bkt_error *search_path(const char *name, char **ret)
{
	const char *directories = getenv("PATH") ?: default_search_path;
	int errnum = ENOENT;

	for (;;) {
		int length = (int)strcspn(directories, ":");
		char *path;

		if (asprintf(&path, "%.*s%s%s", length, directories, length ? "/" : "./", name) < 0)
			return error_no_memory();
		int refusal = check_executable(path);
		if (!refusal) {
			*ret = path;
			return NULL;
		}
		free(path);
		if (refusal == EACCES)
			errnum = refusal;
		if (!directories[length])
			return error_system(errnum, "%s", name);
		directories += length + 1;
	}
}

struct bkt_error *launch_find_program(const char *name, char **ret)
{
	AUTO_FREE char *path = NULL;

	if (strchr(name, '/')) {
		int errnum = check_executable(name);
		if (errnum)
			return error_system(errnum,
					    errnum == EACCES ? "%s is not executable" : "%s", name);
		path = strdup(name);
	} else {
		TRY(search_path(name, &path));
	}
	if (!path)
		return error_no_memory();
	TRY(check_architecture(path));
	*ret = TAKE(path);
	return NULL;
}

static int become_program(const struct launch_options *options, const char *path)
{
	if (options->own_process_group)
		setpgid(0, 0);
	/* Containers often forbid this; the program then runs with random addresses. */
	if (options->fixed_addresses)
		personality(personality(QUERY_PERSONALITY) | ADDR_NO_RANDOMIZE);
	if (options->directory && chdir(options->directory) < 0)
		return errno;

	int errnum = options->prepare ? options->prepare(options->context) : 0;
	if (errnum)
		return errnum;
	waiter_restore_in_child();
	execve(path, options->argv, options->envp ?: environ);
	return errno;
}

/* Waits on CHANNEL until it has been seized, and says there why exec failed. */
static _Noreturn void run_child(const struct launch_options *options, const char *path, int channel)
{
	char go;

	send(channel, "", 1, MSG_NOSIGNAL);
	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1) {
		int errnum = become_program(options, path);
		send(channel, &errnum, sizeof(errnum), MSG_NOSIGNAL);
	}
	_exit(EXIT_FAILURE);
}

static bool await_exec(pid_t pid)
{
	int status;

	while (waiter_take_tid(pid, &status) && WIFSTOPPED(status)) {
		int event = wait_event(status);

		if (event == PTRACE_EVENT_EXEC) {
			waiter_put_back((struct wait_status){ pid, status });
			return true;
		}
		ptrace(PTRACE_CONT, pid, 0, (uintptr_t)(event ? 0 : WSTOPSIG(status)));
	}
	return false;
}

static struct bkt_error *explain_failure(const char *path, int channel)
{
	int errnum;

	if (recv(channel, &errnum, sizeof(errnum), MSG_DONTWAIT) != sizeof(errnum))
		return error_new(BKT_ERROR_SYSTEM, "%s ended while it was being started", path);
	if (errnum == ENOENT && access(path, F_OK) == 0)
		return error_system(errnum,
				    "cannot run %s: its interpreter, or a file that it was given",
				    path);
	return error_system(errnum, "cannot run %s", path);
}

struct bkt_error *launch(const struct launch_options *options, pid_t *ret)
{
	AUTO_FREE char *path = NULL;
	TRY(launch_find_program(options->program ?: options->argv[0], &path));
	TRY(waiter_init());

	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot run %s", path);
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];

	pid_t pid = fork();
	if (pid < 0)
		return error_system(errno, "cannot run %s", path);
	if (pid == 0) {
		close(ours);
		run_child(options, path, theirs);
	}

	/* A thread that a fork handler starts must not be traced: exec would wait for us. */
	char ready;
	close(theirs);
	theirs = -1;
	TEMP_FAILURE_RETRY(read(ours, &ready, 1));

	int errnum = process_seize(pid, true);
	if (errnum) {
		struct bkt_error *error = process_explain_refusal(pid, errnum);
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		return error;
	}
	send(ours, "", 1, MSG_NOSIGNAL);
	if (!await_exec(pid))
		return explain_failure(path, ours);
	*ret = pid;
	return NULL;
}

/*
 * Forks three calls deep. The child returns from one of them, and then does as the argument says:
 * "crash", "jump" (longjmp first), "exec", or "vfork" (exec, after vfork). Else it exits with 3.
 */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static jmp_buf way_out;
static const char *program;
static const char *mode;

void culprit(void)
{
	*(volatile int *)0 = 1;
}

void in_child(void)
{
	if (strcmp(mode, "crash") == 0)
		culprit();
	if (strcmp(mode, "jump") == 0)
		longjmp(way_out, 1);
	if (strcmp(mode, "exec") == 0 || strcmp(mode, "vfork") == 0)
		execl(program, program, "quiet", (char *)NULL);
	_exit(3);
}

/* A child that has been let go would print into the middle of the debugger's lines. */
void done(void)
{
	if (strcmp(mode, "quiet") != 0)
		write(STDOUT_FILENO, "done\n", strlen("done\n"));
}

pid_t split(void)
{
	pid_t pid = fork();

	return pid;
}

int spawn(void)
{
	int status;
	pid_t pid = strcmp(mode, "vfork") == 0 ? vfork() : split();

	if (pid == 0)
		in_child();
	waitpid(pid, &status, 0);
	return status;
}

int supervise(void)
{
	if (setjmp(way_out))
		culprit();
	return spawn();
}

int main(int argc, char **argv)
{
	program = argv[0];
	mode = argc > 1 ? argv[1] : "";
	if (strcmp(mode, "done") == 0 || strcmp(mode, "quiet") == 0)
		done();
	else
		dprintf(STDOUT_FILENO, "status %#x\n", supervise());
	return 0;
}

/*
 * Children, one after the other, each print the inodes of the tracer's files that they have mapped.
 * The one in the middle leaves a process behind that shares its memory.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILDREN 11

static int lifeline[2];
static _Alignas(16) char stack[65536];

static int linger(void *unused)
{
	char byte;

	close(lifeline[1]);
	return read(lifeline[0], &byte, 1) != 0;
}

static void print_inodes(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long inode;
	char line[512];

	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, "memfd:backtrail") &&
		    sscanf(line, "%*s %*s %*s %*s %lu", &inode) == 1)
			printf("%lu ", inode);
	}
	puts("");
}

int main(void)
{
	if (pipe(lifeline) < 0)
		return 1;
	for (int i = 0; i < CHILDREN; i++) {
		if (fork()) {
			wait(NULL);
			continue;
		}
		print_inodes();
		return i == CHILDREN / 2 &&
		       clone(linger, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL) < 0;
	}
	return 0;
}

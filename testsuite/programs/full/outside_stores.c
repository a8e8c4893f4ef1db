/* Memory that changes with no instruction or call of the thread that reads it. */
#include "../guest/check.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

static volatile pid_t child_tid;
static char stack[64 * 1024];

static int end_at_once(void *unused)
{
	return 0;
}

/* Nothing branches on what is read, so only its logged result shows that it was seen. */
static void read_what_another_process_stores(void)
{
	int fd = open("data", O_RDWR | O_CREAT, 0600);
	int ends[2];
	char byte;

	CHECK(ftruncate(fd, PAGE) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	if (fork() == 0) {
		volatile int *counter = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0);

		do
			++*counter;
		while (write(ends[1], "x", 1) == 1 && read(ends[1], &byte, 1) == 1 && byte == 'x');
		_exit(0);
	}
	CHECK(read(ends[0], &byte, 1) == 1);

	volatile int *counter = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
	__asm__ volatile("mov %0, %%eax; xor %%eax, %%eax" : : "m"(*counter) : "eax");
	CHECK(write(ends[0], "x", 1) == 1 && read(ends[0], &byte, 1) == 1);
	CHECK(write(ends[0], "q", 1) == 1 && wait(NULL) > 0);
}

static void await_child_tid(void)
{
	int flags = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_SETTID;
	pid_t tid = clone(end_at_once, stack + sizeof(stack), flags, NULL, NULL, NULL, &child_tid);

	usleep(100000);
	while (child_tid != tid)
		usleep(1000);
}

int main(int argc, char **argv)
{
	if (strcmp(argv[1], "file") == 0)
		read_what_another_process_stores();
	else
		await_child_tid();
	return 0;
}

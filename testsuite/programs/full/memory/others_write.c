/* For a while, its memory changes in the way that the argument names. */
#include "common.h"

#include <linux/aio_abi.h>
#include <sched.h>
#include <sys/shm.h>

static int set_flag(void *flag)
{
	*(char *)flag = 1;
	return 0;
}

static void changed_file(void)
{
	int fd = make_open_file("data", 2);
	char *pages = map(NULL, 2, READ_WRITE, MAP_PRIVATE, fd);

	pages[PAGE] = 'x';
	assert(*pages == 'a');
	await_checkpoint();
	assert(pwrite(fd, "z", 1, 0) == 1);
	await_checkpoint();
	work();
	assert(pages[0] == 'z' && pages[PAGE] == 'x');
}

/* Another process opens it only after it has been mapped privately. */
static void late_writer(void)
{
	close(make_open_file("data", 1));
	char *page = map(NULL, 1, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY));

	assert(*page == 'a');
	for (char letter = 'y'; letter <= 'z'; letter++) {
		await_checkpoint();
		if (fork() == 0)
			_exit(write(open("data", O_WRONLY), &letter, 1));
		wait(NULL);
		assert(*page == letter);
		work();
	}
}

static void shared_file(void)
{
	int fd = make_open_file("data", 1);
	char *page = map(NULL, 1, READ_WRITE, MAP_SHARED, fd);

	assert(pwrite(fd, "z", 1, 0) == 1 && *page == 'z');
	munmap(page, PAGE);
}

static void segment(void)
{
	int id = shmget(IPC_PRIVATE, PAGE, 0600);
	char *one = shmat(id, NULL, 0);
	char *other = shmat(id, NULL, 0);

	shmctl(id, IPC_RMID, NULL);
	*one = 1;
	assert(*other == 1);
	shmdt(one);
	shmdt(other);
}

static void child(void)
{
	char *page = map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);

	if (fork() == 0)
		_exit(set_flag(page));
	wait(NULL);
	assert(*page == 1);
	munmap(page, PAGE);
}

static void alias(void)
{
	char *page = map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	char *again = mremap(page, 0, PAGE, MREMAP_MAYMOVE);

	*page = 1;
	assert(*again == 1);
	munmap(page, PAGE);
	munmap(again, PAGE);
}

/* The page leaves the page table, and keeps its bytes. */
static void dropped(void)
{
	char *page = map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);

	*page = 1;
	for (volatile int i = 0; i < 100000; i++)
		continue;
	assert(madvise(page, PAGE, MADV_DONTNEED) == 0 && *page == 1);
	munmap(page, PAGE);
}

static void cloned(void)
{
	static char stack[16 * PAGE];
	static char flag;

	waitpid(clone(set_flag, stack + sizeof(stack), CLONE_VM | SIGCHLD, &flag), NULL, 0);
	assert(flag);
}

static void aio(void)
{
	static char byte;
	struct iocb request = { .aio_fildes = make_open_file("data", 1),
				.aio_buf = (long)&byte,
				.aio_nbytes = 1 };
	struct iocb *requests[] = { &request };
	struct io_event event;
	aio_context_t context = 0;

	assert(syscall(SYS_io_setup, 1, &context) == 0);
	syscall(SYS_io_submit, context, 1, requests);
	syscall(SYS_io_getevents, context, 1, 1, &event, NULL);
	assert(byte == 'a');
	syscall(SYS_io_destroy, context);
}

/* Its stores leave the file's status as it is, after the first. */
static void other_mapping(void)
{
	int fd = make_open_file("data", 1);
	int stored[2], go[2];
	char byte = 0;

	assert(pipe(stored) == 0 && pipe(go) == 0);
	if (fork() == 0) {
		char *page = map(NULL, 1, READ_WRITE, MAP_SHARED, fd);

		for (*page = 'y'; write(stored[1], "", 1) && *page == 'y'; *page = 'z')
			assert(read(go[0], &byte, 1) == 1);
		_exit(0);
	}
	assert(read(stored[0], &byte, 1) == 1);
	char *page = map(NULL, 1, PROT_READ, MAP_SHARED, fd);
	assert(*page == 'y');
	await_checkpoint();
	assert(write(go[1], "", 1) == 1 && read(stored[0], &byte, 1) == 1);
	await_checkpoint();
	work();
	assert(*page == 'z');
	wait(NULL);
}

int main(int argc, char **argv)
{
	const struct {
		const char *name;
		void (*run)(void);
	} ways[] = {
		{ "changed_file", changed_file },
		{ "late_writer", late_writer },
		{ "shared_file", shared_file },
		{ "segment", segment },
		{ "child", child },
		{ "alias", alias },
		{ "dropped", dropped },
		{ "cloned", cloned },
		{ "aio", aio },
		{ "other_mapping", other_mapping },
	};

	work();
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++) {
		if (strcmp(argv[1], ways[i].name) == 0)
			ways[i].run();
	}
	work();
}

#include "tests/syscall/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	WATCHED_SIZE = 32 * RIG_PAGE_SIZE,
	GAP = 32,
	MAX_CALLS = 4096,
	MAX_DESCRIPTORS = 256,
	INTERRUPT_MICROSECONDS = 1000,
	SCRATCH_POISON = 0xcc,
};

enum mode {
	DIRECT,
	IN_PLACE,
	WITH_SCRATCH,
	MODES
};

static const char *const mode_names[MODES] = { "directly", "in place", "with scratch memory" };

/* No byte can equal both, so no write goes unseen. */
static const uint8_t poisons[] = { 0xa5, 0x5a };

struct outcome {
	long result;
	uint64_t digest; /* Of the changes. */
};

struct program_memory {
	bool is_noted[WATCHED_SIZE];
	size_t noted_size;
};

static struct {
	uint8_t *watched;
	size_t used;
	uint8_t before[WATCHED_SIZE];
	uint8_t scratch[RIG_SCRATCH_SIZE];
	struct program_memory memory;

	enum mode mode;
	const struct rig_call *call;
	enum syscall_handling handling;
	struct outcome direct[MAX_CALLS];
	size_t calls;

	bool interrupts;
	void (*meanwhile)(void *);
	void *meanwhile_argument;
} rig;

static _Noreturn void fail_call(const char *problem, long number)
{
	char message[256];

	snprintf(message, sizeof(message), "%s(%#lx, %#lx, %#lx), made %s: %s %ld",
		 syscall_info(rig.call->call.number)->name, rig.call->call.args[0],
		 rig.call->call.args[1], rig.call->call.args[2], mode_names[rig.mode], problem,
		 number);
	fail_at(rig.call->file, rig.call->line, message);
}

/* The kernel makes the copy, so that a bad address is no fault. */
bool program_copy(struct program_memory *memory, uint64_t to, uint64_t from, size_t size)
{
	struct iovec local = { (void *)to, size };
	struct iovec remote = { (void *)from, size };

	if (!to || !from)
		fail_call("the table used a null pointer, with size", size);
	return syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0) == (long)size;
}

bool program_read(struct program_memory *memory, uint64_t address, void *buffer, size_t size)
{
	return program_copy(memory, (uint64_t)buffer, address, size);
}

bool program_write(struct program_memory *memory, uint64_t address, const void *bytes, size_t size)
{
	return program_copy(memory, address, (uint64_t)bytes, size);
}

void program_note_written(struct program_memory *memory, uint64_t address, size_t size)
{
	uint64_t offset = address - (uint64_t)rig.watched;

	if (offset > WATCHED_SIZE || size > WATCHED_SIZE - offset)
		fail_call("a note goes beyond the good memory, from offset", offset);
	memset(memory->is_noted + offset, true, size);
	memory->noted_size += size;
}

static void ignore(int signal)
{
}

/* It repeats, as the first signal may come before the call. */
static void set_alarm(long microseconds)
{
	struct itimerval timer = { { 0, microseconds }, { 0, microseconds } };

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
}

static long enter_kernel(long number, const uint64_t *args)
{
	if (rig.interrupts)
		set_alarm(INTERRUPT_MICROSECONDS);
	long result = syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);

	if (result == -1)
		result = -errno;
	if (result == 0 && syscall_has(number, SYSCALL_CREATES_TASK))
		_exit(0);
	if (rig.interrupts)
		set_alarm(0);
	rig.interrupts = false;
	return result;
}

/* What the other thread stores is not the call's doing. */
static void run_other_thread(void)
{
	static uint8_t until_now[WATCHED_SIZE];

	if (!rig.meanwhile)
		return;
	memcpy(until_now, rig.watched, WATCHED_SIZE);
	rig.meanwhile(rig.meanwhile_argument);
	rig.meanwhile = NULL;
	for (size_t i = 0; i < WATCHED_SIZE; i++) {
		if (rig.watched[i] != until_now[i])
			rig.before[i] = rig.watched[i];
	}
}

static long call_through_table(const struct syscall *call)
{
	struct extent scratch = { 0 };
	struct syscall_plan plan;

	memset(&plan, SCRATCH_POISON, sizeof(plan));
	plan.call = *call;
	if (rig.mode == WITH_SCRATCH) {
		memset(rig.scratch, SCRATCH_POISON, sizeof(rig.scratch));
		scratch.start = (uint64_t)rig.scratch;
		scratch.end = scratch.start + sizeof(rig.scratch);
	}
	rig.handling = syscall_prepare(&plan, &rig.memory, scratch);
	if (rig.handling == HANDLING_UNKNOWN)
		fail_call("the table does not know number", call->number);
	if (rig.mode == IN_PLACE && memcmp(plan.kernel_args, call->args, sizeof(call->args)) != 0)
		fail_call("an argument was replaced, with handling", rig.handling);

	long result = enter_kernel(call->number, plan.kernel_args);

	if (rig.mode == WITH_SCRATCH && rig.handling == HANDLING_BLOCKING &&
	    memcmp(rig.before, rig.watched, WATCHED_SIZE) != 0)
		fail_call("the kernel wrote outside scratch memory, with result", result);
	run_other_thread();

	/* The first try stands for one that a signal cut short. */
	syscall_finish(&plan, &rig.memory, result);
	memset(&rig.memory, 0, sizeof(rig.memory));
	return syscall_finish(&plan, &rig.memory, result);
}

static uint64_t check_changes(void)
{
	uint64_t digest = 0;

	for (size_t page = 0; page < WATCHED_SIZE; page += RIG_PAGE_SIZE) {
		if (memcmp(rig.before + page, rig.watched + page, RIG_PAGE_SIZE) == 0)
			continue;
		for (size_t i = page; i < page + RIG_PAGE_SIZE; i++) {
			if (rig.watched[i] == rig.before[i])
				continue;
			if (rig.mode != DIRECT && !rig.memory.is_noted[i])
				fail_call("a change was not noted, at offset", i);
			digest = digest * 31 + (i << 8 | rig.watched[i]);
		}
	}
	return digest;
}

static void compare_with_direct(struct outcome outcome)
{
	assert_true(rig.calls < MAX_CALLS);
	struct outcome *direct = &rig.direct[rig.calls++];

	if (rig.mode == DIRECT)
		*direct = outcome;
	if (rig.call->varies)
		return;
	if (outcome.result != direct->result)
		fail_call("the direct call did not return", outcome.result);
	if (outcome.digest != direct->digest)
		fail_call("the direct call wrote other bytes, with result", outcome.result);
}

long rig_call(const struct rig_call *call)
{
	long result;

	rig.call = call;
	memcpy(rig.before, rig.watched, WATCHED_SIZE);
	if (rig.mode == DIRECT) {
		result = enter_kernel(call->call.number, call->call.args);
		run_other_thread();
	} else {
		result = call_through_table(&call->call);
	}
	if (call->expected != EITHER && MIN(result, SUCCEEDS) != call->expected)
		fail_call("it should not return", result);
	compare_with_direct((struct outcome){ result, check_changes() });
	return result;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void run_once(void (*scenario)(void), uint8_t poison)
{
	char directory[] = "syscalls-XXXXXX";
	bool was_open[MAX_DESCRIPTORS];

	for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
		was_open[fd] = fcntl(fd, F_GETFD) >= 0;
	assert_non_null(mkdtemp(directory));
	assert_int_equal(chdir(directory), 0);
	memset(rig.watched, poison, WATCHED_SIZE);
	rig.used = 0;
	rig.calls = 0;

	scenario();

	for (int fd = 0; fd < MAX_DESCRIPTORS; fd++) {
		if (!was_open[fd])
			close(fd);
	}
	assert_int_equal(chdir(".."), 0);
	assert_int_equal(nftw(directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS), 0);
}

void rig_run(void **state)
{
	if (!rig.watched) {
		rig.watched = mmap(NULL, WATCHED_SIZE + RIG_PAGE_SIZE, PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		assert_int_equal(mprotect(rig.watched, WATCHED_SIZE, PROT_READ | PROT_WRITE), 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(poisons); i++) {
		for (rig.mode = DIRECT; rig.mode < MODES; rig.mode++)
			run_once((void (*)(void)) * state, poisons[i]);
	}
}

static void *allocate(size_t size, size_t alignment)
{
	size_t start = align_up(rig.used + GAP, alignment);

	rig.used = start + size;
	assert_true(rig.used < WATCHED_SIZE - RIG_PAGE_SIZE);
	return rig.watched + start;
}

void *rig_buffer(size_t size)
{
	return allocate(size, sizeof(uint64_t));
}

void *rig_aligned_buffer(size_t size)
{
	return allocate(size, RIG_PAGE_SIZE);
}

void *rig_copy(const void *bytes, size_t size)
{
	return memcpy(rig_buffer(size), bytes, size);
}

void *rig_before_bad_page(size_t size)
{
	uint8_t *start = rig.watched + WATCHED_SIZE - size;

	return memset(start, rig.watched[0], size);
}

void rig_interrupt_next(void)
{
	rig.interrupts = true;
}

void rig_meanwhile(void (*function)(void *), void *argument)
{
	rig.meanwhile = function;
	rig.meanwhile_argument = argument;
}

void rig_assert_noted(size_t size)
{
	if (rig.mode != DIRECT)
		assert_int_equal(rig.memory.noted_size, size);
}

void rig_assert_handling(enum syscall_handling with_scratch, enum syscall_handling without)
{
	if (rig.mode != DIRECT)
		assert_int_equal(rig.handling, rig.mode == WITH_SCRATCH ? with_scratch : without);
}

int rig_file(const char *name, size_t size)
{
	int fd = open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
	FILE *stream = fdopen(dup(fd), "w");

	assert_non_null(stream);
	for (size_t i = 0; i < size; i++)
		fputc('a' + i % 23, stream);
	assert_int_equal(fclose(stream), 0);
	lseek(fd, 0, SEEK_SET);
	return fd;
}

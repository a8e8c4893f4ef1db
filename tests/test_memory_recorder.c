/* Makes a stopped child change its memory at random, and holds the checkpoints against it. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "src/process/inject.h"
#include "src/process/pages/page_tracker.h"
#include "src/process/waiter.h"
#include "src/recorder/memory/memory_recorder.h"
#include "tests/unit.h"

#define ARENA ((uint64_t)0x200000000000)
#define PAGE ((uint64_t)RECORDED_PAGE_SIZE)

enum {
	ARENA_PAGES = 48,
	FILE_PAGES = 256,
	MAX_PAGES_AT_ONCE = 8,
	STEPS = 1500,
	STEPS_PER_CHECKPOINT = 10,
	CHECKPOINTS_PER_CHECK = 4,
	THREAD = 1,
	READ_WRITE = PROT_READ | PROT_WRITE,
	ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
};

struct child {
	struct process process;
	struct task *task;
	int file;
	struct trace *trace;
	struct memory_recorder *memory;
};

/* For reading only: the mappings of a file that has a writer are left out of checkpoints. */
static int create_file(void)
{
	uint8_t page[RECORDED_PAGE_SIZE];
	AUTO_CLOSE int writer = -1;
	int reader;

	assert_ok(file_create_nameless(&writer));
	for (int i = 0; i < FILE_PAGES; i++)
		assert_ok(file_write(writer, "", memset(page, i + 1, sizeof(page)), sizeof(page)));

	AUTO_FREE char *path = text_format("/proc/self/fd/%d", writer);
	assert_ok(file_open_regular(path, NULL, &reader));
	return reader;
}

static int start_child(void **state)
{
	static struct child child;

	setenv("BACKTRAIL_PAGE_TRACKER", *state, true);
	child = (struct child){ 0 };
	child.file = create_file();
	assert_ok(waiter_init());

	pid_t pid = fork();
	if (!pid)
		_exit(pause());
	assert_int_equal(process_seize(pid, true), 0);
	assert_ok(process_init(&child.process, pid));
	assert_ok(process_add_task(&child.process, pid, &child.task));
	assert_ok(process_reopen_memory(&child.process));
	task_interrupt(child.task);
	assert_ptr_equal(process_wait(&child.process, true), child.task);
	*state = &child;
	return 0;
}

static int end_child(void **state)
{
	struct child *child = *state;

	kill(child->process.pid, SIGKILL);
	task_detach(child->task, NULL);
	process_deinit(&child->process);
	close(child->file);
	return 0;
}

static void assert_scan(struct page_tracker *tracker, uint64_t size, uint64_t first, uint64_t count)
{
	AUTO_VECTOR page_range_vector found = { 0 };

	assert_ok(page_tracker_scan(tracker, (struct page_range){ ARENA, ARENA + size },
				    PAGES_TOUCHED, &found));
	assert_int_equal(found.count, count > 0);
	vector_for_each(range, &found) {
		assert_int_equal(range->start, ARENA + first * PAGE);
		assert_int_equal(range->end, ARENA + (first + count) * PAGE);
	}
}

static void a_scan_finds_each_write_once(void **state)
{
	struct child *child = *state;
	struct page_tracker *tracker;
	const uint64_t size = GIB;

	assert_ok(page_tracker_create(child->task, &tracker));
	assert_ok(INJECT(child->task, NULL, SYS_mmap, ARENA, size, READ_WRITE,
			 ANONYMOUS | MAP_NORESERVE, -1));
	assert_ok(INJECT(child->task, NULL, SYS_madvise, ARENA, size, MADV_NOHUGEPAGE));
	assert_ok(INJECT(child->task, NULL, SYS_getrandom, ARENA + PAGE, 3 * PAGE));
	assert_scan(tracker, size, 1, 3);
	assert_scan(tracker, size, 0, 0);
	assert_ok(process_write(&child->process, ARENA + 2 * PAGE, "changed", strlen("changed")));
	assert_scan(tracker, size, 2, 1);
	assert_ok(process_write(&child->process, ARENA + 2 * PAGE, "changed", strlen("changed")));
	assert_scan(tracker, size, 2, page_tracker_sees_all_writes(tracker));
	page_tracker_destroy(tracker);
}

static void a_killed_process_has_no_pages(void **state)
{
	struct child *child = *state;
	pid_t pid = child->process.pid;
	struct page_tracker *tracker;
	siginfo_t ending;

	assert_ok(page_tracker_create(child->task, &tracker));
	assert_ok(INJECT(child->task, NULL, SYS_mmap, ARENA, PAGE, READ_WRITE,
			 ANONYMOUS | MAP_POPULATE, -1));
	task_detach(child->task, NULL);
	kill(pid, SIGKILL);
	assert_int_equal(waitid(P_PID, pid, &ending, WEXITED | WNOWAIT), 0);
	assert_scan(tracker, PAGE, 0, 0);
	page_tracker_destroy(tracker);
}

static void make_call(struct child *child, struct syscall call)
{
	struct task *task = memory_recorder_needs_stop(child->memory, &call) ? child->task : NULL;
	uint64_t result = 0;

	if (call.number == SYS_mremap)
		assert_ok(memory_recorder_prepare_remap(child->memory, task, &call));
	if (task)
		assert_ok(memory_recorder_before_syscall(child->memory, task, &call));

	struct bkt_error *error = inject_syscall(child->task, &call, &result);
	assert_ok(memory_recorder_after_syscall(child->memory, task, THREAD, &call,
						error ? -error->errnum : (long)result));
	error_free(error);
}

#define CALL(child, number, ...) make_call(child, (struct syscall){ number, { __VA_ARGS__ } })

static uint64_t random_address(void)
{
	return ARENA + random() % (ARENA_PAGES - MAX_PAGES_AT_ONCE) * PAGE;
}

static uint64_t random_size(void)
{
	return (1 + random() % MAX_PAGES_AT_ONCE) * PAGE - random() % 2;
}

static void change_memory(struct child *child)
{
	enum {
		MAP,
		MAP_A_FILE,
		UNMAP,
		PROTECT,
		DISCARD,
		RESIZE,
		MOVE,
		WRITE,
		REWRITE,
		KINDS
	};
	static const int rights[] = { PROT_NONE, PROT_READ, READ_WRITE, READ_WRITE };
	uint64_t address = random_address();
	uint64_t size = random_size();

	switch (random() % KINDS) {
	case MAP:
		CALL(child, SYS_mmap, address, size, READ_WRITE, ANONYMOUS, -1);
		break;
	case MAP_A_FILE:
		CALL(child, SYS_mmap, address, size, READ_WRITE, MAP_PRIVATE | MAP_FIXED,
		     child->file, random() % ARENA_PAGES * PAGE);
		break;
	case UNMAP:
		CALL(child, SYS_munmap, address, PAGE);
		break;
	case PROTECT:
		CALL(child, SYS_mprotect, address, size, rights[random() % ARRAY_SIZE(rights)]);
		break;
	case DISCARD:
		CALL(child, SYS_madvise, address, size / 2, MADV_DONTNEED);
		break;
	case RESIZE:
		CALL(child, SYS_mremap, address, size / 2 + 1, random_size());
		break;
	case MOVE:
		CALL(child, SYS_mremap, address, size / 2 + 1, random_size(),
		     MREMAP_MAYMOVE | MREMAP_FIXED, random_address());
		break;
	case WRITE:
		CALL(child, SYS_getrandom, address, size);
		break;
	default:
		CALL(child, SYS_pread64, child->file, address, size);
		break;
	}
}

/* The file is read directly, and only the original of a page that was written must be stored. */
static bool recorded_page(struct child *child, size_t index, uint64_t address, uint8_t *bytes)
{
	struct values *values = child->trace->values;
	const struct checkpoint *checkpoint;
	page_id content;

	assert_ok(values_checkpoint(values, index, &checkpoint));
	assert_ok(values_page_at(values, index, address, &content));
	vector_for_each(region, &checkpoint->regions) {
		uint64_t offset = region->offset + address - region->start;

		if (address < region->start || address >= region->end)
			continue;
		memset(bytes, 0, PAGE);
		if (region->file)
			assert_ok(file_read_at(child->file, "", bytes, PAGE, offset));
		if (region->file && content)
			assert_int_equal(values_file_page(values, region->file, offset),
					 page_id_of(bytes));
		if (content)
			assert_ok(values_read_page(values, content, bytes));
		return true;
	}
	return false;
}

static void assert_last_checkpoint_is_true(struct child *child)
{
	size_t index = values_checkpoint_count(child->trace->values) - 1;

	for (uint64_t address = ARENA; address < ARENA + ARENA_PAGES * PAGE; address += PAGE) {
		uint8_t real[RECORDED_PAGE_SIZE];
		uint8_t recorded[RECORDED_PAGE_SIZE];
		bool is_mapped = process_read(&child->process, address, real, PAGE);

		assert_int_equal(recorded_page(child, index, address, recorded), is_mapped);
		if (is_mapped)
			assert_int_equal(page_id_of(recorded), page_id_of(real));
	}
}

static void assert_only_program_is_whole(const struct values *values)
{
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
	size_t whole_count = 0;

	for (uint32_t id = 1; id <= values_file_count(values); id++) {
		struct recorded_file file = values_file(values, id);

		if (!file.is_whole)
			continue;
		whole_count++;
		assert_string_equal(file.path, program);
		for (uint64_t offset = 0; offset < file.size; offset += PAGE)
			assert_int_not_equal(values_file_page(values, id, offset), 0);
	}
	assert_int_equal(whole_count, 1);
}

static void checkpoints_hold_what_the_process_does(void **state)
{
	struct child *child = *state;
	struct checkpoint_thread thread = { .id = THREAD, .number = 1 };
	checkpoint_thread_vector threads = { .items = &thread, .count = 1 };
	size_t taken = 0;

	srandom(1);
	assert_ok(trace_create(ISA_X86_64, NULL, &child->trace));
	assert_ok(values_create(&child->trace->values));
	assert_ok(memory_recorder_create(child->task, child->trace, &child->memory));
	assert_ok(memory_recorder_checkpoint(child->memory, CHECKPOINT_BASE, &threads));
	for (int step = 1; step <= STEPS; step++) {
		change_memory(child);
		if (step % STEPS_PER_CHECKPOINT)
			continue;

		bool checks = ++taken % CHECKPOINTS_PER_CHECK == 0;
		assert_ok(memory_recorder_checkpoint(
			child->memory, checks ? CHECKPOINT_NEEDED : CHECKPOINT_DUE, &threads));
		if (checks)
			assert_last_checkpoint_is_true(child);
	}
	assert_int_equal(values_loss_count(child->trace->values), 0);
	assert_ok(memory_recorder_destroy(child->memory));
	assert_only_program_is_whole(child->trace->values);
	trace_destroy(child->trace);
}

#ifdef __SANITIZE_ADDRESS__
#define HAS_SHADOW_MEMORY
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_SHADOW_MEMORY
#endif
#endif

#define WITH_TRACKER(test, tracker)                                                                \
	{                                                                                          \
#test " (" tracker ")", test, start_child, end_child, (char[])                     \
		{                                                                                  \
			tracker                                                                    \
		}                                                                                  \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_TRACKER(a_scan_finds_each_write_once, "auto"),
		WITH_TRACKER(a_scan_finds_each_write_once, "hash"),
		WITH_TRACKER(a_killed_process_has_no_pages, "auto"),
		WITH_TRACKER(a_killed_process_has_no_pages, "hash"),
		WITH_TRACKER(checkpoints_hold_what_the_process_does, "auto"),
/* The child has our shadow memory, and to list its terabytes page by page takes minutes. */
#ifndef HAS_SHADOW_MEMORY
		WITH_TRACKER(checkpoints_hold_what_the_process_does, "hash"),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/*
 * Opens the input as a trace, and reads all of it back. One that begins with a brace is the files
 * of an LLDB bundle. The seeds trace the program that seed_perf_data.sh builds.
 */
#include <errno.h>
#include <sys/mman.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/open.h"
#include "replay/history/query/cursor.h"
#include "tests/fuzz/input_files.h"
#include "tests/fuzz/opencsd_leak.h"

#define CODE_DIRECTORY "tests/fuzz/perf_data.code"

enum {
	NEWEST_SHARE = 8, /* One in so many inputs is opened as with --newest. */
};

static const char *const bundle_names[] = { "trace.json", "switches", "trace.pt", NULL };

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	make_input_directory(bundle_names);
	return 0;
}

static void require(struct bkt_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "%s\n", error->message);
	abort();
}

static struct bkt_error *count_run(void *context, uint64_t number, const struct run *run)
{
	*(uint64_t *)context += run->count;
	return NULL;
}

static void check_history(struct history *history)
{
	struct history_stats stats = history_stats(history);
	uint64_t count = 0;
	struct history_visitor visitor = { .run = count_run, .context = &count };

	if (stats.first < stats.end)
		require(history_visit(history, stats.first, stats.end - 1, &visitor, NULL));
	if (count != stats.end - stats.first - stats.gaps)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct code_file program = { .path = CODE_DIRECTORY "/branches", .is_elf = true };
	struct input_options options = { .code_files = { &program, 1, 1 } };
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
	AUTO_FREE char *path = text_format("/proc/self/fd/%d", fd);
	bool is_bundle = size && *bytes == '{';
	struct trace *trace = NULL;

	if (fd < 0 || !path)
		require(error_system(errno, "cannot make the input file"));
	if (is_bundle)
		write_input_files(bytes, size);
	else
		require(file_write(fd, path, bytes, size));
	options.newest_size = size % NEWEST_SHARE == 1 ? size / NEWEST_SHARE : 0;
	options.code_files.count = access(program.path, R_OK) == 0;

	struct bkt_error *error =
		trace_open(is_bundle ? input_directory : path, &options, NULL, &trace);
	if (error) {
		error_free(error);
		return 0;
	}
	vector_for_each(thread, &trace->threads)
		check_history((*thread)->history);
	trace_destroy(trace);
	return 0;
}

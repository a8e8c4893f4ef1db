/* Opens a CoreSight snapshot. The input is its files in the order of the table below. */
#include "replay/format/open.h"
#include "tests/fuzz/input_files.h"
#include "tests/fuzz/opencsd_leak.h"

static const char *const file_names[] = {
	"snapshot.ini", "trace.ini", "cpu_16.ini", "etm_16.ini", "program", "trace.bin", NULL,
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	make_input_directory(file_names);
	return 0;
}

/* Most changes to the .ini files are refused early, so half of all go to the last file. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed)
{
	size_t start = 0;

	while (seed % 2) {
		const uint8_t *cut =
			memmem(data + start, size - start, SEPARATOR, strlen(SEPARATOR));
		size_t next = cut ? (size_t)(cut - data) + strlen(SEPARATOR) : limit;

		if (next >= limit)
			break;
		start = next;
	}
	return start + LLVMFuzzerMutate(data + start, size - start, limit - start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct trace *trace = NULL;

	write_input_files(data, size);
	error_free(trace_open(input_directory, NULL, NULL, &trace));
	trace_destroy(trace);
	return 0;
}

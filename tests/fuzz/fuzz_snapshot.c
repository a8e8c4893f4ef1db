/*
 * Opens a CoreSight snapshot. The input is its files in the order of the table below, with
 * SEPARATOR between them.
 */
#include "replay/base/text.h"
#include "replay/format/open.h"
#include "tests/fuzz/opencsd_leak.h"

#define SEPARATOR "\n=====\n"

static const char *const file_names[] = {
	"snapshot.ini", "trace.ini", "cpu_16.ini", "etm_16.ini", "program", "trace.bin",
};

static char directory[] = P_tmpdir "/fuzz-snapshot-XXXXXX";

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed);

static void remove_directory(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(file_names); i++) {
		AUTO_FREE char *path = text_format("%s/%s", directory, file_names[i]);

		unlink(path);
	}
	rmdir(directory);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	if (!mkdtemp(directory) || atexit(remove_directory) != 0)
		abort();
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

static void write_file(const char *name, const uint8_t *bytes, size_t size)
{
	AUTO_FREE char *path = text_format("%s/%s", directory, name);

	/* Some file systems write a truncated file to disk at once. */
	unlink(path);

	AUTO_FCLOSE FILE *file = fopen(path, "we");
	if (!file || fwrite(bytes, 1, size, file) != size)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = data + size;
	struct trace *trace = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(file_names); i++) {
		const uint8_t *cut =
			memmem(data, (size_t)(end - data), SEPARATOR, strlen(SEPARATOR));

		write_file(file_names[i], data, (size_t)((cut ? cut : end) - data));
		data = cut ? cut + strlen(SEPARATOR) : end;
	}
	error_free(trace_open(directory, NULL, NULL, &trace));
	trace_destroy(trace);
	return 0;
}

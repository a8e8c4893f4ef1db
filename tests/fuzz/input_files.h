/* For formats that are directories: an input is their files, with SEPARATOR between them. */
#ifndef BACKTRAIL_TESTS_FUZZ_INPUT_FILES_H
#define BACKTRAIL_TESTS_FUZZ_INPUT_FILES_H

#include "replay/base/text.h"

#define SEPARATOR "\n=====\n"

static char input_directory[] = P_tmpdir "/fuzz-input-XXXXXX";
static const char *const *input_names;

static void remove_input_directory(void)
{
	for (const char *const *name = input_names; *name; name++) {
		AUTO_FREE char *path = text_format("%s/%s", input_directory, *name);

		unlink(path);
	}
	rmdir(input_directory);
}

/* NAMES ends with NULL. */
static void make_input_directory(const char *const *names)
{
	input_names = names;
	if (!mkdtemp(input_directory) || atexit(remove_input_directory) != 0)
		abort();
}

static void write_input_file(const char *name, const uint8_t *bytes, size_t size)
{
	AUTO_FREE char *path = text_format("%s/%s", input_directory, name);

	/* Some file systems write a truncated file to disk at once. */
	unlink(path);

	AUTO_FCLOSE FILE *file = fopen(path, "we");
	if (!file || fwrite(bytes, 1, size, file) != size)
		abort();
}

static void write_input_files(const uint8_t *data, size_t size)
{
	const uint8_t *end = data + size;

	for (const char *const *name = input_names; *name; name++) {
		const uint8_t *cut =
			memmem(data, (size_t)(end - data), SEPARATOR, strlen(SEPARATOR));

		write_input_file(*name, data, (size_t)((cut ? cut : end) - data));
		data = cut ? cut + strlen(SEPARATOR) : end;
	}
}

#endif

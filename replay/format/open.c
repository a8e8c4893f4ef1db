#include "replay/format/open.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/format.h"
#include "replay/image/symbol_files.h"

enum {
	COPY_SIZE = 64 * 1024
};

static const struct input_options no_options;

/* In the order in which they are tried: a format with no magic number comes last. */
static const struct format *const formats[] = {
	&trail_format, &perf_format, &snapshot_format, &bundle_format, &raw_pt_format, NULL,
};

/* Reads until BUFFER is full or the stream ends. */
static struct bkt_error *read_stream(const struct input *input, uint8_t *buffer, size_t size,
				     size_t *ret)
{
	for (*ret = 0; *ret < size;) {
		ssize_t got = read(input->fd, buffer + *ret, size - *ret);

		if (got == 0)
			break;
		if (got < 0 && errno != EINTR)
			return error_system(errno, "cannot read %s", input->path);
		*ret += MAX(got, 0);
		TRY(observer_progress(input->observer, "Reading", input->size + *ret, 0));
	}
	return NULL;
}

static struct bkt_error *copy_stream(struct input *input, int copy)
{
	static const char copy_name[] = "the temporary copy of the trace";
	AUTO_FREE uint8_t *buffer = malloc(COPY_SIZE);
	size_t size = input->head_size;

	if (!buffer)
		return error_no_memory();
	TRY(file_write(copy, copy_name, input->head, size));
	for (input->size = size; size; input->size += size) {
		TRY(read_stream(input, buffer, COPY_SIZE, &size));
		TRY(file_write(copy, copy_name, buffer, size));
	}
	input->fd = copy;
	return NULL;
}

static struct bkt_error *unrecognised(const struct input *input)
{
	if (input->is_directory && faccessat(input->fd, "perf.data", F_OK, 0) == 0)
		return error_new(BKT_ERROR_BAD_DATA, "%s is a directory; name the perf.data in it",
				 input->path);
	if (input->is_directory)
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s is a directory, but not a CoreSight snapshot or one that perf "
				 "or LLDB wrote, and it has no .trail files",
				 input->path);
	if (!input->head_size)
		return error_new(BKT_ERROR_BAD_DATA, "%s is empty", input->path);
	return error_new(BKT_ERROR_BAD_DATA,
			 "%s is not a .trail file, a perf.data file or raw Intel PT", input->path);
}

static struct bkt_error *read_as(const struct format *format, const struct input *input,
				 struct trace **ret)
{
	struct trace *trace = NULL;
	struct bkt_error *error = format->read(input, &trace);

	if (!error)
		error = trace_set_fact(trace, "format", "%s", format->name);
	if (error) {
		trace_destroy(trace);
		return error;
	}
	*ret = trace;
	return NULL;
}

static struct bkt_error *read_input(struct input *input, struct trace **ret)
{
	AUTO_FREE uint8_t *head = malloc(INPUT_HEAD_SIZE);
	AUTO_CLOSE int copy = -1;
	struct stat status;

	if (!head)
		return error_no_memory();
	if (fstat(input->fd, &status) < 0)
		return error_system(errno, "cannot read %s", input->path);
	if (isatty(input->fd))
		return error_new(BKT_ERROR_INVALID, "%s is a terminal, not a trace", input->path);

	bool is_stream = !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
	input->is_directory = S_ISDIR(status.st_mode);
	input->head = head;
	if (is_stream) {
		TRY(read_stream(input, head, INPUT_HEAD_SIZE, &input->head_size));
		input->size = input->head_size;
	} else if (!input->is_directory) {
		input->size = (uint64_t)status.st_size;
		TRY(file_read_up_to(input->fd, input->path, head, INPUT_HEAD_SIZE, 0,
				    &input->head_size));
	}

	const struct format *const *format = formats;
	while (*format && !(*format)->recognises(input))
		format++;
	if (!*format)
		return unrecognised(input);
	if (is_stream) {
		TRY(file_create_nameless(&copy));
		TRY(copy_stream(input, copy));
	}
	TRY(read_as(*format, input, ret));
	if (S_ISREG(status.st_mode))
		(*ret)->written = status.st_mtim;
	return NULL;
}

static struct bkt_error *open_path(const char *path, const struct input_options *options,
				   const struct observer *observer, struct trace **ret)
{
	bool is_stdin = strcmp(path, "-") == 0;
	AUTO_CLOSE int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
				     : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct input input = {
		.path = is_stdin ? "standard input" : path,
		.fd = fd,
		.options = options ? options : &no_options,
		.observer = observer,
	};

	if (fd < 0)
		return error_system(errno, "cannot open %s", input.path);
	return read_input(&input, ret);
}

static int is_trail_name(const struct dirent *entry)
{
	return text_ends_with(entry->d_name, ".trail") && entry->d_type != DT_DIR;
}

bool is_process_tree(const char *path)
{
	DIR *directory = opendir(path);
	const struct dirent *entry = NULL;

	if (!directory)
		return false;
	while ((entry = readdir(directory)) && !is_trail_name(entry))
		continue;
	closedir(directory);
	return entry && !snapshot_format.recognises(&(struct input){ path, .is_directory = true });
}

static struct bkt_error *add_file(const char *directory, const char *name,
				  const struct observer *observer, process_info_vector *processes)
{
	AUTO_FREE char *path = text_format("%s/%s", directory, name);
	struct trace *trace = NULL;

	if (!path)
		return error_no_memory();

	struct bkt_error *error = open_path(path, NULL, NULL, &trace);
	if (error) {
		observer_notice(observer, "warning: %s.", error->message);
		error_free(error);
		return NULL;
	}
	error = process_tree_add(processes, trace, name);
	trace_destroy(trace);
	return error;
}

struct bkt_error *process_tree_open(const char *path, const struct observer *observer,
				    process_info_vector *ret)
{
	AUTO_FREE struct dirent **entries = NULL;
	struct bkt_error *error = NULL;
	int count = scandir(path, &entries, is_trail_name, alphasort);

	if (count < 0)
		return error_system(errno, "cannot read %s", path);
	for (int i = 0; i < count; i++) {
		error = error ?: observer_progress(observer, "Reading", i, count);
		error = error ?: add_file(path, entries[i]->d_name, observer, ret);
		free(entries[i]);
	}
	process_tree_finish(ret);
	if (!error && !ret->count)
		return error_new(BKT_ERROR_BAD_DATA, "no recording in %s can be opened", path);
	return error;
}

/* If none failed, the outermost is the job itself. */
static const struct process_info *most_interesting(const process_info_vector *processes)
{
	const struct process_info *best = NULL;

	vector_for_each(process, processes) {
		if (!process->file)
			continue;

		bool both_are_well =
			best && best->failure == FAILURE_NONE && process->failure == FAILURE_NONE;
		if (!best || (both_are_well ? process->depth < best->depth
					    : compare_failures(process, best) < 0))
			best = process;
	}
	return best;
}

static struct bkt_error *open_file_or_tree(const char *path, const struct input_options *options,
					   const struct observer *observer, struct trace **ret)
{
	CLEANUP(process_infos_deinit) process_info_vector processes = { 0 };

	if (strcmp(path, "-") == 0 || !is_process_tree(path))
		return open_path(path, options, observer, ret);
	TRY(process_tree_open(path, observer, &processes));

	const struct process_info *chosen = most_interesting(&processes);
	const char *separator = text_ends_with(path, "/") ? "" : "/";
	AUTO_FREE char *file = text_format("%s%s%s", path, separator, chosen->file);
	if (!file)
		return error_no_memory();
	observer_notice(observer, "Opening %s, %s.", file,
			chosen->failure == FAILURE_NONE ? "the outermost process, as none failed"
							: "the first process that failed");
	return open_path(file, options, observer, ret);
}

bool trace_is_trail(const struct trace *trace)
{
	return strcmp(trace_fact(trace, "format"), trail_format.name) == 0;
}

bool trace_is_newest_part(const struct trace *trace)
{
	return !trace_is_trail(trace) && trace_find_fact(trace, FACT_DECODED_PART);
}

static void warn_of_unused_size(const struct trace *trace, const struct input_options *options)
{
	bool is_pt = !trace_is_trail(trace) && strcmp(trace_fact(trace, "source"), "pt") == 0;

	if (options->newest_size && !options->whole_size && !is_pt)
		observer_notice(trace->observer,
				"--newest is for Intel PT only, so all of this trace is read");
}

static struct bkt_error *find_files(struct trace *trace, const struct input_options *options)
{
	image_use_debuginfod(trace->image);
	if (options->symfs)
		TRY(image_set_sysroot(trace->image, options->symfs));
	/* Other formats have needed their files, and taken them, in order to be decoded. */
	if (!trace_is_trail(trace))
		return image_fetches(trace->image) ? trace_find_files_again(trace) : NULL;
	vector_for_each(file, &options->code_files) {
		struct bkt_error *error =
			file->is_elf ? image_give_file(trace->image, file->path) : NULL;

		if (options->is_shared && image_refused_file(error))
			error_free(TAKE(error));
		TRY(error);
	}
	return trace_adopt_symbols(trace);
}

struct bkt_error *trace_open(const char *path, const struct input_options *options,
			     const struct observer *observer, struct trace **ret)
{
	struct trace *trace = NULL;

	TRY(open_file_or_tree(path, options, observer, &trace));
	assert(trace);
	warn_of_unused_size(trace, options ?: &no_options);

	struct bkt_error *error = find_files(trace, options ?: &no_options);
	if (error)
		trace_destroy(trace);
	else
		*ret = trace;
	return error;
}

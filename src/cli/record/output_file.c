#include "src/cli/record/output_file.h"

#include <errno.h>

#include "replay/base/text.h"

enum {
	/* Leaves room in a file's name for the numbers and the suffix. */
	MAX_PROGRAM_NAME = 200
};

static const char suffix[] = ".trail";

char *output_default_path(const char *directory, const char *program, pid_t pid, const char *ending)
{
	const char *separator = !directory || text_ends_with(directory, "/") ? "" : "/";

	return text_format("%s%s%.*s.%d%s", directory ?: "", separator, MAX_PROGRAM_NAME, program,
			   pid, ending);
}

struct bkt_error *output_file_set_path(struct output_file *file, char *path)
{
	if (!path)
		return error_no_memory();
	if (file->stream && !file->draft_path && strcmp(path, file->path) != 0)
		file->draft_path = TAKE(file->path);
	free(file->path);
	file->path = path;
	return NULL;
}

void output_file_discard(struct output_file *file)
{
	trace_stream_discard(TAKE(file->stream));
	free(TAKE(file->draft_path));
}

void output_file_deinit(struct output_file *file)
{
	saver_wait(&file->copy_saver);
	output_file_discard(file);
	free(file->path);
}

struct bkt_error *output_file_stream(struct output_file *file, struct trace *trace, bool is_draft)
{
	if (is_draft) {
		file->draft_path = text_format("%s.%d.part", file->path, getpid());
		if (!file->draft_path)
			return error_no_memory();
	}
	return trace_stream_start(trace, file->draft_path ?: file->path, &file->stream);
}

struct bkt_error *output_file_flush(struct output_file *file)
{
	time_t now = time(NULL);

	if (!file->stream || now == file->flushed_at)
		return NULL;
	file->flushed_at = now;
	return trace_stream_flush(file->stream);
}

static struct bkt_error *save_numbered(const struct output_file *file, struct trace *trace)
{
	size_t stem =
		strlen(file->path) - (text_ends_with(file->path, suffix) ? strlen(suffix) : 0);
	AUTO_FREE char *path =
		text_format("%.*s.%u%s", (int)stem, file->path, file->copies, suffix);

	if (!path)
		return error_no_memory();
	TRY(trace_save(trace, path, NULL));
	output_notice(file->output, "backtrail: saved %s", path);
	return NULL;
}

static void save_in_background(void *context, struct trace *trace)
{
	const struct output_file *file = context;
	struct bkt_error *error = save_numbered(file, trace);

	if (error)
		output_error(file->output, error_wrap(error, "backtrail"));
}

struct bkt_error *output_file_save_copy(struct output_file *file, struct trace *trace)
{
	file->copies++;
	return trace->values ? saver_start(&file->copy_saver, trace, save_in_background, file)
			     : save_numbered(file, trace);
}

static void replace_path(struct output_file *file, char *path)
{
	free(file->path);
	file->path = path;
}

/* The start of a recording must not take the place of a whole one. */
static struct bkt_error *save_start(struct output_file *file, struct trace *trace)
{
	char *path;

	if (!file->stream)
		TRY(trace_stream_start(trace, file->path, &file->stream));
	TRY(trace_stream_finish_beside(TAKE(file->stream), &path));
	if (path)
		replace_path(file, path);
	output_notice(file->output, "backtrail: %s holds only the start of the recording",
		      file->path);
	return NULL;
}

static const struct observer *observer_of(const struct output_file *file)
{
	return file->ignores_interrupts ? NULL : &file->output->observer;
}

static struct bkt_error *save_as_asked(struct output_file *file, struct trace *trace)
{
	if (trace_why_cut_short(trace))
		return save_start(file, trace);
	if (!file->stream)
		return trace_save(trace, file->path, observer_of(file));
	TRY(trace_stream_finish(TAKE(file->stream)));
	if (file->draft_path && rename(file->draft_path, file->path) < 0)
		return error_system(errno, "cannot rename %s", file->draft_path);
	return NULL;
}

static bool save_elsewhere(struct output_file *file, struct trace *trace)
{
	char *path = NULL;
	struct bkt_error *error = trace_save_anywhere(trace, observer_of(file), &path);

	if (error) {
		output_error(file->output,
			     error_wrap(error, "backtrail: cannot save it anywhere else"));
		return false;
	}
	replace_path(file, path);
	output_notice(file->output, "backtrail: saved %s instead", path);
	return true;
}

void output_file_save(struct output_file *file, struct trace *trace)
{
	if (file->has_tried_to_save)
		return;
	file->has_tried_to_save = true;

	struct bkt_error *error = save_as_asked(file, trace);
	file->is_saved = !error;
	if (!error)
		return;

	bool was_interrupted = error->code == BKT_ERROR_INTERRUPTED;
	file->has_failed = true;
	output_error(file->output, error_wrap(error, "backtrail"));
	file->is_saved = !was_interrupted && save_elsewhere(file, trace);
}

/* The public interface to traces and their code. */
#include "replay/api/handle.h"
#include "replay/api/ring.h"
#include "replay/api/value_client.h"
#include "replay/format/code_files.h"
#include "replay/format/open.h"
#include "replay/format/trail/save.h"

enum {
	MAX_WARNINGS = 1000,
};

static void keep_warning(void *context, const char *message)
{
	struct bkt_trace *handle = context;

	if (handle->warnings.count == MAX_WARNINGS)
		return;

	char *copy = strdup(message);
	struct bkt_error *error = copy ? vector_push(&handle->warnings, copy) : NULL;
	if (error)
		free(copy);
	error_free(error);
}

const char *bkt_trace_warning(const struct bkt_trace *trace, size_t index)
{
	return index < trace->warnings.count ? trace->warnings.items[index] : NULL;
}

static struct bkt_trace *new_handle(void)
{
	struct bkt_trace *handle = calloc(1, sizeof(*handle));

	if (handle)
		handle->observer = (struct observer){ .notice = keep_warning, .context = handle };
	return handle;
}

static struct bkt_error *hand_over(struct bkt_trace *handle, struct bkt_error *error,
				   struct bkt_trace **ret)
{
	if (error)
		bkt_trace_close(handle);
	else
		*ret = handle;
	return error;
}

struct bkt_error *bkt_trace_open(const char *path, const char *symfs, struct bkt_trace **ret)
{
	struct input_options options = { .symfs = symfs };
	struct bkt_trace *handle = new_handle();

	if (!handle)
		return error_no_memory();
	return hand_over(handle, trace_open(path, &options, &handle->observer, &handle->trace),
			 ret);
}

struct bkt_error *bkt_trace_create(struct bkt_trace **ret)
{
	struct bkt_trace *handle = new_handle();

	if (!handle)
		return error_no_memory();
	handle->space_version = 1;

	struct bkt_error *error = trace_create(ISA_X86_64, &handle->observer, &handle->trace);
	return hand_over(handle, error ?: track_set_create(handle->trace, &handle->tracks), ret);
}

void bkt_trace_close(struct bkt_trace *trace)
{
	if (!trace)
		return;
	vector_for_each(ring, &trace->rings)
		api_ring_destroy(*ring);
	vector_deinit(&trace->rings);
	value_client_destroy(trace->values);
	track_set_destroy(trace->tracks);
	trace_destroy(trace->trace);
	vector_for_each(warning, &trace->warnings)
		free(*warning);
	vector_deinit(&trace->warnings);
	free(trace);
}

struct bkt_error *bkt_trace_save(struct bkt_trace *trace, const char *path)
{
	return trace_save(trace->trace, path, &trace->observer);
}

const struct bkt_thread *bkt_trace_thread(struct bkt_trace *trace, size_t index)
{
	if (index >= trace->trace->threads.count)
		return NULL;

	const struct trace_thread *thread = trace->trace->threads.items[index];
	struct history_stats stats = history_stats(thread->history);
	trace->thread = (struct bkt_thread){
		.id = thread->id,
		.tid = thread->tid,
		.name = thread->name,
		.first = stats.first,
		.last = stats.end - 1,
		.gaps = stats.gaps,
		.restarts = stats.generation,
	};
	return &trace->thread;
}

struct bkt_error *bkt_trace_add_elf(struct bkt_trace *trace, const char *path, uint64_t address)
{
	struct code_file file = { path, .is_elf = true, .has_address = address != 0, address };

	TRY(handle_check_created(trace));
	trace->space_version++;
	return code_file_map_x86(trace->trace, &file);
}

struct bkt_error *bkt_trace_add_code(struct bkt_trace *trace, const char *name, const void *bytes,
				     size_t size, uint64_t address)
{
	TRY(handle_check_created(trace));
	trace->space_version++;
	return code_bytes_map(trace->trace, name, bytes, size, address);
}

#include "replay/trace.h"

#include <inttypes.h>
#include <stdarg.h>
#include <time.h>

#include "replay/base/text.h"
#include "replay/history/store/saved.h"
#include "replay/image/symbol_files.h"
#include "replay/packed_files.h"
#include "replay/values/values.h"

/* These are kept as facts, which every release saves and shows. */
static const char condition_fact[] = "condition";
static const char cut_short[] = "cut short";
static const char dropped_fact[] = "dropped";
static const char started_fact[] = "started";

/* The time of "started", which nanoseconds and "Z" follow, as in RFC 3339. */
#define SECONDS_FORMAT "%Y-%m-%dT%H:%M:%S"

struct bkt_error *trace_create(enum isa isa, const struct observer *observer, struct trace **ret)
{
	struct trace *trace = calloc(1, sizeof(*trace));
	if (!trace)
		return error_no_memory();
	trace->isa = isa;
	trace->observer = observer;

	struct bkt_error *error = image_create(observer, &trace->image);
	if (!error)
		error = run_table_create(trace->image, &trace->runs);
	if (!error)
		error = store_create(trace->runs, observer, &trace->store);
	if (error) {
		trace_destroy(trace);
		return error;
	}
	*ret = trace;
	return NULL;
}

void trace_destroy(struct trace *trace)
{
	if (!trace)
		return;
	trace_clear_threads(trace);
	values_destroy(trace->values);
	store_destroy(trace->store);
	run_table_destroy(trace->runs);
	if (trace->image)
		image_destroy(trace->image);
	packed_files_destroy(trace->packed);
	space_deinit(&trace->space);
	vector_deinit(&trace->auxv);
	vector_for_each(fact, &trace->facts) {
		free(fact->name);
		free(fact->value);
	}
	vector_deinit(&trace->facts);
	free(trace);
}

struct bkt_error *trace_add_thread(struct trace *trace, uint32_t id, int32_t pid, int32_t tid,
				   struct trace_thread **ret)
{
	uint32_t highest = trace->threads.count ? (*vector_last(&trace->threads))->id : 0;

	if (!id)
		id = highest + 1;
	if (id <= highest)
		return error_new(BKT_ERROR_INVALID, "thread %u is out of order", id);
	TRY(vector_reserve(&trace->threads, trace->threads.count + 1));

	AUTO_FREE struct trace_thread *thread = calloc(1, sizeof(*thread));
	if (!thread)
		return error_no_memory();
	TRY(history_create(trace->store, &thread->history));
	thread->history->thread_id = id;
	thread->id = id;
	thread->pid = pid;
	thread->tid = tid;
	*ret = thread;
	trace->threads.items[trace->threads.count++] = TAKE(thread);
	return NULL;
}

struct trace_thread *trace_find_thread(const struct trace *trace, uint32_t id)
{
	size_t index = vector_partition(thread, &trace->threads, (*thread)->id < id);

	if (index == trace->threads.count || trace->threads.items[index]->id != id)
		return NULL;
	return trace->threads.items[index];
}

struct bkt_error *trace_drop_thread(struct trace *trace, struct trace_thread *thread)
{
	size_t index = vector_partition(each, &trace->threads, (*each)->id < thread->id);

	vector_remove(&trace->threads, index, 1);
	history_destroy(thread->history);
	free(thread);
	return trace_set_dropped_threads(trace, trace_dropped_threads(trace) + 1);
}

static void remove_fact(struct trace *trace, const char *name)
{
	for (size_t i = trace->facts.count; i-- > 0;) {
		if (strcmp(trace->facts.items[i].name, name) != 0)
			continue;
		free(trace->facts.items[i].name);
		free(trace->facts.items[i].value);
		vector_remove(&trace->facts, i, 1);
	}
}

void trace_clear_threads(struct trace *trace)
{
	vector_for_each(thread, &trace->threads) {
		history_destroy((*thread)->history);
		free(*thread);
	}
	vector_deinit(&trace->threads);
	vector_deinit(&trace->usage.retired);
	trace->usage.timestamps_size = 0;
	trace->usage.told_of_threads = false;
	remove_fact(trace, dropped_fact);
	remove_fact(trace, FACT_CHAOS_SEED);
	remove_fact(trace, condition_fact);
	if (!trace->store)
		return;
	trace->store->told_of_limit = false;
	/* No chunk is left in it, so the trace may be streamed anew. */
	if (!trace->store->sink.take && trace->store->file >= 0) {
		close(trace->store->file);
		trace->store->file = -1;
	}
}

struct bkt_error *trace_set_fact(struct trace *trace, const char *name, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *value = text_vformat(format, arguments);
	va_end(arguments);
	if (!value)
		return error_no_memory();
	vector_for_each(fact, &trace->facts) {
		if (strcmp(fact->name, name) == 0) {
			free(fact->value);
			fact->value = TAKE(value);
			return NULL;
		}
	}

	AUTO_FREE char *name_copy = strdup(name);
	if (!name_copy)
		return error_no_memory();
	return vector_push(&trace->facts, (struct trace_fact){ TAKE(name_copy), TAKE(value) });
}

const char *trace_find_fact(const struct trace *trace, const char *name)
{
	vector_for_each(fact, &trace->facts) {
		if (strcmp(fact->name, name) == 0)
			return fact->value;
	}
	return NULL;
}

const char *trace_fact(const struct trace *trace, const char *name)
{
	return trace_find_fact(trace, name) ?: "";
}

struct bkt_error *trace_cut_short(struct trace *trace, const char *cause)
{
	if (trace_why_cut_short(trace))
		return NULL;
	return trace_set_fact(trace, condition_fact, "%s%s%s", cut_short, cause ? ": " : "",
			      cause ?: "");
}

const char *trace_why_cut_short(const struct trace *trace)
{
	const char *condition = trace_fact(trace, condition_fact);

	if (!text_starts_with(condition, cut_short))
		return NULL;

	const char *cause = condition + strlen(cut_short);
	return *cause ? cause + strspn(cause, ": ") : "its file was not written to the end";
}

uint64_t trace_dropped_threads(const struct trace *trace)
{
	const int decimal = 10;

	return strtoull(trace_fact(trace, dropped_fact), NULL, decimal);
}

struct bkt_error *trace_set_dropped_threads(struct trace *trace, uint64_t count)
{
	if (count)
		return trace_set_fact(trace, dropped_fact,
				      "%" PRIu64 " of the threads that had ended", count);
	remove_fact(trace, dropped_fact);
	return NULL;
}

struct bkt_error *trace_note_start(struct trace *trace)
{
	char seconds[sizeof("YYYY-MM-DDThh:mm:ss")];
	struct timespec now;
	struct tm parts;

	clock_gettime(CLOCK_REALTIME, &now);
	if (!gmtime_r(&now.tv_sec, &parts) ||
	    !strftime(seconds, sizeof(seconds), SECONDS_FORMAT, &parts))
		return NULL;
	return trace_set_fact(trace, started_fact, "%s.%09ldZ", seconds, now.tv_nsec);
}

struct timespec trace_recording_time(const struct trace *trace)
{
	const int decimal = 10;
	struct tm parts = { 0 };
	const char *fraction =
		strptime(trace_fact(trace, started_fact), SECONDS_FORMAT ".", &parts);

	if (!fraction)
		return trace->written;
	return (struct timespec){ timegm(&parts), strtol(fraction, NULL, decimal) };
}

struct bkt_error *trace_verify(struct trace *trace, const struct observer *observer)
{
	vector_for_each(thread, &trace->threads)
		TRY(history_verify((*thread)->history, observer));
	return NULL;
}

struct bkt_error *trace_adopt_symbols(struct trace *trace)
{
	CLEANUP(hash_map_deinit) struct hash_map seen = { 0 };

	/* The files of code that never ran are not worth looking for. */
	for (function_id id = 1; id < image_function_count(trace->image); id++) {
		mapping_id mapping = image_function(trace->image, id).mapping;

		if (!mapping || hash_map_get(&seen, mapping))
			continue;
		TRY(hash_map_put(&seen, mapping, true));
		if (image_adopt_symbols(trace->image, mapping))
			TRY(run_table_find_functions(trace->runs, mapping));
	}
	return NULL;
}

struct bkt_error *trace_find_files_again(struct trace *trace)
{
	image_look_again(trace->image);
	return trace_adopt_symbols(trace);
}

#include "replay/format/export/export.h"

#include <errno.h>
#include <inttypes.h>

static const struct export_format *const formats[] = {
	&addresses_export, &jsonl_export, &perfetto_export, &folded_export, &perf_export,
};

const struct export_format *export_format_at(size_t index)
{
	return index < ARRAY_SIZE(formats) ? formats[index] : NULL;
}

const struct export_format *export_format_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcasecmp(formats[i]->name, name) == 0)
			return formats[i];
	}
	return NULL;
}

bool export_has_thread(const struct export *export, const struct trace_thread *thread)
{
	return !export->thread || export->thread == thread->id;
}

struct bkt_error *export_check(const struct export *export)
{
	if (!ferror_unlocked(export->stream))
		return NULL;
	return error_system(errno, "cannot write %s", export->stream_name);
}

/* A range that holds nothing is a mistake, unless it is the default one. */
static struct bkt_error *check_range(const struct export *export)
{
	uint64_t lowest = UINT64_MAX;
	uint64_t highest = 0;

	if (export->first <= 1 && export->last == UINT64_MAX)
		return NULL;
	vector_for_each(thread, &export->trace->threads) {
		struct history_stats stats = history_stats((*thread)->history);

		if (!export_has_thread(export, *thread) || stats.first == stats.end)
			continue;
		if (export->first < stats.end && export->last >= stats.first)
			return NULL;
		lowest = MIN(lowest, stats.first);
		highest = MAX(highest, stats.end - 1);
	}
	if (!highest)
		return error_new(BKT_ERROR_INVALID,
				 "the range is out of bounds: nothing was recorded");
	return error_new(BKT_ERROR_INVALID,
			 "the range is out of bounds: the instructions are numbered %" PRIu64
			 " to %" PRIu64,
			 lowest, highest);
}

struct bkt_error *export_write(const struct export_format *format, struct export export)
{
	const struct trace *trace = export.trace;
	CLEANUP(scopes_deinit) struct scopes scopes = { trace->image, trace->runs, export.view };

	export.scopes = &scopes;
	if (!export.thread && format->takes_one_thread && trace->threads.count)
		export.thread = trace->threads.items[0]->id;
	if (export.thread && !trace_find_thread(trace, export.thread))
		return error_new(BKT_ERROR_NOT_FOUND,
				 "there is no thread %" PRIu32 "; 'backtrail info' lists them",
				 export.thread);
	TRY(check_range(&export));
	TRY(format->write(&export));
	fflush(export.stream);
	return export_check(&export);
}

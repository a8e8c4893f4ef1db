/* Chrome's trace events, which Perfetto opens. By default an instruction lasts a microsecond. */
#include "replay/format/export/export.h"

#include <inttypes.h>

#include "replay/base/clock.h"
#include "replay/base/text.h"
#include "replay/format/export/export_syscalls.h"
#include "replay/format/export/json.h"
#include "replay/history/overview/invocations.h"

struct timeline {
	const struct export *export;
	const struct trace_thread *thread;
	const char *separator;
};

static void write_time(const struct timeline *timeline, uint64_t number)
{
	FILE *stream = timeline->export->stream;

	if (!timeline->export->has_wall_time) {
		fprintf(stream, "%" PRIu64, number);
		return;
	}

	int64_t time =
		timestamps_estimate_time(history_timestamps(timeline->thread->history), number);
	fprintf(stream, "%" PRId64 ".%03" PRId64, time / NS_PER_US, time % NS_PER_US);
}

/* Thread numbers name the tracks: the kernel's ids may be unknown, or used twice. */
static FILE *begin_event(struct timeline *timeline, char phase, uint64_t number)
{
	FILE *stream = timeline->export->stream;

	fprintf(stream, "%s\n{\"ph\":\"%c\",\"pid\":%" PRId32 ",\"tid\":%" PRIu32 ",\"ts\":",
		timeline->separator, phase, MAX(timeline->thread->pid, 1), timeline->thread->id);
	write_time(timeline, number);
	timeline->separator = ",";
	return stream;
}

static struct bkt_error *end_event(const struct timeline *timeline)
{
	fputc('}', timeline->export->stream);
	return export_check(timeline->export);
}

static struct bkt_error *begin_slice(void *context, uint64_t number,
				     const struct invocation *invocation)
{
	struct timeline *timeline = context;
	const struct scopes *scopes = timeline->export->scopes;
	FILE *stream = begin_event(timeline, 'B', number);

	fputs(",\"name\":\"", stream);
	text_write(stream, TEXT_JSON, scope_info(scopes, invocation->scope)->name);
	fputs(invocation_remark(scopes, invocation->scope, invocation->is_tail_call), stream);
	fputc('"', stream);
	return end_event(timeline);
}

static struct bkt_error *end_slice(void *context, uint64_t number)
{
	begin_event(context, 'E', number);
	return end_event(context);
}

static struct bkt_error *write_instant(void *context, uint64_t number, const struct mark *mark)
{
	FILE *stream = begin_event(context, 'i', number);
	const char *name = json_mark_name(mark);

	fprintf(stream, ",\"s\":\"t\",\"name\":\"%s\",\"args\":{\"kind\":\"%s\"",
		mark->kind == MARK_GAP ? "gap" : name, name);
	json_write_mark_details(stream, mark);
	fputc('}', stream);
	return end_event(context);
}

/* They follow the thread's slices, since readers sort events by time. */
static struct bkt_error *write_syscalls(struct timeline *timeline)
{
	struct syscall_position position = { timeline->export, timeline->thread->id };
	const struct exported_syscall *call;

	for (;;) {
		TRY(export_take_syscall(&position, UINT64_MAX, &call));
		if (!call)
			return NULL;

		FILE *stream = begin_event(timeline, 'i', call->number);
		fprintf(stream, ",\"s\":\"t\",\"name\":\"%s\",\"args\":{\"kind\":\"%s\"",
			call->name, call->is_signal ? "received-signal" : "syscall");
		json_write_syscall_details(stream, call);
		fputc('}', stream);
		TRY(end_event(timeline));
	}
}

static struct bkt_error *name_track(struct timeline *timeline)
{
	const struct trace_thread *thread = timeline->thread;
	FILE *stream = begin_event(timeline, 'M', 0);

	fputs(",\"name\":\"thread_name\",\"args\":{\"name\":\"", stream);
	text_write(stream, TEXT_JSON, *thread->name ? thread->name : "thread");
	if (thread->tid)
		fprintf(stream, " (LWP %" PRId32 ")", thread->tid);
	fputs("\"}", stream);
	return end_event(timeline);
}

static bool has_timestamps(const struct trace_thread *thread)
{
	return history_timestamps(thread->history)->list.count;
}

static struct bkt_error *check_timestamps(const struct export *export)
{
	size_t with = 0;
	size_t without = 0;

	vector_for_each(thread, &export->trace->threads) {
		with += export_has_thread(export, *thread) && has_timestamps(*thread);
		without += export_has_thread(export, *thread) && !has_timestamps(*thread);
	}
	if (!with)
		return error_new(BKT_ERROR_UNSUPPORTED, "the trace has no timestamps");
	if (without)
		observer_notice(export->observer, "Threads without timestamps are left out: %zu.",
				without);
	return NULL;
}

static struct bkt_error *write_perfetto(const struct export *export)
{
	struct timeline timeline = { .export = export, .separator = "" };
	struct invocation_visitor visitor = {
		.enter = begin_slice,
		.leave = end_slice,
		.mark = write_instant,
		.context = &timeline,
	};

	TRY(export->has_wall_time ? check_timestamps(export) : NULL);
	fputs("{\"traceEvents\":[", export->stream);
	vector_for_each(thread, &export->trace->threads) {
		if (!export_has_thread(export, *thread) ||
		    (export->has_wall_time && !has_timestamps(*thread)))
			continue;
		timeline.thread = *thread;
		TRY(name_track(&timeline));
		TRY(history_walk_invocations((*thread)->history, export->scopes, export->first,
					     export->last, &visitor, export->observer));
		TRY(write_syscalls(&timeline));
	}
	fputs("\n]}\n", export->stream);
	return NULL;
}

const struct export_format perfetto_export = {
	.name = "perfetto",
	.summary = "Chrome trace events, with instruction numbers as time",
	.takes_skips = true,
	.takes_inlined = true,
	.write = write_perfetto,
};

/* JSON Lines: a segment, a gap or an event a line. */
#include "replay/format/export/export.h"

#include <inttypes.h>

#include "replay/format/export/export_syscalls.h"
#include "replay/format/export/json.h"
#include "replay/history/query/walk.h"

static const char *const entry_names[] = {
	[SEGMENT_SWITCH] = "switch",
	[SEGMENT_CALL] = "call",
	[SEGMENT_TAIL_CALL] = "tail-call",
	[SEGMENT_RETURN] = "return",
	[SEGMENT_STRAY_RETURN] = "stray-return",
	[SEGMENT_UNWIND] = "unwind",
	[SEGMENT_CONTEXT] = "context",
	[SEGMENT_HANDLER] = "handler",
};

struct lines {
	const struct export *export;
	uint32_t thread;
	int64_t lowest_level;
	struct syscall_position syscalls;
};

static struct bkt_error *write_syscalls_before(struct lines *lines, uint64_t number)
{
	FILE *stream = lines->export->stream;
	const struct exported_syscall *call;

	for (;;) {
		TRY(export_take_syscall(&lines->syscalls, number, &call));
		if (!call)
			return NULL;
		fprintf(stream,
			"{\"type\":\"%s\",\"thread\":%" PRIu32 ",\"%s\":%" PRIu64
			",\"name\":\"%s\"",
			call->is_signal ? "signal" : "syscall", lines->thread,
			call->is_signal ? "before" : "instruction", call->number, call->name);
		json_write_syscall_details(stream, call);
		fputs("}\n", stream);
		TRY(export_check(lines->export));
	}
}

static void write_call_details(const struct lines *lines, const struct segment *segment,
			       const char *name)
{
	struct image *image = lines->export->trace->image;
	FILE *stream = lines->export->stream;
	mapping_id mapping = image_function(image, segment->function).mapping;
	const struct module *module = image_mapping(image, mapping).module;

	fprintf(stream, ",\"level\":%" PRId64 ",\"entry\":\"%s\",\"function\":",
		segment->level - lines->lowest_level, entry_names[segment->entry]);
	json_write_string(stream, name);
	fputs(",\"module\":", stream);
	json_write_string(stream, module ? module_path(module) : NULL);
}

static struct bkt_error *write_segment(void *context, const struct segment *segment)
{
	struct lines *lines = context;
	FILE *stream = lines->export->stream;
	bool is_gap = segment->entry == SEGMENT_GAP;
	scope_id scope = 0;

	TRY(scope_of_function(lines->export->scopes, segment->function, &scope));
	if (!scope && !is_gap)
		return NULL;
	TRY(write_syscalls_before(lines, segment->first));
	fprintf(stream,
		"{\"type\":\"%s\",\"thread\":%" PRIu32 ",\"number\":%" PRIu64 ",\"first\":%" PRIu64
		",\"last\":%" PRIu64,
		is_gap ? "gap" : "segment", lines->thread, segment->number, segment->first,
		segment->last);
	if (is_gap) {
		fprintf(stream, ",\"reason\":\"%s\"", json_mark_name(&segment->mark));
		json_write_mark_details(stream, &segment->mark);
	} else {
		write_call_details(lines, segment, scope_info(lines->export->scopes, scope)->name);
	}
	fputs("}\n", stream);
	return export_check(lines->export);
}

static struct bkt_error *write_event(void *context, uint64_t number, const struct mark *mark)
{
	struct lines *lines = context;
	FILE *stream = lines->export->stream;

	TRY(write_syscalls_before(lines, number));
	fprintf(stream,
		"{\"type\":\"event\",\"thread\":%" PRIu32 ",\"before\":%" PRIu64
		",\"event\":\"%s\"",
		lines->thread, number, json_mark_name(mark));
	json_write_mark_details(stream, mark);
	fputs("}\n", stream);
	return export_check(lines->export);
}

static struct bkt_error *write_jsonl(const struct export *export)
{
	vector_for_each(thread, &export->trace->threads) {
		if (!export_has_thread(export, *thread))
			continue;

		struct history *history = (*thread)->history;
		struct lines lines = { export, (*thread)->id, history_stats(history).lowest_level,
				       .syscalls = { export, (*thread)->id } };
		struct segment_visitor visitor = { write_segment, write_event, &lines };
		TRY(history_walk(history, export->first, export->last, &visitor, export->observer));
		TRY(write_syscalls_before(&lines, UINT64_MAX));
	}
	return NULL;
}

const struct export_format jsonl_export = {
	.name = "jsonl",
	.summary = "a JSON object for each row of the call history, gap and event",
	.takes_skips = true,
	.write = write_jsonl,
};

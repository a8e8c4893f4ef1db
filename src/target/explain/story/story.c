#include "src/target/explain/story/story.h"

#include <inttypes.h>
#include <stdarg.h>

#include "replay/base/text.h"
#include "replay/image/lookup.h"
#include "replay/image/readable/short_name.h"
#include "replay/image/readable/system_code.h"

enum {
	DIGIT_GROUP = 1000,
	MOST_CALLERS = 4,
	LEAST_DISTANCE_TOLD = 100,
	MOST_INSNS_WITHOUT_LINE = 64,
};

static void note_error(struct story *story, struct bkt_error *error)
{
	story->error = error_first(story->error, error);
}

__attribute__((format(printf, 2, 0))) static const char *
format_text(struct story *story, const char *format, va_list arguments)
{
	char *text;
	const char *kept = vasprintf(&text, format, arguments) < 0
				   ? NULL
				   : names_take(&story->explanation->texts, text);

	if (!kept)
		note_error(story, error_no_memory());
	return kept ?: "";
}

/* The text of the calling function's own FORMAT and arguments. */
#define FORMATTED(story, format)                                                                   \
	({                                                                                         \
		va_list arguments_;                                                                \
		va_start(arguments_, format);                                                      \
		const char *text_ = format_text(story, format, arguments_);                        \
		va_end(arguments_);                                                                \
		text_;                                                                             \
	})

const char *story_text(struct story *story, const char *format, ...)
{
	return FORMATTED(story, format);
}

const char *story_count(struct story *story, uint64_t count, const char *noun)
{
	const char *rest = story_text(story, " %s%s", noun, count == 1 ? "" : "s");

	for (; count >= DIGIT_GROUP; count /= DIGIT_GROUP)
		rest = story_text(story, ",%03" PRIu64 "%s", count % DIGIT_GROUP, rest);
	return story_text(story, "%" PRIu64 "%s", count, rest);
}

bool story_is_failure(const struct story *story, struct instant at)
{
	return at.thread == story->failure.at.thread && at.number == story->failure.at.number;
}

static bool is_handled_fault(const struct story *story, struct instant at)
{
	return story->failure.has_handler && story_is_failure(story, at);
}

static struct source_place place_of(const struct own_line *own)
{
	return (struct source_place){ own->function, own->source.file, own->source.path,
				      own->source.line };
}

static bool is_in_system_file(struct image *image, mapping_id mapping, const char *path)
{
	return path && image_is_system_source(image, mapping, NULL, path);
}

/*
 * After a function that was inlined, GCC may leave out the line of what follows, which then seems
 * to be in that function's header. The last line of the program's own that ran there is the right
 * one.
 */
static struct bkt_error *mend_line(struct trace *trace, struct instant at,
				   struct source_place *place)
{
	AUTO_VECTOR instant_vector calls = { 0 };
	bool found = true;

	TRY(calls_at(trace, at, &calls));

	const struct instant *call = calls_find_own(trace->image, &calls);
	if (!call || !is_in_system_file(trace->image, call->mapping, place->path))
		return NULL;
	at = *call;
	for (unsigned i = 0; i < MOST_INSNS_WITHOUT_LINE && found; i++) {
		struct own_line own;
		struct entry entry;

		TRY(step_back_over_calls(trace, &at, &entry, &found));
		if (found && image_own_line_at(trace->image, at.mapping, at.pc, &own) &&
		    !is_in_system_file(trace->image, at.mapping, own.source.path)) {
			*place = place_of(&own);
			break;
		}
	}
	return NULL;
}

struct source_site story_site(struct story *story, struct instant at)
{
	struct source_site site = { { "??" }, { "??" } };
	bool is_in_history = !is_handled_fault(story, at);
	struct own_line own;

	if (!is_in_history && image_own_line_at(story->trace->image, at.mapping, at.pc, &own)) {
		site.own = place_of(&own);
		site.place = site.own;
		site.has_own = true;
	} else if (at.number > !is_in_history) {
		note_error(story,
			   site_at(story->trace, at.thread, at.number - !is_in_history, &site));
	}
	if (!site.own.file && site.shown.function) {
		site.own = site.shown;
		site.callee = site.shown_callee;
	}
	if (site.has_own &&
	    is_in_system_file(story->trace->image, story->trace->program, site.own.path))
		note_error(story, mend_line(story->trace, at, &site.own));
	return site;
}

bool story_is_same_line(struct story *story, struct instant one, struct instant other)
{
	struct source_place first = story_site(story, one).own;
	struct source_place second = story_site(story, other).own;

	return one.thread == other.thread && first.line == second.line &&
	       strcmp(first.function, second.function) == 0 &&
	       strcmp(first.file ?: "", second.file ?: "") == 0;
}

static const char *file_and_line(struct story *story, struct source_place place)
{
	return story_text(story, "%s:%" PRIu32, text_base_name(place.file), place.line);
}

const char *story_line(struct story *story, struct instant at)
{
	struct source_place place = story_site(story, at).own;

	return place.file ? file_and_line(story, place) : place.function;
}

static const char *describe_place(struct story *story, struct instant at, bool names_callee)
{
	struct source_site site = story_site(story, at);
	const char *text = site.own.function;

	if (site.own.file)
		text = story_text(story, "%s at %s", text, file_and_line(story, site.own));
	if (site.callee && names_callee)
		text = story_text(story, "%s, called from %s", site.callee, text);
	if (at.thread != story->failure.at.thread && !story->names_threads)
		return story_text(story, "by thread %" PRIu32 " in %s", at.thread, text);
	return story_text(story, "in %s", text);
}

const char *story_where(struct story *story, struct instant at)
{
	return describe_place(story, at, true);
}

const char *story_own_where(struct story *story, struct instant at)
{
	return describe_place(story, at, false);
}

/* Those of the program's own at CALL, from the innermost inlined one outwards. */
static struct bkt_error *add_own_frames(struct image *image, struct instant call,
					source_place_vector *frames)
{
	AUTO_VECTOR inlined_call_vector inlined = { 0 };
	struct source_line line;

	if (!image_line_at(image, call.mapping, call.pc, &line))
		return NULL;
	TRY(image_inlined_at(image, call.mapping, call.pc, &inlined));
	vector_for_each(each, &inlined) {
		const char *name = image_inlined_short_name(image, call.mapping, each);
		/* GCC inlines the start of a function, which then seems to call the rest. */
		bool is_split = frames->count && strcmp(vector_last(frames)->function, name) == 0;

		if (line.file && !is_split &&
		    !image_is_system_source(image, call.mapping, each->name, line.path))
			TRY(vector_push(frames, (struct source_place){ name, line.file, line.path,
								       line.line }));
		line = (struct source_line){ each->call_file, each->call_path, each->call_line };
	}
	if (!line.file || image_is_system_function(image, call.function))
		return NULL;
	return vector_push(frames,
			   (struct source_place){ image_function_short_name(image, call.function),
						  line.file, line.path, line.line });
}

void story_own_frames(struct story *story, struct instant at, source_place_vector *ret)
{
	AUTO_VECTOR instant_vector calls = { 0 };

	note_error(story, calls_at(story->trace, at, &calls));
	vector_for_each(call, &calls)
		note_error(story, add_own_frames(story->trace->image, *call, ret));
}

const char *story_frame_text(struct story *story, struct source_place frame)
{
	return story_text(story, "%s (%s)", frame.function, file_and_line(story, frame));
}

const char *story_callers(struct story *story, struct instant at)
{
	AUTO_VECTOR source_place_vector frames = { 0 };
	const char *text = " Callers:";

	story_own_frames(story, at, &frames);
	for (size_t i = 1; i < MIN(frames.count, MOST_CALLERS + 1); i++)
		text = story_text(story, "%s%s %s", text, i > 1 ? "," : "",
				  story_frame_text(story, frames.items[i]));
	if (frames.count < 2)
		return "";
	return story_text(story, "%s%s", text, frames.count > MOST_CALLERS + 1 ? ", ..." : ".");
}

const char *story_how_long_ago(struct story *story, struct instant at)
{
	uint64_t now = story->failure.at.time;

	if (at.time + LEAST_DISTANCE_TOLD > now)
		return "";
	return story_text(story, ", %s earlier", story_count(story, now - at.time, "instruction"));
}

/* `record goto` takes the number of a fault that was handled to the handler. */
static void add_step(struct story *story, struct instant at, const char *text)
{
	struct source_place place = story_site(story, at).own;
	struct explanation_step step = {
		.what = text,
		.thread = at.thread,
		.instruction = at.number - is_handled_fault(story, at),
		.function = place.function,
		.file = place.file,
		.path = place.path,
		.line = place.line,
	};

	note_error(story, vector_push(&story->explanation->steps, step));
}

void story_tell(struct story *story, struct instant at, const char *format, ...)
{
	add_step(story, at, FORMATTED(story, format));
}

void story_remark(struct story *story, const char *format, ...)
{
	struct explanation_step step = { FORMATTED(story, format) };

	note_error(story, vector_push(&story->explanation->steps, step));
}

static void tell_signal(struct story *story, struct instant at, const char *what)
{
	int signal = story->failure.signal;

	/* abort() and its helpers are never the news. */
	story_tell(story, at, "%s%s %s%s%s%s", signal_text(signal).name,
		   story_thread_aside(story, at), describe_place(story, at, signal != SIGABRT),
		   *what ? ": " : "", what, text_ends_with(what, ".") ? "" : ".");
}

void story_tell_signal(struct story *story, const char *format, ...)
{
	tell_signal(story, story->failure.at, FORMATTED(story, format));
}

void story_tell_signal_at(struct story *story, struct instant at, const char *format, ...)
{
	tell_signal(story, at, FORMATTED(story, format));
}

const char *story_thread_aside(struct story *story, struct instant at)
{
	if (story->trace->threads.count == 1)
		return "";
	return story_text(story, " in thread %" PRIu32 ",", at.thread);
}

void story_conclude(struct story *story, const char *format, ...)
{
	story->explanation->conclusion = FORMATTED(story, format);
}

void story_stop(struct story *story, const char *reason)
{
	story->explanation->conclusion = NULL;
	story_remark(story, "The explanation stops here: %s.", reason);
}

struct bkt_error *story_origin(struct story *story, struct instant at, struct place place,
			       size_t most_steps, struct origin *ret)
{
	/* The kernel has changed some registers for the handler, but has saved them all. */
	if (is_handled_fault(story, at) && place.kind == PLACE_REGISTER)
		place = place_in_memory(failure_saved_register(&story->failure, place.index) +
						place.offset,
					place.size);
	return dataflow_origin(story->dataflow, at.thread, at.time, place, most_steps, ret);
}

bool story_needs_values(struct story *story, const char *what)
{
	if (!story->dataflow)
		story_remark(story,
			     "This recording has no values. One made with --full would show %s.",
			     what);
	return story->dataflow;
}

struct bkt_error *story_step_back(struct story *story, struct instant at, uint64_t count,
				  struct instant *ret, struct entry *entry)
{
	struct cursor cursor = cursor_of(story->trace, at);

	entry->kind = ENTRY_NOTHING;
	if (at.number >= history_stats(cursor.history).first + count)
		TRY(cursor_read((struct cursor){ cursor.history, at.number - count }, entry));
	if (entry->kind != ENTRY_INSN)
		return error_new(BKT_ERROR_NOT_FOUND, "the history goes back no further");
	return instant_of(story->trace, at.thread, at.number - count, ret);
}

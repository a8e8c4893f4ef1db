/* A Rust panic. */
#include "src/target/explain/kinds.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/image/readable/short_name.h"
#include "src/target/explain/story/condition.h"
#include "src/target/explain/story/message.h"

static const char *const panic_functions[] = {
	"std::panicking::panic_with_hook",
	"std::panicking::rust_panic_with_hook",
	NULL,
};

/* Its first line says where, and the second what. NULL if that is not known. */
static const char *message_of_panic(struct story *story, struct instant at)
{
	const char *heading = strstr(message_after(story, at), "panicked at ");

	return heading ? message_line_after(story, heading, "\n") : NULL;
}

static const char *quoted(struct story *story, const char *message)
{
	return message ? story_text(story, ": \"%s\"", message) : "";
}

static bool follows_from_another(const char *message)
{
	static const char *const signs[] = {
		"Any { .. }",    "PoisonError",
		"poisoned",      "scoped thread panicked",
		"cannot unwind", "destructor during cleanup",
	};

	for (size_t i = 0; message && i < ARRAY_SIZE(signs); i++) {
		if (strstr(message, signs[i]))
			return true;
	}
	return false;
}

/* The latest panic, in any thread, before the one AT. */
static struct bkt_error *find_earlier_panic(struct story *story, struct instant *at, bool *ret)
{
	struct instant later = *at;

	*ret = false;
	vector_for_each(thread, &story->trace->threads) {
		struct instant panic = { .thread = (*thread)->id,
					 .number = history_end_number((*thread)->history) };
		bool found;

		do
			TRY(find_last_entry(story->trace, panic_functions, &panic, &found));
		while (found && panic.time >= later.time);
		if (found && (!*ret || panic.time > at->time)) {
			*at = panic;
			*ret = true;
		}
	}
	return NULL;
}

static bool is_unwrap(const char *callee)
{
	return strstr(callee, "::Option") || strstr(callee, "::Result") ||
	       text_ends_with(callee, "::unwrap") || text_ends_with(callee, "::expect");
}

/* The test is in the program's own code, or in a method of Option or Result that it called. */
static struct bkt_error *tell_condition(struct story *story, struct instant panic)
{
	AUTO_VECTOR instant_vector calls = { 0 };
	struct instant test;
	bool found;

	TRY(calls_at(story->trace, panic, &calls));

	const struct instant *call = calls_find_own(story->trace->image, &calls);
	if (!call || call == calls.items)
		return NULL;
	if (is_unwrap(image_function_short_name(story->trace->image, call[-1].function)))
		call--;
	TRY(condition_find(story, *call, &test, &found));

	const char *callee = found ? story_site(story, test).callee : NULL;
	if (!found || (callee && !is_unwrap(callee)))
		return NULL;
	return condition_tell(story, *call, "Panic", 1);
}

struct bkt_error *explain_panic(struct story *story)
{
	struct instant at = story->failure.at;
	bool found = true;

	/* Before a gap, the moment is kept as the call of one of those functions. */
	if (story->failure.ending != ENDING_REPORT ||
	    !text_starts_with(image_function_short_name(story->trace->image, at.function),
			      "std::panicking::"))
		return NULL;

	const char *message = message_of_panic(story, at);
	story_tell(story, at, "Panic%s %s%s.", story_thread_aside(story, at),
		   story_own_where(story, at), quoted(story, message));
	if (!story_needs_values(story, "its message, and where the tested value came from"))
		return NULL;

	story->names_threads = true;
	while (found && follows_from_another(message)) {
		TRY(find_earlier_panic(story, &at, &found));
		message = message_of_panic(story, at);
		if (found)
			story_tell(story, at, "Before that, thread %" PRIu32 " had panicked %s%s.",
				   at.thread, story_own_where(story, at), quoted(story, message));
	}
	story->names_threads = false;
	story_conclude(story, "Panic, at %s.", story_line(story, at));
	return tell_condition(story, at);
}

/* A C++ exception that nothing caught, and other ways into std::terminate(). */
#include "src/target/explain/kinds.h"

#include "replay/image/readable/short_name.h"
#include "src/target/explain/story/condition.h"
#include "src/target/explain/story/message.h"

enum {
	MOST_EVENTS = 1000
};

enum event {
	EVENT_THROW,
	EVENT_RETHROW,
	EVENT_FORWARD,
	EVENT_BEGIN_CATCH,
	EVENT_END_CATCH,
	EVENT_NONE,
};

static const char *const event_functions[] = {
	[EVENT_THROW] = "__cxa_throw",
	[EVENT_RETHROW] = "__cxa_rethrow",
	[EVENT_FORWARD] = "std::rethrow_exception",
	[EVENT_BEGIN_CATCH] = "__cxa_begin_catch",
	[EVENT_END_CATCH] = "__cxa_end_catch",
	[EVENT_NONE] = NULL,
};

static const char *const throwers[] = { "__cxa_throw", NULL };

static bool has_terminated(struct story *story)
{
	static const char *const names[] = {
		"std::terminate",
		"__cxa_throw",
		"__cxa_rethrow",
		"std::rethrow_exception",
		"__gxx_personality_v0",
		"__gnu_cxx::__verbose_terminate_handler",
		NULL,
	};

	return story->failure.signal == SIGABRT &&
	       calls_find(story->trace->image, &story->failure.calls, names);
}

/* Moves *AT back to the previous call of the runtime that throws or catches. */
static struct bkt_error *previous_event(struct story *story, struct instant *at, enum event *ret)
{
	struct image *image = story->trace->image;
	bool found;

	do {
		TRY(find_last_entry(story->trace, event_functions, at, &found));
	} while (found && strstr(image_function_short_name(image, at->function), "@plt"));
	for (*ret = 0; *ret < EVENT_NONE; ++*ret) {
		const char *const names[] = { event_functions[*ret], NULL };

		if (found && function_is_one_of(image, at->function, names))
			break;
	}
	return NULL;
}

/*
 * What started the exception that std::terminate() reports. The runtime has begun to catch that
 * one, and never ended. Catches nest, as do the exceptions in flight, and `throw;` passes on the
 * exception of the innermost catch.
 */
static struct bkt_error *find_throw(struct story *story, struct instant *at, enum event *ret)
{
	bool is_in_flight = false; /* Its catch has been found, so we look for its throw. */
	unsigned others = 0;

	*at = story->failure.at;
	for (unsigned i = 0; i < MOST_EVENTS; i++) {
		TRY(previous_event(story, at, ret));
		if (*ret == EVENT_NONE)
			return NULL;

		bool is_throw = *ret != EVENT_BEGIN_CATCH && *ret != EVENT_END_CATCH;
		bool is_wanted = is_in_flight ? is_throw : *ret == EVENT_BEGIN_CATCH;
		if (*ret == (is_in_flight ? EVENT_BEGIN_CATCH : EVENT_END_CATCH))
			others++;
		else if (is_wanted && others)
			others--;
		else if (is_wanted && is_throw && *ret != EVENT_RETHROW)
			return NULL;
		else if (is_wanted)
			is_in_flight = !is_in_flight;
	}
	*ret = EVENT_NONE;
	return NULL;
}

static const char *describe_exception(struct story *story, const char *message)
{
	const char *type = message_line_after(story, message, "an instance of ");
	const char *what = message_line_after(story, message, "what():");
	const char *text = type ? story_text(story, " of type %s", type) : "";

	return what ? story_text(story, "%s, \"%s\"", text, what) : text;
}

/* The test before a throw is the program's own only if the throw is. */
static struct bkt_error *tell_condition(struct story *story, struct instant throw)
{
	AUTO_VECTOR instant_vector calls = { 0 };

	TRY(calls_at(story->trace, throw, &calls));

	const struct instant *call = calls_find(story->trace->image, &calls, throwers);
	if (!story->dataflow || !call || story_site(story, call[1]).callee)
		return NULL;
	return condition_tell(story, call[1], "Uncaught exception", 1);
}

struct bkt_error *explain_exception(struct story *story)
{
	struct instant throw;
	enum event event;

	if (!has_terminated(story))
		return NULL;

	const char *message = message_of_failure(story);
	if (strstr(message, "without an active exception"))
		return NULL;
	TRY(find_throw(story, &throw, &event));
	if (event == EVENT_NONE)
		return NULL;
	story_tell_signal(story, "uncaught exception%s", describe_exception(story, message));
	if (event == EVENT_FORWARD) {
		story_stop(story, "it had been kept in a std::exception_ptr, and was thrown again");
		return NULL;
	}

	const char *callee = story_site(story, throw).callee;
	bool is_own = !callee || strstr(callee, "cxa_throw");
	story_tell(story, throw, "It was thrown %s.",
		   is_own ? story_own_where(story, throw) : story_where(story, throw));
	story_conclude(story, "Uncaught exception, thrown at %s.", story_line(story, throw));
	return tell_condition(story, throw);
}

/* A C++ exception that nothing caught, and other ways into std::terminate(). */
#include "src/target/explain/kinds.h"

#include "src/target/explain/story/condition.h"
#include "src/target/explain/story/message.h"

static const char *const throwers[] = { "__cxa_throw", NULL };
static const char *const rethrowers[] = { "__cxa_rethrow", NULL };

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

/* The default terminate handler rethrows to learn the type, which is none of the program's doing.
 */
static struct instant last_own_call(struct story *story)
{
	const instant_vector *calls = &story->failure.calls;

	return *(calls_find_own(story->trace->image, calls) ?: vector_last(calls));
}

/* The throw whose exception is still in flight, though the stack may have been unwound since. */
static struct bkt_error *find_throw(struct story *story, struct instant *ret, bool *found)
{
	static const char *const catch_ends[] = { "__cxa_end_catch", NULL };
	const instant_vector *calls = &story->failure.calls;
	struct instant caught = last_own_call(story);
	struct instant rethrow = caught;
	bool was_caught;
	bool was_rethrown;

	*ret = story->failure.at;
	TRY(find_last_entry(story->trace, throwers, ret, found));
	if (!*found || calls_find(story->trace->image, calls, throwers))
		return NULL;
	TRY(find_last_entry(story->trace, catch_ends, &caught, &was_caught));
	TRY(find_last_entry(story->trace, rethrowers, &rethrow, &was_rethrown));
	*found = !was_caught || caught.number < ret->number ||
		 (was_rethrown && rethrow.number > ret->number);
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
	static const char *const forwarders[] = { "std::rethrow_exception", NULL };
	const struct failure *failure = &story->failure;
	struct instant throw;
	bool found;

	if (!has_terminated(story))
		return NULL;

	const char *message = message_of_failure(story);
	if (calls_find(story->trace->image, &failure->calls, forwarders)) {
		story_tell_signal(story, "uncaught exception%s",
				  describe_exception(story, message));
		story_stop(story, "it had been kept in a std::exception_ptr, and was thrown again");
		return NULL;
	}
	TRY(find_throw(story, &throw, &found));
	if (!found || strstr(message, "without an active exception"))
		return NULL;

	const char *callee = story_site(story, throw).callee;
	bool is_own = !callee || strstr(callee, "cxa_throw");
	story_tell_signal(story, "uncaught exception%s", describe_exception(story, message));
	story_tell(story, throw, "It was thrown %s.",
		   is_own ? story_own_where(story, throw) : story_where(story, throw));
	story_conclude(story, "Uncaught exception, thrown at %s.", story_line(story, throw));
	return tell_condition(story, throw);
}

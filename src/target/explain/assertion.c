/* An assert() that failed. */
#include "src/target/explain/kinds.h"

#include "src/target/explain/story/condition.h"
#include "src/target/explain/story/message.h"

enum {
	COMPARED_VALUES = 2
};

struct bkt_error *explain_assertion(struct story *story)
{
	static const char *const names[] = {
		"__assert_fail",
		"__assert_perror_fail",
		"__assert",
		"g_assertion_message_expr",
		"std::__glibcxx_assert_fail",
		NULL,
	};
	const struct failure *failure = &story->failure;
	const struct instant *report = calls_find(story->trace->image, &failure->calls, names);

	if (failure->signal != SIGABRT || !report)
		return NULL;

	const char *message = message_line_after(story, message_of_failure(story), "Assertion ");
	story_tell_signal(story, "assertion %s", message ?: "failed");
	if (!story_needs_values(story, "where the tested value came from"))
		return NULL;
	story_conclude(story, "Failed assertion, at %s.", story_line(story, failure->at));
	return condition_tell(story, report[1], "Failed assertion", COMPARED_VALUES);
}

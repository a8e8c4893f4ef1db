/* Endings of which there is less to say: an exit, abort(), another signal, or a runtime's report.
 */
#include "src/target/explain/kinds.h"

#include "src/target/explain/story/condition.h"
#include "src/target/explain/story/message.h"

enum {
	ABORT_DEPTH = 5 /* In glibc, from the system call out to whatever prints why. */
};

static void tell_exit(struct story *story)
{
	const struct failure *failure = &story->failure;

	story->explanation->has_failed = failure->status;
	if (!failure->status)
		story_remark(story, "The program did not fail: it exited with status 0.");
	else if (calls_find_own(story->trace->image, &failure->calls))
		story_tell(story, failure->at,
			   "The program did not crash: it exited with status %d, %s.",
			   failure->status, story_own_where(story, failure->at));
	else
		story_remark(story, "The program did not crash: it exited with status %d.",
			     failure->status);
}

static void tell_report(struct story *story)
{
	struct instant at = story->failure.at;
	const char *output = message_after(story, at);
	const char *message = message_line_after(story, output, "ERROR: ")
				      ?: message_line_after(story, output, "");

	story_tell(story, at, "The program's runtime reported an error%s %s%s.",
		   story_thread_aside(story, at), story_own_where(story, at),
		   message ? story_text(story, ": \"%s\"", message) : "");
	story_stop(story, "that report says more");
}

static struct bkt_error *tell_abort(struct story *story, const struct instant *call)
{
	const char *message = message_line_after(story, message_of_failure(story), "");
	struct source_site site = story_site(story, call[1]);
	const char *caller = site.callee ? site.callee : "the program";

	story_tell_signal(story, "%s aborted%s", caller,
			  message ? story_text(story, ", with \"%s\"", message) : "");
	story_conclude(story, "Abort, at %s.", story_line(story, call[1]));
	if (site.callee || !story_needs_values(story, "where the tested value came from"))
		return NULL;
	return condition_tell(story, call[1], "Abort", 1);
}

/* Where abort() has no name, we look at what its callers printed, a few calls further out. */
static const char *message_before_abort(struct story *story)
{
	const struct failure *failure = &story->failure;

	if (failure->calls.count <= ABORT_DEPTH || !failure->has_siginfo ||
	    failure->siginfo.si_code != SI_TKILL)
		return NULL;
	return message_line_after(story, message_after(story, failure->calls.items[ABORT_DEPTH]),
				  "");
}

struct bkt_error *explain_ending(struct story *story)
{
	static const char *const names[] = { "abort", NULL };
	const struct failure *failure = &story->failure;
	const struct instant *call = calls_find(story->trace->image, &failure->calls, names);

	if (failure->ending == ENDING_EXIT) {
		tell_exit(story);
	} else if (failure->ending == ENDING_REPORT) {
		tell_report(story);
	} else if (failure->signal == SIGABRT && call) {
		return tell_abort(story, call);
	} else if (failure->signal == SIGABRT && message_before_abort(story)) {
		story_tell_signal(story, "it had printed \"%s\"", message_before_abort(story));
		story_stop(story, "the code has no symbols to say what gave up");
	} else if (failure->has_siginfo && failure_was_sent(failure)) {
		bool is_own = failure->siginfo.si_pid == story->trace->threads.items[0]->pid;

		story_tell_signal(story, "%s sent the signal",
				  is_own ? "the process itself" : "another process");
	} else {
		story_tell_signal(story, "%s", signal_text(failure->signal).description);
		if (failure_was_sent(failure) || story_needs_values(story, "more"))
			story_stop(story, "the recording shows no cause");
	}
	return NULL;
}

#include "src/target/explain/explain.h"

#include "src/target/explain/kinds.h"
#include "src/target/target_private.h"

/* The first that has something to say is taken, so the more particular ones come first. */
static explainer *const explainers[] = {
	explain_panic,  explain_recursion,  explain_return,     explain_bad_branch,
	explain_heap,   explain_bad_length, explain_bad_access, explain_division,
	explain_canary, explain_assertion,  explain_exception,  explain_deadlock,
	explain_ending,
};

static struct bkt_error *tell_story(struct story *story)
{
	TRY(failure_find(story->target, &story->failure));
	story->explanation->has_failed = true;
	for (size_t i = 0; i < ARRAY_SIZE(explainers) && !story->explanation->steps.count; i++) {
		struct bkt_error *error = explainers[i](story);

		if (error &&
		    (error->code == BKT_ERROR_INTERRUPTED || error->code == BKT_ERROR_NO_MEMORY))
			return error;
		if (error && story->explanation->steps.count)
			story_stop(story, error->message);
		error_free(error);
	}
	return NULL;
}

struct bkt_error *target_explain(struct target *target, struct explanation *ret)
{
	CLEANUP(dataflow_cleanup) struct dataflow *dataflow = NULL;
	struct timeline *timeline = &target->timeline;

	TRY(target_need_recording(target));
	TRY(target_record_fetch(target));
	if (!target->trace->threads.count)
		return error_new(BKT_ERROR_NOT_FOUND, "No trace.");
	if (target_has_values(target)) {
		TRY(target_record_checkpoint(target));
		TRY(dataflow_create(timeline, &dataflow));
		TRY(dataflow_track_heap(dataflow));
	}

	uint64_t position = timeline->in_past ? timeline->time : UINT64_MAX;
	struct story story = { target, target->trace, dataflow, .explanation = ret };
	struct bkt_error *error = tell_story(&story);

	if (dataflow)
		timeline_go(timeline, position);
	failure_deinit(&story.failure);
	return error_first(error, story.error);
}

/* Makes a struct dataflow from its parts, which all use dataflow.c. */
#include "src/target/dataflow/changes.h"
#include "src/target/dataflow/dataflow_private.h"
#include "src/target/dataflow/definition.h"
#include "src/target/dataflow/heap_index.h"

struct bkt_error *dataflow_create(struct timeline *timeline, struct dataflow **ret)
{
	if (!timeline_has_values(timeline))
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "The recording has no values. Make one with \"record full\" or "
				 "\"backtrail record --full\".");
	if (timeline->is_diverted)
		return error_new(BKT_ERROR_INVALID,
				 "A function that the debugger called is still running.");

	struct dataflow *dataflow = calloc(1, sizeof(*dataflow));
	if (!dataflow)
		return error_no_memory();
	dataflow->timeline = timeline;
	dataflow->trace = timeline->trace;

	struct bkt_error *error =
		timeline_need_replayer(timeline) ?: heap_index_create(dataflow, &dataflow->heap);
	if (error)
		dataflow_destroy(dataflow);
	else
		*ret = dataflow;
	return error;
}

struct bkt_error *dataflow_track_heap(struct dataflow *dataflow)
{
	return heap_index_listen(dataflow->heap);
}

void dataflow_destroy(struct dataflow *dataflow)
{
	if (!dataflow)
		return;
	change_log_destroy(dataflow->changes);
	run_effects_destroy(dataflow->effects);
	heap_index_destroy(dataflow->heap);
	names_deinit(&dataflow->texts);
	free(dataflow);
}

/* The callers that a history began with, where something other than the history knows them. */
#include "replay/history/store/store.h"

/* Moves *NEXT past the one of CALLERS that ID has returned to. False if that is not certain. */
static bool pass_caller(const struct run_table *runs, const u32_vector *callers, run_id id,
			size_t *next)
{
	size_t matches = 0;

	if (!id || *next == callers->count)
		return false;
	if (runs->details.items[callers->items[*next]].address == runs->details.items[id].address) {
		++*next;
		return true;
	}
	/* longjmp() and exceptions land elsewhere in the function, and may skip some. */
	for (size_t i = *next; i < callers->count; i++) {
		if (run_table_function(runs, callers->items[i]) == run_table_function(runs, id)) {
			matches++;
			*next = i + 1;
		}
	}
	return matches == 1;
}

void history_forget_first_callers(struct history *history)
{
	while (history->late_callers.count &&
	       vector_last(&history->late_callers)->number == NEVER_RETURNED_TO)
		history->late_callers.count--;
}

struct bkt_error *history_set_first_callers(struct history *history,
					    const struct return_address *callers, size_t count)
{
	struct run_table *runs = history->store->runs;
	AUTO_VECTOR u32_vector ids = { 0 };
	size_t next = 0;

	history_forget_first_callers(history);
	if (history->generation || history->has_dropped_callers)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		struct mark mark = { MARK_NOTE, 0, callers[i].address, callers[i].mapping };
		run_id id;

		TRY(run_table_add_mark(runs, &mark, &id));
		TRY(vector_push(&ids, id));
	}

	TRY(history_resolve_end(history));
	vector_for_each(caller, &history->late_callers) {
		if (!pass_caller(runs, &ids, caller->id, &next))
			return NULL;
	}
	if (history->next_is_late_caller && !pass_caller(runs, &ids, history->next, &next))
		return NULL;
	for (; next < ids.count; next++)
		TRY(vector_push(&history->late_callers,
				(struct late_caller){ NEVER_RETURNED_TO, ids.items[next] }));
	return NULL;
}

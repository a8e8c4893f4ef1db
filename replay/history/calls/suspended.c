#include "replay/history/calls/suspended.h"

void suspended_calls_deinit(struct suspended_calls *calls)
{
	vector_deinit(&calls->list);
	hash_map_deinit(&calls->indices);
	calls->is_incomplete = false;
}

struct bkt_error *suspended_calls_add(struct suspended_calls *calls, struct suspended_call call)
{
	uint64_t index = hash_map_get(&calls->indices, call.callee);

	if (!index) {
		TRY(vector_push(&calls->list, call));
		return hash_map_put(&calls->indices, call.callee, calls->list.count);
	}

	struct suspended_call *known = &calls->list.items[index - 1];
	if (known->kind != call.kind || known->return_address != call.return_address ||
	    known->mapping != call.mapping)
		*known = (struct suspended_call){ call.callee, CALLER_UNKNOWN };
	return NULL;
}

void suspended_calls_check(struct suspended_calls *calls, function_id callee,
			   uint64_t return_address)
{
	uint64_t index = hash_map_get(&calls->indices, callee);
	struct suspended_call *known = index ? &calls->list.items[index - 1] : NULL;

	if (known && known->kind == CALLER_KNOWN && known->return_address != return_address)
		*known = (struct suspended_call){ callee, CALLER_UNKNOWN };
}

struct suspended_call suspended_calls_find(const struct suspended_calls *calls, function_id callee)
{
	uint64_t index = calls->is_incomplete ? 0 : hash_map_get(&calls->indices, callee);

	return index ? calls->list.items[index - 1]
		     : (struct suspended_call){ callee, CALLER_UNKNOWN };
}

#include "src/target/explain/story/condition.h"

#include "src/target/explain/story/value.h"

enum {
	/* From a test to its call, which may build a message or an exception first. */
	MOST_DISTANCE = 64
};

struct bkt_error *condition_find(struct story *story, struct instant call, struct instant *ret,
				 bool *found)
{
	bool has_branch = false;

	*ret = call;
	for (unsigned i = 0; i < MOST_DISTANCE; i++) {
		struct insn_inputs inputs;
		struct entry entry;
		struct insn insn;

		TRY(step_back_over_calls(story->trace, ret, &entry, found));
		if (!*found ||
		    !insn_decode(entry.isa, entry.address, entry.code, entry.size, &insn) ||
		    !insn_inputs(entry.code, entry.size, &(struct registers){ 0 }, &inputs))
			break;
		if (has_branch && inputs.sets_flags)
			return NULL;
		has_branch |= insn.kind == INSN_CONDITIONAL;
	}
	*found = false;
	return NULL;
}

/* Whether the steps from FIRST on lead out of the function that holds TEST. */
static bool leads_elsewhere(struct story *story, struct instant test, size_t first)
{
	const struct explanation *explanation = story->explanation;
	const char *function = story_site(story, test).own.function;

	for (size_t i = first; i < explanation->steps.count; i++) {
		const struct explanation_step *step = &explanation->steps.items[i];

		if (step->thread && strcmp(step->function, function) != 0)
			return true;
	}
	return false;
}

struct bkt_error *condition_tell(struct story *story, struct instant call, const char *title,
				 size_t most_values)
{
	struct explanation *explanation = story->explanation;
	const char *own_conclusion = explanation->conclusion;
	struct insn_inputs inputs;
	struct instant test;
	size_t told = 0;
	bool found;

	TRY(condition_find(story, call, &test, &found));
	if (!found)
		return NULL;
	TRY(memory_inputs_at(story, test, &inputs));
	for (size_t i = 0; i < inputs.count && inputs.count <= most_values; i++) {
		struct bad_value value = { ROLE_NUMBER, told ? "other value" : "tested value",
					   title, test, inputs.items[i] };
		const char *conclusion = explanation->conclusion;
		size_t first = explanation->steps.count;

		TRY(value_tell(story, &value));
		if (leads_elsewhere(story, test, first)) {
			told++;
		} else {
			explanation->steps.count = first;
			explanation->conclusion = conclusion;
		}
	}
	/* The recording cannot say which of two values was the wrong one. */
	if (told > 1 || !explanation->conclusion)
		explanation->conclusion = own_conclusion;
	return NULL;
}

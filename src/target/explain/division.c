/* An integer division that the processor refuses. */
#include "src/target/explain/kinds.h"

#include "src/target/explain/story/value.h"

/* False if it is in memory, and there are no values. */
static struct bkt_error *read_divisor(struct story *story, struct place place, uint64_t *ret,
				      bool *is_known)
{
	const struct failure *failure = &story->failure;

	*ret = 0;
	*is_known = place.kind == PLACE_REGISTER || story->dataflow;
	if (place.kind == PLACE_REGISTER)
		memcpy(ret, (const uint8_t *)&failure->registers.values[place.index] + place.offset,
		       place.size);
	else if (*is_known)
		TRY(dataflow_read(story->dataflow, failure->at.time, place.address, ret,
				  place.size));
	return NULL;
}

struct bkt_error *explain_division(struct story *story)
{
	const struct failure *failure = &story->failure;
	struct insn_accesses accesses;
	uint64_t divisor;
	bool is_known;

	if (failure->signal != SIGFPE || failure_was_sent(failure) ||
	    !failure_accesses(failure, &accesses) || accesses.operand.kind == PLACE_NONE)
		return NULL;
	TRY(read_divisor(story, accesses.operand, &divisor, &is_known));
	story_tell_signal(story, "%s",
			  !is_known ? "division by zero, or with too large a quotient"
			  : divisor ? "division with too large a quotient"
				    : "division by zero");
	if (!story_needs_values(story, "where the divisor came from"))
		return NULL;
	return value_tell(
		story, &(struct bad_value){ ROLE_NUMBER, "divisor",
					    divisor ? "Overflow in a division" : "Division by zero",
					    failure->at, accesses.operand });
}

#include "src/target/move/skipping.h"

#include "replay/image/lookup.h"
#include "replay/image/readable/system_code.h"
#include "replay/image/saved.h"

static struct image *image_of(const struct motion *motion)
{
	return motion->target->trace->image;
}

/* Innermost first. There are none if nothing is skipped, or if memory runs out. */
static inlined_call_vector calls_at(const struct motion *motion, struct code_location location)
{
	inlined_call_vector calls = { 0 };

	if (skip_list_has(motion->move.skips, SKIP_ANY))
		error_free(image_inlined_at(image_of(motion), location.mapping, location.address,
					    &calls));
	return calls;
}

static bool skips_call(const struct motion *motion, enum skip_kind kinds, mapping_id mapping,
		       const struct inlined_call *call)
{
	return skips_inlined_call(motion->move.skips, kinds, image_of(motion), mapping, call);
}

static bool skips_calls(const struct motion *motion, mapping_id mapping,
			const inlined_call_vector *calls)
{
	vector_for_each(call, calls) {
		if (!skips_call(motion, SKIP_ANY, mapping, call))
			return false;
	}
	return true;
}

bool skips_function_at(const struct motion *motion, enum skip_kind kinds,
		       struct code_location location)
{
	function_id function = 0;
	uint64_t limit;

	if (!skip_list_has(motion->move.skips, kinds))
		return false;
	error_free(image_function_at(image_of(motion), location.mapping, location.address,
				     &function, &limit));
	return skips_function(motion->move.skips, kinds, image_of(motion), function);
}

/* Only system code is looked into: what is skipped by name is passed whole, as in GDB. */
static bool may_hold_own_code(const struct motion *motion, struct code_location location)
{
	return !image_is_system_library(image_of(motion), location.mapping) &&
	       !skips_function_at(motion, SKIP_NAMED, location);
}

bool skips_all_at(const struct motion *motion, struct code_location location)
{
	if (!skips_function_at(motion, SKIP_ANY, location))
		return false;
	if (!may_hold_own_code(motion, location))
		return true;

	AUTO_VECTOR inlined_call_vector calls = calls_at(motion, location);

	return skips_calls(motion, location.mapping, &calls);
}

bool motion_is_in_system_code(const struct motion *motion)
{
	return skips_function_at(motion, SKIP_SYSTEM, motion->here) &&
	       skips_all_at(motion, motion->here);
}

bool has_unskipped_code(const struct motion *motion, function_id id)
{
	struct function function = image_function(image_of(motion), id);
	AUTO_VECTOR inlined_call_vector calls = { 0 };

	if (!skips_function(motion->move.skips, SKIP_ANY, image_of(motion), id))
		return true;
	if (may_hold_own_code(motion, (struct code_location){ function.start, function.mapping }))
		error_free(image_inlined_in(image_of(motion), id, &calls));
	return !skips_calls(motion, function.mapping, &calls);
}

uint64_t named_inlined_skip(const struct motion *motion, struct code_location location,
			    size_t hidden)
{
	if (!skip_list_has(motion->move.skips, SKIP_NAMED))
		return 0;

	AUTO_VECTOR inlined_call_vector calls = calls_at(motion, location);

	for (size_t i = calls.count; i-- > hidden;) {
		if (skips_call(motion, SKIP_NAMED, location.mapping, &calls.items[i]))
			return calls.items[i].entry;
	}
	return 0;
}

bool shows_system_frame(const struct motion *motion, size_t hidden)
{
	AUTO_VECTOR inlined_call_vector calls = calls_at(motion, motion->here);

	if (hidden < calls.count)
		return skips_call(motion, SKIP_SYSTEM, motion->here.mapping, &calls.items[hidden]);
	return skips_function_at(motion, SKIP_SYSTEM, motion->here);
}

bool skips_system_line(const struct motion *motion, const struct source_line *line)
{
	return skip_list_has(motion->move.skips, SKIP_SYSTEM) &&
	       image_is_system_source(image_of(motion), motion->here.mapping, NULL, line->path);
}

size_t hidden_after_entering(const struct motion *motion, size_t hidden)
{
	AUTO_VECTOR inlined_call_vector calls = calls_at(motion, motion->here);

	for (size_t i = hidden; i-- > 0;) {
		if (i >= calls.count ||
		    !skips_call(motion, SKIP_ANY, motion->here.mapping, &calls.items[i]))
			return i;
		if (skips_call(motion, SKIP_NAMED, motion->here.mapping, &calls.items[i]))
			break;
	}
	return hidden;
}

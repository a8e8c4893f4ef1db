#include "src/target/move/line_info.h"

void line_info_deinit(struct line_info *info)
{
	vector_deinit(&info->calls);
}

bool has_inlined_frames(const struct motion *motion)
{
	return motion->ops == &live_motion || target_has_values(motion->target);
}

struct bkt_error *read_line_info(const struct motion *motion, struct code_location location,
				 struct line_info *ret)
{
	struct image *image = motion->target->trace->image;

	ret->has_line = image_line_at(image, location.mapping, location.address, &ret->line);
	TRY(image_inlined_at(image, location.mapping, location.address, &ret->calls));
	vector_for_each(call, &ret->calls) {
		if (call->entry != location.address && call->start != location.address)
			break;
		ret->hidden++;
	}
	if (!has_inlined_frames(motion))
		ret->calls.count = ret->hidden;
	return NULL;
}

struct scope scope_at(const struct line_info *info, size_t index)
{
	if (index >= info->calls.count)
		return (struct scope){ 0 };
	return (struct scope){ info->calls.items[index].depth, info->calls.items[index].entry };
}

bool same_scope(struct scope a, struct scope b)
{
	return a.depth == b.depth && a.entry == b.entry;
}

bool is_within_scope(const struct line_info *info, size_t from, struct scope scope)
{
	for (size_t i = from; i <= info->calls.count; i++) {
		if (same_scope(scope_at(info, i), scope))
			return true;
	}
	return false;
}

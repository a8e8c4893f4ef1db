#include "src/target/execution/handler.h"

/* What happened just before an instruction. */
struct crossing {
	int64_t level;
	bool leaves_handler;
	bool enters_handler;
	bool is_passed; /* The signal of that handler. */
};

static struct bkt_error *read_crossing(const struct target *target, struct cursor cursor,
				       struct crossing *ret)
{
	struct entry entry;
	struct mark mark;

	TRY(cursor_read(cursor, &entry));
	*ret = (struct crossing){ entry.level };
	for (size_t i = 0; i < entry.event_count; i++) {
		TRY(cursor_event(cursor, i, &mark));
		ret->leaves_handler |= mark.kind == MARK_SIGNAL_RETURN;
		if (mark.kind != MARK_SIGNAL)
			continue;
		ret->enters_handler = true;
		ret->is_passed =
			mark.value > 0 && mark.value < NSIG && target->passed_signals[mark.value];
	}
	return NULL;
}

struct bkt_error *step_over_handler(struct target *target, struct cursor cursor,
				    enum direction direction, uint64_t *ret)
{
	struct history_stats stats = history_stats(cursor.history);
	bool is_forward = direction == FORWARD;
	struct crossing crossing;
	bool found;

	*ret = cursor.number + direction;
	if (*ret < stats.first || *ret >= stats.end)
		return NULL;
	cursor.number += is_forward;
	TRY(read_crossing(target, cursor, &crossing));
	if (is_forward ? !crossing.is_passed : !crossing.leaves_handler)
		return NULL;

	TRY(cursor_find_level(&cursor, direction, is_forward ? stats.end : stats.first,
			      crossing.level - crossing.enters_handler, target->observer, &found));
	if (found && !is_forward)
		TRY(read_crossing(target, (struct cursor){ cursor.history, cursor.number + 1 },
				  &crossing));
	if (found && crossing.is_passed)
		*ret = cursor.number;
	return NULL;
}

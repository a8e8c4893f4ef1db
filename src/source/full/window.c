/* The limit on a full recording's instructions: a window that moves on, or a place to stop. */
#include "src/source/full/full.h"

#include "replay/trace_limit.h"

void window_configure(struct full *full)
{
	const struct record_settings *settings = full->soft.base.settings;

	values_set_window(full->values, settings->stop_at_limit ? 0 : settings->insn_number_max);
}

void window_hold(struct full *full)
{
	full->window.is_held = true;
	full->window.held_at = values_end(full->values).time;
}

/*
 * What ran while the memory of an attached process was copied has no values. It is kept only if
 * the recording ends right there, as it then has nothing else.
 */
static struct bkt_error *drop_history_before_values(struct full *full)
{
	if (full->window.has_cut_histories ||
	    values_checkpoint_position(full->values, 0).time == values_end(full->values).time)
		return NULL;
	full->window.has_cut_histories = true;
	return trace_cut_to_values(full->soft.base.trace);
}

struct bkt_error *window_move(struct full *full)
{
	if (!full->values)
		return NULL;
	window_configure(full);
	if (!values_checkpoint_count(full->values))
		return NULL;
	TRY(drop_history_before_values(full));
	if (full->soft.base.settings->holds_window ||
	    (full->window.is_held && full->window.held_at == values_end(full->values).time))
		return NULL;
	return trace_move_window(full->soft.base.trace);
}

#include "src/cli/commands/recording/turns.h"

#include <inttypes.h>

#include "src/cli/commands/recording/paging.h"
#include "src/cli/prompt/print.h"

static struct bkt_error *need_turns(struct session *session)
{
	TRY(session_need_recording(session));
	if (target_has_values(session->target))
		return NULL;
	return error_new(BKT_ERROR_INVALID,
			 "Only a full recording has the order in which its threads ran.");
}

/* The log divides a turn wherever it has a checkpoint, or starts a new block. */
static struct bkt_error *whole_turn_at(const struct pager *pager, uint64_t time, struct turn *ret)
{
	struct values *values = pager->session->target->trace->values;
	struct turn next;

	TRY(values_turn_at(values, time, ret));
	while (ret->start > pager->first) {
		TRY(values_turn_at(values, ret->start - 1, &next));
		if (next.thread != ret->thread)
			break;
		ret->start = next.start;
		ret->number = next.number;
	}
	while (ret->end < pager->end) {
		TRY(values_turn_at(values, ret->end, &next));
		if (next.thread != ret->thread)
			break;
		ret->end = next.end;
	}
	return output_check(pager->session->output);
}

static struct bkt_error *pass_turns(struct pager *pager, enum direction direction,
				    uint64_t *boundary, uint64_t *rows)
{
	bool forward = direction == FORWARD;
	struct turn turn;

	for (; *rows > 0 && *boundary != (forward ? pager->end : pager->first); --*rows) {
		TRY(whole_turn_at(pager, *boundary - !forward, &turn));
		*boundary = forward ? turn.end : turn.start;
	}
	return NULL;
}

static struct bkt_error *turn_pager_init(struct pager *pager, struct session *session)
{
	struct target *target = session->target;

	TRY(need_turns(session));
	TRY(pager_init(pager, session, INSN_HISTORY));
	pager->kind = TURN_HISTORY;
	pager->first = values_checkpoint_position(target->trace->values, 0).time;
	pager->end = values_end(target->trace->values).time;
	pager->present = target_is_replaying(target) ? timeline_now(&target->timeline) : pager->end;
	pager->pass_rows = pass_turns;
	return NULL;
}

static struct bkt_error *print_last_place(struct session *session, struct cursor last)
{
	struct image *image = session->target->trace->image;
	struct source_line line;
	struct entry entry;

	TRY(cursor_read(last, &entry));
	if (entry.kind != ENTRY_INSN)
		return NULL;
	output_printf(session->output, "\tuntil ");
	output_styled(session->output, STYLE_FUNCTION, "%s",
		      image_function_name(image, entry.function));
	if (image_line_at(image, entry.mapping, entry.address, &line)) {
		output_printf(session->output, " at ");
		print_file_line(session, &line);
	}
	return NULL;
}

static struct bkt_error *print_turn(const struct pager *pager, const struct turn *turn)
{
	struct session *session = pager->session;
	const struct trace_thread *thread = trace_find_thread(session->target->trace, turn->thread);
	uint64_t last = turn->number + (turn->end - turn->start) - 1;
	bool is_present = pager->present >= turn->start && pager->present < turn->end;

	output_printf(session->output, "%s thread %u\tinst %" PRIu64 ",%" PRIu64,
		      is_present ? "=>" : "  ", turn->thread, turn->number, last);
	if (thread && last >= history_stats(thread->history).first &&
	    last < history_end_number(thread->history))
		TRY(print_last_place(session, (struct cursor){ thread->history, last }));
	output_printf(session->output, "\n");
	return NULL;
}

static struct bkt_error *thread_history(struct session *session, const struct command *command,
					const char *args)
{
	struct pager pager;
	struct page page;
	struct turn turn;

	if (*args && strcmp(args, "+") != 0 && strcmp(args, "-") != 0)
		return error_new(BKT_ERROR_INVALID,
				 "Turns have no numbers.  \"record goto\" moves to others.");
	TRY(turn_pager_init(&pager, session));

	/* A page is made of whole turns, from the one that holds the present. */
	struct pager aligned = pager;
	if (pager.present < pager.end) {
		TRY(whole_turn_at(&pager, pager.present, &turn));
		aligned.present = *args == '-' ? turn.end - 1 : turn.start;
	}
	TRY(pager_turn(&aligned, args, &page));
	for (uint64_t time = page.begin; time < page.end; time = turn.end) {
		TRY(whole_turn_at(&pager, time, &turn));
		TRY(print_turn(&pager, &turn));
	}
	return NULL;
}

static struct bkt_error *info_turns(struct session *session, const struct command *command,
				    const char *args)
{
	CLEANUP(hash_map_deinit) struct hash_map counts = { 0 };
	struct output *output = session->output;
	uint64_t total = 0;
	uint64_t present = 0;
	struct pager pager;
	struct turn turn;

	TRY(turn_pager_init(&pager, session));
	for (uint64_t time = pager.first; time < pager.end; time = turn.end) {
		TRY(whole_turn_at(&pager, time, &turn));
		TRY(hash_map_put(&counts, turn.thread, hash_map_get(&counts, turn.thread) + 1));
		total++;
		present += turn.start <= pager.present;
	}
	output_printf(output, "Recorded %" PRIu64 " turn%s of %zu thread%s.\n", total,
		      total == 1 ? "" : "s", counts.count, counts.count == 1 ? "" : "s");
	vector_for_each(thread, &session->target->trace->threads) {
		uint64_t count = hash_map_get(&counts, (*thread)->id);

		output_printf(output, "Thread %u had %" PRIu64 " turn%s.\n", (*thread)->id, count,
			      count == 1 ? "" : "s");
	}
	if (pager.present < pager.end)
		output_printf(output, "Replay in progress.  In turn %" PRIu64 ".\n", present);
	return NULL;
}

const struct command turn_commands[] = {
	{ "record thread-history", "[+|-]", thread_history,
	  "List the turns of a full recording's threads, in the order in which they ran.\n"
	  "A row has the thread, its instruction numbers, and the last place that it ran.\n"
	  "Pages are as long as those of \"record function-call-history\".",
	  IN_MONITOR },
	{ "info record turns", NULL, info_turns,
	  "Say how many turns each thread of a full recording had.", IN_MONITOR },
	{ 0 },
};

/* Pairs the threads of two traces, and says what could not be compared. */
#include "replay/compare/compare.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/compare/align.h"
#include "replay/compare/reached.h"

#define ADD_NOTE(comparer, ...) add_note(comparer, text_format(__VA_ARGS__))

struct candidate {
	struct trace_thread *thread;
	uint64_t start;
	code_position
		role; /* Threads with the same one are paired, in the order of their starts. */
	bool is_paired;
};

struct comparer {
	const struct compare_options *options;
	struct comparison *result;
	struct compared_code code[SIDES];
	struct reached_runs reached[SIDES];
	VECTOR(struct candidate) candidates[SIDES];
	size_t pairs;
	bool has_stopped; /* At the limit. */
};

static void comparer_deinit(struct comparer *comparer)
{
	for (size_t side = 0; side < SIDES; side++) {
		compared_code_deinit(&comparer->code[side]);
		vector_deinit(&comparer->reached[side].bits);
		vector_deinit(&comparer->candidates[side]);
	}
}

static void alignment_deinit(struct alignment *alignment)
{
	for (size_t side = 0; side < SIDES; side++)
		walker_deinit(&alignment->walkers[side]);
}

/* Takes TEXT over, which is NULL if memory ran out. */
static struct bkt_error *add_note(struct comparer *comparer, char *text)
{
	struct bkt_error *error =
		text ? vector_push(&comparer->result->notes, text) : error_no_memory();

	if (error)
		free(text);
	return error;
}

/* *RET is 0 if the thread never gets to one of the starts. */
static struct bkt_error *find_start(const struct compared_trace *trace, struct history *history,
				    uint64_t *ret)
{
	struct history_stats stats = history_stats(history);
	struct cursor cursor = { history, stats.first };
	struct entry entry;

	TRY(cursor_read(cursor, &entry));

	bool found = !trace->start_count || (entry.kind == ENTRY_INSN &&
					     code_ranges_overlap(trace->starts, trace->start_count,
								 entry.mapping, entry.address, 1));
	if (!found)
		TRY(cursor_find_code(&cursor, FORWARD, stats.end - 1, trace->starts,
				     trace->start_count, trace->trace->observer, &found));
	*ret = found ? cursor.number : 0;
	return NULL;
}

/* Threads may be numbered in another order in each run, but begin in the same function. */
static struct bkt_error *find_role(struct compared_code *code, struct candidate *candidate)
{
	CLEANUP(walker_deinit) struct walker walker = { code, candidate->thread };
	struct entry entry;

	TRY(walker_seek(&walker, candidate->start));
	TRY(walker_skip_system_code(&walker));
	if (walker.state != WALKER_AT_INSN)
		return NULL;
	TRY(cursor_read((struct cursor){ candidate->thread->history, walker_number(&walker) },
			&entry));
	candidate->role = compared_position(code, entry.mapping, entry.address);
	return NULL;
}

static struct bkt_error *add_candidate(struct comparer *comparer, size_t side,
				       struct trace_thread *thread)
{
	const struct compared_trace *trace = &comparer->options->traces[side];
	struct history_stats stats = history_stats(thread->history);
	struct candidate candidate = { thread };

	if (stats.first == stats.end)
		return NULL;
	if (stats.loss != HISTORY_WHOLE) {
		comparer->result->is_partial = true;
		if (!trace->start_count)
			return error_new(BKT_ERROR_INVALID,
					 "%s lacks the start of thread %" PRIu32 ": record with "
					 "--all, or name a place that both runs reach with --from",
					 trace->name, thread->id);
		TRY(ADD_NOTE(comparer,
			     "%s lacks the start of thread %" PRIu32 ", so the first visit that it "
			     "shows may not be the same one as in the other run.",
			     trace->name, thread->id));
	}
	TRY(find_start(trace, thread->history, &candidate.start));
	if (!candidate.start)
		return NULL;
	TRY(reached_add(&comparer->reached[side], thread->history, candidate.start,
			trace->trace->observer));
	/* The first threads belong together, whatever they run. */
	if (thread == trace->trace->threads.items[0] && !trace->start_count)
		candidate.role = UINT64_MAX;
	else
		TRY(find_role(&comparer->code[side], &candidate));
	return vector_push(&comparer->candidates[side], candidate);
}

static struct bkt_error *list_candidates(struct comparer *comparer, size_t side)
{
	const struct compared_trace *trace = &comparer->options->traces[side];
	uint64_t dropped = trace_dropped_threads(trace->trace);

	vector_for_each(thread, &trace->trace->threads)
		TRY(add_candidate(comparer, side, *thread));
	if (!comparer->candidates[side].count)
		return error_new(BKT_ERROR_NOT_FOUND, "%s %s", trace->name,
				 trace->start_count ? "never reaches the place to start from"
						    : "has no instructions");
	if (!dropped)
		return NULL;
	comparer->result->is_partial = true;
	return ADD_NOTE(comparer,
			"%s lacks %" PRIu64
			" threads that had ended, so others may be paired wrongly.",
			trace->name, dropped);
}

static struct bkt_error *explain_end(struct comparer *comparer, const struct alignment *alignment)
{
	const char *name = comparer->code[alignment->end_side].name;
	uint32_t thread = alignment->walkers[alignment->end_side].thread->id;

	comparer->result->is_partial |= alignment->end != ALIGNMENT_WHOLE;
	switch (alignment->end) {
	case ALIGNMENT_NO_START:
		return error_new(BKT_ERROR_INVALID,
				 "thread %" PRIu32
				 " does not start at the same place in both runs: "
				 "name one that both reach with --from",
				 thread);
	case ALIGNMENT_GAP:
		return ADD_NOTE(comparer,
				"Thread %" PRIu32 " of %s has a gap at instruction %" PRIu64
				", and was compared no further. The gap may hide any code.",
				thread, name, alignment->end_number);
	case ALIGNMENT_CUT:
		return ADD_NOTE(comparer,
				"The history of thread %" PRIu32
				" in %s ends at instruction %" PRIu64 ", before the thread did.",
				thread, name, alignment->end_number);
	case ALIGNMENT_LIMIT:
		comparer->has_stopped = true;
		return ADD_NOTE(comparer, "There are more differences; --limit 0 finds them all.");
	default:
		return NULL;
	}
}

static struct bkt_error *compare_pair(struct comparer *comparer, struct candidate *pair[SIDES])
{
	CLEANUP(alignment_deinit)
	struct alignment alignment = { .limit = comparer->options->limit,
				       .comparison = comparer->result };

	comparer->pairs++;
	for (size_t side = 0; side < SIDES; side++) {
		pair[side]->is_paired = true;
		alignment.walkers[side] =
			(struct walker){ &comparer->code[side], pair[side]->thread };
		TRY(walker_seek(&alignment.walkers[side], pair[side]->start));
	}
	if (comparer->has_stopped)
		return NULL;
	TRY(align_threads(&alignment));
	for (size_t side = 0; side < SIDES; side++) {
		uint64_t count = alignment.lone_handlers[side];

		if (count)
			TRY(ADD_NOTE(comparer,
				     "Thread %" PRIu32 " of %s handled %" PRIu64
				     " signal%s where the "
				     "other run did not. Those handlers were not compared.",
				     pair[side]->thread->id, comparer->code[side].name, count,
				     count == 1 ? "" : "s"));
	}
	return explain_end(comparer, &alignment);
}

static struct bkt_error *compare_pairs(struct comparer *comparer)
{
	vector_for_each(first, &comparer->candidates[0]) {
		vector_for_each(second, &comparer->candidates[1]) {
			if (!first->is_paired && !second->is_paired && first->role == second->role)
				TRY(compare_pair(comparer,
						 (struct candidate *[]){ first, second }));
		}
	}
	if (!comparer->pairs)
		return error_new(BKT_ERROR_INVALID, "no threads of the two runs start alike");
	if (comparer->pairs > 1 && comparer->result->differences.count)
		return ADD_NOTE(
			comparer,
			"Threads were paired by their first function, in the order of their "
			"starts. They may differ only because they took turns differently.");
	return NULL;
}

/* Those that ran only system code, and so have no role, are noise. */
static struct bkt_error *note_unpaired(struct comparer *comparer, size_t side)
{
	vector_for_each(candidate, &comparer->candidates[side]) {
		if (candidate->is_paired || !candidate->role)
			continue;
		comparer->result->unpaired_threads++;
		TRY(ADD_NOTE(comparer,
			     "Thread %" PRIu32 " of %s has no counterpart in the other run.",
			     candidate->thread->id, comparer->code[side].name));
	}
	return NULL;
}

struct bkt_error *compare_traces(const struct compare_options *options, struct comparison *ret)
{
	CLEANUP(comparer_deinit) struct comparer comparer = { options, ret };

	for (size_t side = 0; side < SIDES; side++)
		comparer.code[side] = (struct compared_code){ options->traces[side].trace,
							      options->traces[side].name, side,
							      options->owns_libraries };
	TRY(compared_code_init(comparer.code));
	for (size_t side = 0; side < SIDES; side++)
		TRY(list_candidates(&comparer, side));
	TRY(compare_pairs(&comparer));
	for (size_t side = 0; side < SIDES; side++)
		TRY(note_unpaired(&comparer, side));
	return reached_compare(comparer.code, comparer.reached, ret);
}

void comparison_deinit(struct comparison *comparison)
{
	vector_deinit(&comparison->differences);
	for (size_t side = 0; side < SIDES; side++) {
		vector_deinit(&comparison->only_functions[side]);
		vector_deinit(&comparison->only_lines[side]);
	}
	vector_for_each(note, &comparison->notes)
		free(*note);
	vector_deinit(&comparison->notes);
}

/* Where part of a history is missing, so may be the code that seems not to have been reached. */
bool comparison_differs(const struct comparison *comparison)
{
	size_t lone_code = 0;

	for (size_t side = 0; side < SIDES; side++)
		lone_code +=
			comparison->only_functions[side].count + comparison->only_lines[side].count;
	return comparison->differences.count ||
	       (!comparison->is_partial && (comparison->unpaired_threads || lone_code));
}

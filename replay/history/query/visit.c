/* Reading long ranges in order. A visitor may read the history too, so views are not held. */
#include "replay/history/query/cursor_private.h"

struct visit {
	struct history *history;
	uint64_t first;
	uint64_t last;
	const struct history_visitor *visitor;
	struct chunk_buffer buffer;
};

static struct run cut_run(struct run run, uint64_t skipped, uint64_t kept)
{
	for (uint64_t i = 0; i < skipped; i++) {
		run.address += *run.sizes;
		run.code += *run.sizes++;
	}
	if (skipped + kept < run.count)
		run.last = INSN_PLAIN;
	run.count = (uint32_t)kept;
	return run;
}

static struct bkt_error *visit_mark(const struct visit *visit, uint64_t number, struct mark mark)
{
	bool is_after_the_end = mark.kind != MARK_GAP && number == history_end(visit->history) &&
				visit->last + 1 == number;

	if (!visit->visitor->mark || number < visit->first ||
	    (number > visit->last && !is_after_the_end))
		return NULL;
	return visit->visitor->mark(visit->visitor->context, number, &mark);
}

static struct bkt_error *visit_ids(const struct visit *visit, uint64_t number, const run_id *ids,
				   size_t count)
{
	const struct run_table *runs = visit->history->store->runs;
	const struct history_visitor *visitor = visit->visitor;

	for (size_t i = 0; i < count && number <= visit->last + 1; i++) {
		uint64_t next = number + runs->summaries.items[ids[i]].count;
		uint64_t from = MAX(number, visit->first);
		uint64_t to = MIN(next, visit->last + 1);

		if (runs->summaries.items[ids[i]].flags & RUN_MARK) {
			TRY(visit_mark(visit, number, run_table_mark(runs, ids[i])));
		} else if (visitor->run && from < to) {
			struct run run =
				cut_run(run_table_run(runs, ids[i]), from - number, to - from);
			TRY(visitor->run(visitor->context, from, &run));
		}
		number = next;
	}
	return NULL;
}

struct bkt_error *history_chunk_ids(struct history *history, size_t index,
				    struct chunk_buffer *buffer, const run_id **ret)
{
	struct chunk *chunk = history_chunk(history, index);

	if (!chunk) {
		TRY(history_expand_open_chunk(history));
		*ret = history_live_content(history, index).ids;
		return NULL;
	}

	struct bkt_error *error = store_unpack(history->store, chunk, buffer);
	*ret = error ? NULL : buffer->ids.items;
	return store_note_damage(history->store, chunk, error);
}

static struct bkt_error *visit_distinct_runs(const struct visit *visit, size_t index)
{
	const struct run_table *runs = visit->history->store->runs;
	AUTO_VECTOR u32_vector ids = { 0 };

	TRY(history_chunk_distinct_ids(visit->history, index, &ids));
	vector_for_each(id, &ids) {
		if (run_table_is_mark(runs, *id))
			continue;

		struct run run = run_table_run(runs, *id);
		TRY(visit->visitor->run(visit->visitor->context, visit->first, &run));
	}
	return NULL;
}

static struct bkt_error *visit_chunk(struct visit *visit, size_t index)
{
	struct history *history = visit->history;
	const struct chunk_header *header = history_header(history, index);
	const run_id *ids;

	if (visit->visitor->takes_any_order && history_chunk(history, index) &&
	    chunk_lies_within(header, visit->first, visit->last))
		return visit_distinct_runs(visit, index);
	TRY(history_chunk_ids(history, index, &visit->buffer, &ids));
	if (ids)
		return visit_ids(visit, header->first, ids, header->ids);
	if (header->insns && header->first + header->insns > visit->first)
		return visit_mark(visit, MAX(header->first, visit->first), damaged_chunk_mark());
	return NULL;
}

static struct bkt_error *visit_chunks(struct visit *visit, const struct observer *observer)
{
	struct history *history = visit->history;

	for (size_t index = history_first_chunk_for(history, visit->first);
	     index <= history_open_index(history); index++) {
		const struct chunk_header *header = history_header(history, index);

		if (header->first > visit->last + 1)
			break;
		if (!header->ids)
			continue;
		TRY(visit_chunk(visit, index));
		TRY(observer_progress(observer, "Reading the history",
				      MAX(header->first, visit->first) - visit->first,
				      visit->last + 1 - visit->first));
	}
	return NULL;
}

struct bkt_error *history_visit(struct history *history, uint64_t first, uint64_t last,
				const struct history_visitor *visitor,
				const struct observer *observer)
{
	struct visit visit = {
		.history = history,
		.first = MAX(first, history->first),
		.last = MIN(last, history_end(history) - 1),
		.visitor = visitor,
	};

	if (visit.first > visit.last + 1)
		return NULL;

	struct bkt_error *error = visit_chunks(&visit, observer);
	chunk_buffer_deinit(&visit.buffer);
	return error;
}

#include "replay/history/overview/rows.h"

#include "replay/history/overview/invocations.h"

enum {
	INSNS_PER_PROGRESS = 4096,
};

struct row_builder {
	const struct row_source *source;
	row_taker *take;
	void *context;
	uint64_t first;
	uint64_t number; /* Of the next instruction. */
	VECTOR(struct invocation) stack;
	struct row row;  /* FIRST is 0 if there is none. */
	bool is_current; /* The innermost invocation is that of ROW. */
};

static void row_builder_deinit(struct row_builder *builder)
{
	vector_deinit(&builder->stack);
}

static struct bkt_error *end_row(struct row_builder *builder)
{
	return builder->row.first ? builder->take(builder->context, &builder->row) : NULL;
}

/* Rows repeat each other only if they begin at one address, so two calls in a row stay two. */
static struct bkt_error *begin_row(struct row_builder *builder, struct row row)
{
	struct entry entry;

	if (row.first < builder->first)
		return NULL;
	TRY(end_row(builder));
	row.rank = builder->row.first == row.first ? builder->row.rank + 1 : 0;
	row.last = row.first - 1;
	if (builder->source->folds) {
		TRY(cursor_read((struct cursor){ builder->source->history, row.first }, &entry));

		uint64_t identity[] = { row.scope ? entry.address : row.first, row.scope, row.depth,
					row.is_tail_call, row.is_handler };

		row.key = hash_bytes(identity, sizeof(identity), 0);
	}
	builder->row = row;
	builder->is_current = row.scope;
	return NULL;
}

static struct row innermost_row(const struct row_builder *builder, uint64_t number)
{
	const struct invocation *invocation = vector_last(&builder->stack);

	return (struct row){
		.first = number,
		.scope = invocation->scope,
		.depth = (uint32_t)builder->stack.count - 1,
		.level = invocation->level,
	};
}

static struct bkt_error *enter(void *context, uint64_t number, const struct invocation *invocation)
{
	struct row_builder *builder = context;

	builder->is_current = false;
	TRY(vector_push(&builder->stack, *invocation));
	if (invocation->is_resumed)
		return NULL;

	struct row row = innermost_row(builder, number);

	row.is_tail_call = invocation->is_tail_call;
	row.is_handler = invocation->handles;
	return begin_row(builder, row);
}

static struct bkt_error *leave(void *context, uint64_t number)
{
	struct row_builder *builder = context;

	builder->is_current = false;
	builder->stack.count--;
	return NULL;
}

static struct bkt_error *run(void *context, uint64_t count, bool is_own)
{
	struct row_builder *builder = context;
	uint64_t first = MAX(builder->number, builder->first);

	builder->number += count;
	if (!is_own || first >= builder->number)
		return NULL;
	if (!builder->is_current)
		TRY(begin_row(builder, innermost_row(builder, first)));
	builder->row.last = builder->number - 1;
	return NULL;
}

static struct bkt_error *take_gap(void *context, uint64_t number, const struct mark *gap)
{
	struct row_builder *builder = context;
	struct entry entry;

	TRY(cursor_read((struct cursor){ builder->source->history, number }, &entry));
	builder->number = MAX(entry.gap_last, number) + 1;
	return begin_row(builder, (struct row){ number });
}

static struct bkt_error *walk_calls(struct row_builder *builder, uint64_t end)
{
	const struct row_source *source = builder->source;
	struct invocation_visitor visitor = {
		enter,
		leave,
		run,
		take_gap,
		builder,
		.max_depth = source->max_depth,
		.wants_only_gaps = true,
		.wants_all_callers = true,
	};

	/* Only the instruction before the first tells which calls begin there. */
	builder->number = MAX(builder->first - 1, history_stats(source->history).first);
	TRY(history_walk_invocations(source->history, source->scopes, builder->number, end - 1,
				     &visitor, source->observer));
	return end_row(builder);
}

static struct bkt_error *walk_insns(const struct row_builder *builder, uint64_t end)
{
	const struct row_source *source = builder->source;
	struct entry entry;

	for (uint64_t number = builder->first; number < end; number++) {
		if (number % INSNS_PER_PROGRESS == 0)
			TRY(observer_progress(source->observer, "Reading the history",
					      number - builder->first, 0));
		TRY(cursor_read((struct cursor){ source->history, number }, &entry));

		bool is_plain = entry.kind == ENTRY_INSN && !entry.event_count;
		uint64_t identity[] = { entry.address, entry.mapping, is_plain ? 0 : number };
		struct row row = { number, number,
				   .key = hash_bytes(identity, sizeof(identity),
						     hash_bytes(entry.code, entry.size, 0)) };

		TRY(builder->take(builder->context, &row));
		if (entry.kind == ENTRY_GAP)
			number = entry.gap_last;
	}
	return NULL;
}

struct bkt_error *rows_walk(const struct row_source *source, uint64_t first, uint64_t end,
			    row_taker *take, void *context)
{
	CLEANUP(row_builder_deinit) struct row_builder builder = { source, take, context, first };

	if (first >= end)
		return NULL;
	return source->scopes ? walk_calls(&builder, end) : walk_insns(&builder, end);
}

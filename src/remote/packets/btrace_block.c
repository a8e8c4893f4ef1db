#include "src/remote/packets/btrace_block.h"

#include "replay/history/query/cursor.h"

enum {
	FIRST_GUESS_INSNS_PER_BLOCK = 8,
	GUESS_GROWTH = 4,
	COMPARED_AT_ONCE = 512,
};

enum code_status {
	CODE_UNCHECKED,
	CODE_PRESENT,
	CODE_REPLACED,
};

struct collector {
	const struct btrace_query *query;
	struct btrace_block_list *list;
	struct hash_map statuses; /* By the hash of a run. */
	bool can_extend;          /* The last block goes on if the next address is this: */
	uint64_t next_address;
	bool has_execed;
};

static bool is_in_memory(struct thread_state state, const struct run *run, size_t size)
{
	mapping_id present = space_mapping_at(&state.target->trace->space, run->address);
	uint8_t code[COMPARED_AT_ONCE];

	if (present && run->mapping && present != run->mapping)
		return false;
	for (size_t done = 0; done < size; done += sizeof(code)) {
		size_t count = MIN(sizeof(code), size - done);

		if (state_read_memory(state, run->address + done, code, count) != count ||
		    memcmp(code, run->code + done, count) != 0)
			return false;
	}
	return true;
}

/* GDB decodes what is in memory now. After dlclose or a rewrite, that is not what ran. */
static struct bkt_error *check_code(struct collector *collector, const struct run *run, size_t size,
				    bool *is_present)
{
	const uint64_t location[] = { run->address, run->mapping };
	uint64_t key = hash_bytes(run->code, size, hash_bytes(location, sizeof(location), 0));
	enum code_status status = hash_map_get(&collector->statuses, key);

	if (status == CODE_UNCHECKED) {
		status = is_in_memory(collector->query->state, run, size) ? CODE_PRESENT
									  : CODE_REPLACED;
		TRY(hash_map_put(&collector->statuses, key, status));
	}
	*is_present = status == CODE_PRESENT;
	return NULL;
}

static struct bkt_error *add_gap(struct collector *collector, uint64_t number, uint64_t address)
{
	collector->can_extend = false;
	return vector_push(&collector->list->blocks,
			   (struct btrace_block){ address ?: 1, 0, number });
}

static struct bkt_error *add_code(struct collector *collector, struct btrace_block block)
{
	if (!collector->can_extend || block.begin != collector->next_address)
		return vector_push(&collector->list->blocks, block);
	vector_last(&collector->list->blocks)->end = block.end;
	return NULL;
}

/* Without symbols GDB cannot tell Thumb code from Arm code, so it must not need lengths. */
static struct bkt_error *add_one_by_one(struct collector *collector, uint64_t number,
					const struct run *run)
{
	uint64_t address = run->address;

	collector->can_extend = false;
	for (uint32_t i = 0; i < run->count; address += run->sizes[i++])
		TRY(add_code(collector, (struct btrace_block){ address, address, number + i }));
	return NULL;
}

static struct bkt_error *visit_run(void *context, uint64_t number, const struct run *run)
{
	struct collector *collector = context;
	const struct btrace_block_list *list = collector->list;
	size_t size = run_code_size(run);
	bool is_present;

	TRY(check_code(collector, run, size, &is_present));
	if (!is_present && list->blocks.count && btrace_block_is_gap(vector_last(&list->blocks)))
		return NULL;
	if (!is_present)
		return add_gap(collector, number, run->address);
	if (run->isa == ISA_A32 || run->isa == ISA_T32)
		return add_one_by_one(collector, number, run);

	uint64_t last = run->address + size - run->sizes[run->count - 1];
	TRY(add_code(collector, (struct btrace_block){ run->address, last, number }));
	collector->next_address = run->address + size;
	collector->can_extend = run->last == INSN_PLAIN || run->last == INSN_CONDITIONAL ||
				run->last == INSN_SYSCALL;
	return NULL;
}

static struct bkt_error *visit_mark(void *context, uint64_t number, const struct mark *mark)
{
	struct collector *collector = context;

	if (mark->kind == MARK_GAP)
		return add_gap(collector, number, mark->address);
	/* GDB has dropped the old program's symbols, and its code is gone. */
	if (mark->kind == MARK_EXEC) {
		collector->has_execed |= collector->list->blocks.count > 0;
		collector->list->blocks.count = 0;
		collector->can_extend = false;
	}
	return NULL;
}

static struct bkt_error *collect_from(struct collector *collector, uint64_t first)
{
	const struct btrace_query *query = collector->query;
	const struct history_visitor visitor = { visit_run, visit_mark, collector };

	collector->list->blocks.count = 0;
	collector->can_extend = false;
	if (first < query->end)
		TRY(history_visit(query->history, first, query->end - 1, &visitor, NULL));
	if (query->has_gap_before_pc)
		TRY(add_gap(collector, query->end, query->pc));
	if (query->has_pc)
		TRY(add_code(collector, (struct btrace_block){ query->pc, query->pc, query->end }));
	return NULL;
}

/* A history is read forwards, so go back by a guess until there are enough blocks. */
static struct bkt_error *collect_newest(struct collector *collector)
{
	const struct btrace_query *query = collector->query;
	struct btrace_block_list *list = collector->list;
	uint64_t available = query->end - MIN(query->first, query->end);
	uint64_t span = MIN(query->limit, available) * FIRST_GUESS_INSNS_PER_BLOCK;

	for (;; span *= GUESS_GROWTH) {
		TRY(collect_from(collector, query->end - MIN(span, available)));
		if (span >= available || collector->has_execed || list->blocks.count > query->limit)
			break;
	}

	list->is_cut = collector->has_execed || list->blocks.count > query->limit;
	if (list->blocks.count > query->limit)
		vector_remove(&list->blocks, 0, list->blocks.count - query->limit);
	return NULL;
}

struct bkt_error *btrace_collect_blocks(const struct btrace_query *query,
					struct btrace_block_list *ret)
{
	struct collector collector = { .query = query, .list = ret };
	struct bkt_error *error = collect_newest(&collector);

	hash_map_deinit(&collector.statuses);
	return error;
}

#include "replay/history/run_private.h"

/* A jump to code that the compiler has moved out of a function is no tail call. */
static bool is_moved_part(const char *symbol)
{
	static const char suffix[] = ".cold";
	const char *found = symbol ? strstr(symbol, suffix) : NULL;

	return found && (found[strlen(suffix)] == '\0' || found[strlen(suffix)] == '.');
}

static struct bkt_error *find_traits(struct run_table *table, mapping_id mapping, uint64_t address,
				     struct run_traits *ret, uint64_t *limit)
{
	function_id id;
	TRY(image_function_at(table->image, mapping, address, &id, limit));

	struct function function = image_function(table->image, id);
	*ret = (struct run_traits){
		.function = id,
		.role = role_of_symbol(function.symbol),
	};
	if (function.end && function.start == address && !is_moved_part(function.symbol))
		ret->flags |= RUN_STARTS_FUNCTION;
	if (!function.symbol)
		ret->flags |= RUN_UNNAMED;
	return NULL;
}

static struct run_keys keys_of(const struct run_summary *summary)
{
	const uint16_t watched_entry = UINT16_MAX;
	const uint16_t watched_exit = UINT16_MAX - 1;
	bool has_key = summary->function < watched_exit;
	bool leaves = !has_key || (summary->flags & (RUN_CALLS | RUN_RETURNS | RUN_WATCH_EXIT));
	bool is_entry = !has_key || (summary->flags & (RUN_STARTS_FUNCTION | RUN_WATCH_ENTRY));

	return (struct run_keys){
		.entry_key = is_entry ? watched_entry : summary->function,
		.exit_key = leaves ? watched_exit : summary->function,
		.stride = (uint32_t)summary->count << STRIDE_INSNS_SHIFT | 1,
	};
}

static void set_entry(struct run_table *table, run_id id, struct run_summary summary,
		      struct run_detail detail)
{
	table->summaries.items[id] = summary;
	table->keys.items[id] = keys_of(&summary);
	table->details.items[id] = detail;
}

static run_id next_id(const struct run_table *table)
{
	return table->free_ids.count ? *vector_last(&table->free_ids) : run_table_end(table);
}

static struct bkt_error *push(struct run_table *table, struct run_summary summary,
			      struct run_detail detail)
{
	table->added++;
	if (table->free_ids.count) {
		set_entry(table, table->free_ids.items[--table->free_ids.count], summary, detail);
		return NULL;
	}
	if (table->summaries.count >= RUN_ID_LIMIT)
		return error_new(BKT_ERROR_BAD_DATA, "the trace has too many different runs");
	TRY(vector_reserve(&table->summaries, table->summaries.count + 1));
	TRY(vector_reserve(&table->keys, table->keys.count + 1));
	TRY(vector_push(&table->details, detail));
	TRY(vector_push(&table->keys, keys_of(&summary)));
	return vector_push(&table->summaries, summary);
}

size_t run_code_size(const struct run *run)
{
	size_t size = 0;

	for (uint32_t i = 0; i < run->count; i++)
		size += run->sizes[i];
	return size;
}

static uint8_t step_flags(const struct run *run, struct run_traits traits)
{
	bool leaves = run->last == INSN_RETURN || run->last == INSN_JUMP_INDIRECT;
	uint8_t flags = 0;

	if ((traits.role == ROLE_SETJMP || traits.role == ROLE_GO_SCHEDULER) &&
	    (traits.flags & RUN_STARTS_FUNCTION))
		flags |= RUN_WATCH_ENTRY;
	if (run->last == INSN_FAR || (leaves && traits.role >= ROLE_SWAP_CONTEXT))
		flags |= RUN_WATCH_EXIT;
	else if (run->last == INSN_CALL || run->last == INSN_CALL_INDIRECT)
		flags |= RUN_CALLS;
	else if (run->last == INSN_RETURN)
		flags |= RUN_RETURNS;
	return flags;
}

struct bkt_error *run_table_push_run(struct run_table *table, const struct run *run,
				     struct run_traits traits)
{
	size_t size = run_code_size(run);
	struct run_summary summary = {
		.function = traits.function,
		.start = (uint32_t)run->address,
		.end = (uint32_t)(run->address + size),
		.count = (uint8_t)run->count,
		.last = run->last,
		.flags = traits.flags | step_flags(run, traits),
		.role = traits.role,
	};
	struct run_detail detail = {
		.address = run->address,
		.pool_offset = table->pool.count,
		.mapping = run->mapping,
		.isa = run->isa,
		.speculative = run->speculative,
	};

	TRY(vector_append(&table->pool, run->sizes, run->count));
	TRY(vector_append(&table->pool, run->code, size));
	return push(table, summary, detail);
}

struct bkt_error *run_table_push_mark(struct run_table *table, const struct mark *mark,
				      struct run_traits traits)
{
	struct run_summary summary = {
		.function = traits.function,
		.start = (uint32_t)mark->address,
		.end = (uint32_t)mark->address,
		.count = mark->kind == MARK_GAP,
		.flags = traits.flags | RUN_MARK | RUN_WATCH_ENTRY | RUN_WATCH_EXIT,
		.role = traits.role,
	};
	struct run_detail detail = {
		.address = mark->address,
		.pool_offset = table->pool.count,
		.mapping = mark->mapping,
		.value = mark->value,
		.mark_kind = mark->kind,
		.has_text = mark->text != NULL,
	};

	if (mark->text)
		TRY(vector_append(&table->pool, mark->text, strlen(mark->text) + 1));
	return push(table, summary, detail);
}

struct bkt_error *run_table_create(struct image *image, struct run_table **ret)
{
	struct run_table *table = calloc(1, sizeof(*table));
	if (!table)
		return error_no_memory();
	table->image = image;

	struct mark nothing = { .kind = MARK_NOTE };
	struct bkt_error *error = run_table_push_mark(table, &nothing, (struct run_traits){ 0 });
	if (error) {
		run_table_destroy(table);
		return error;
	}
	*ret = table;
	return NULL;
}

void run_table_destroy(struct run_table *table)
{
	if (!table)
		return;
	vector_deinit(&table->summaries);
	vector_deinit(&table->keys);
	vector_deinit(&table->details);
	vector_deinit(&table->pool);
	hash_map_deinit(&table->ids);
	vector_deinit(&table->free_ids);
	free(table);
}

static size_t pooled_size(const struct run_table *table, run_id id)
{
	const struct run_summary *summary = &table->summaries.items[id];

	if (!run_table_is_mark(table, id))
		return summary->count + run_summary_size(summary);

	const char *text = run_table_mark(table, id).text;
	return text ? strlen(text) + 1 : 0;
}

/* A run whose key had collided may be stored twice afterwards, which does no harm. */
static struct bkt_error *sweep_keys(struct run_table *table, const bool *kept)
{
	CLEANUP(hash_map_deinit) struct hash_map ids = { 0 };

	hash_map_for_each(entry, &table->ids) {
		if (kept[entry->value])
			TRY(hash_map_put(&ids, entry->key, entry->value));
	}

	struct hash_map old = table->ids;
	table->ids = ids;
	ids = old;
	return NULL;
}

struct bkt_error *run_table_sweep(struct run_table *table, const bool *kept)
{
	byte_vector pool = { 0 };
	size_t pool_size = 1;

	for (run_id id = 1; id < run_table_end(table); id++)
		pool_size += kept[id] ? pooled_size(table, id) : 0;
	TRY(vector_reserve(&table->free_ids, run_table_end(table)));
	TRY(sweep_keys(table, kept));
	TRY(vector_reserve(&pool, pool_size));

	/* Low ids are used first, as they keep the filters of chunks short. */
	table->free_ids.count = 0;
	for (run_id id = run_table_end(table) - 1; id > 0; id--) {
		struct run_detail *detail = &table->details.items[id];

		if (!kept[id]) {
			set_entry(table, id, table->summaries.items[0], table->details.items[0]);
			table->free_ids.items[table->free_ids.count++] = id;
			continue;
		}

		size_t size = pooled_size(table, id);
		if (size)
			memcpy(pool.items + pool.count, table->pool.items + detail->pool_offset,
			       size);
		detail->pool_offset = pool.count;
		pool.count += size;
	}
	vector_deinit(&table->pool);
	table->pool = pool;
	return NULL;
}

uint64_t run_table_size(const struct run_table *table)
{
	const size_t entry_size =
		sizeof(struct run_summary) + sizeof(struct run_keys) + sizeof(struct run_detail);

	return (run_table_end(table) - table->free_ids.count) * entry_size + table->pool.count +
	       table->ids.capacity * sizeof(struct hash_entry);
}

static bool has_same_content(const struct run *a, const struct run *b, size_t size)
{
	return a->address == b->address && a->count == b->count && a->mapping == b->mapping &&
	       a->isa == b->isa && a->last == b->last && a->speculative == b->speculative &&
	       memcmp(a->sizes, b->sizes, b->count) == 0 &&
	       (size == 0 || memcmp(a->code, b->code, size) == 0);
}

bool runs_are_equal(const struct run *a, const struct run *b)
{
	return has_same_content(a, b, run_code_size(b));
}

static bool is_same_run(const struct run_table *table, run_id id, const struct run *run,
			size_t size)
{
	if (run_table_is_mark(table, id))
		return false;

	struct run old = run_table_run(table, id);
	return has_same_content(&old, run, size);
}

static struct bkt_error *intern_run(struct run_table *table, const struct run *run, size_t size,
				    struct run_traits traits, run_id *ret)
{
	uint64_t identity[] = { run->address, run->mapping, traits.function };
	uint64_t key = hash_bytes(identity, sizeof(identity), run->last);

	if (size)
		key = hash_bytes(run->code, size, key);
	for (; (*ret = (run_id)hash_map_get(&table->ids, key)); key++) {
		if (is_same_run(table, *ret, run, size) &&
		    run_table_function(table, *ret) == traits.function)
			return NULL;
	}
	if (!traits.role && (run->last == INSN_RETURN || run->last == INSN_JUMP_INDIRECT) &&
	    ends_stack_switch(table->image, traits.function, run->isa, run->address, run->code,
			      size))
		traits.role = ROLE_SWITCHES_STACK;
	*ret = next_id(table);
	TRY(run_table_push_run(table, run, traits));
	return hash_map_put(&table->ids, key, *ret);
}

/* Takes from REST the instructions that begin below LIMIT, and at least one. */
static struct run take_piece(struct run *rest, uint64_t limit, size_t *size)
{
	struct run piece = *rest;

	piece.count = 0;
	*size = 0;
	do {
		*size += rest->sizes[piece.count++];
	} while (piece.count < MIN(rest->count, MAX_RUN_INSNS) && rest->address + *size < limit);

	rest->count -= piece.count;
	if (rest->count) {
		piece.last = INSN_PLAIN;
		rest->address += *size;
		rest->code += *size;
		rest->sizes += piece.count;
	}
	return piece;
}

struct bkt_error *run_table_add_run(struct run_table *table, const struct run *run, u32_vector *ids)
{
	struct run rest = *run;

	while (rest.count) {
		struct run_traits traits;
		uint64_t limit;
		size_t size;
		run_id id;

		TRY(find_traits(table, rest.mapping, rest.address, &traits, &limit));
		struct run piece = take_piece(&rest, limit, &size);
		TRY(intern_run(table, &piece, size, traits, &id));
		TRY(vector_push(ids, id));
	}
	return NULL;
}

static bool is_same_mark(const struct run_table *table, run_id id, const struct mark *mark)
{
	if (!run_table_is_mark(table, id))
		return false;

	struct mark old = run_table_mark(table, id);
	if (old.kind != mark->kind || old.value != mark->value || old.address != mark->address ||
	    old.mapping != mark->mapping)
		return false;
	return old.text && mark->text ? strcmp(old.text, mark->text) == 0 : old.text == mark->text;
}

struct bkt_error *run_table_add_mark(struct run_table *table, const struct mark *mark, run_id *ret)
{
	uint64_t identity[] = { mark->address, mark->mapping, (uint32_t)mark->value };
	uint64_t key = hash_bytes(identity, sizeof(identity), mark->kind);

	if (mark->text)
		key = hash_bytes(mark->text, strlen(mark->text), key);
	for (; (*ret = (run_id)hash_map_get(&table->ids, key)); key++) {
		if (is_same_mark(table, *ret, mark))
			return NULL;
	}

	struct run_traits traits;
	uint64_t limit;
	TRY(find_traits(table, mark->mapping, mark->address, &traits, &limit));
	*ret = next_id(table);
	TRY(run_table_push_mark(table, mark, traits));
	return hash_map_put(&table->ids, key, *ret);
}

struct bkt_error *run_table_find_functions(struct run_table *table, mapping_id mapping)
{
	for (run_id id = 1; id < run_table_end(table); id++) {
		struct run_summary summary = table->summaries.items[id];
		struct run_detail detail = table->details.items[id];
		uint64_t limit;

		if (detail.mapping != mapping || !(summary.flags & RUN_UNNAMED))
			continue;
		TRY(image_function_at(table->image, mapping, detail.address, &summary.function,
				      &limit));
		set_entry(table, id, summary, detail);
	}
	return NULL;
}

run_id run_table_end(const struct run_table *table)
{
	return (run_id)table->summaries.count;
}

bool run_table_is_mark(const struct run_table *table, run_id id)
{
	return table->summaries.items[id].flags & RUN_MARK;
}

struct run run_table_run(const struct run_table *table, run_id id)
{
	const struct run_summary *summary = &table->summaries.items[id];
	const struct run_detail *detail = &table->details.items[id];
	const uint8_t *sizes = table->pool.items + detail->pool_offset;

	return (struct run){
		.address = detail->address,
		.code = sizes + summary->count,
		.sizes = sizes,
		.count = summary->count,
		.mapping = detail->mapping,
		.isa = detail->isa,
		.last = summary->last,
		.speculative = detail->speculative,
	};
}

struct mark run_table_mark(const struct run_table *table, run_id id)
{
	const struct run_detail *detail = &table->details.items[id];
	struct mark mark = {
		.kind = detail->mark_kind,
		.value = detail->value,
		.address = detail->address,
		.mapping = detail->mapping,
	};

	if (detail->has_text)
		mark.text = (const char *)table->pool.items + detail->pool_offset;
	return mark;
}

function_id run_table_function(const struct run_table *table, run_id id)
{
	return table->summaries.items[id].function;
}

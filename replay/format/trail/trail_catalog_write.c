#include "replay/format/trail/trail_catalog.h"

#include "replay/image/saved.h"

void catalog_writer_deinit(struct catalog_writer *catalog)
{
	writer_deinit(&catalog->items);
	writer_deinit(&catalog->item);
	hash_map_deinit(&catalog->modules);
	hash_map_deinit(&catalog->thread_hashes);
}

static struct bkt_error *end_item(struct catalog_writer *catalog, enum trail_item_kind kind)
{
	byte_vector *item = &catalog->item.bytes;

	writer_uleb128(&catalog->items, kind);
	writer_uleb128(&catalog->items, item->count);
	writer_bytes(&catalog->items, item->items, item->count);
	item->count = 0;
	TRY(writer_check(&catalog->item));
	return writer_check(&catalog->items);
}

/* For an item that replaces an earlier one, whose hash is *HASH. */
static struct bkt_error *end_item_if_changed(struct catalog_writer *catalog,
					     enum trail_item_kind kind, uint64_t *hash)
{
	byte_vector *item = &catalog->item.bytes;
	uint64_t old_hash = *hash;

	TRY(writer_check(&catalog->item));
	*hash = hash_bytes(item->items, item->count, kind) ?: 1; /* 0 stands for none. */
	if (*hash != old_hash)
		return end_item(catalog, kind);
	item->count = 0;
	return NULL;
}

static struct bkt_error *add_module(struct catalog_writer *catalog, struct module *module)
{
	struct build_id build_id = module_build_id(module);

	writer_u8(&catalog->item, module_kind(module));
	trail_put_string(&catalog->item, module_path(module));
	writer_u8(&catalog->item, build_id.size);
	writer_bytes(&catalog->item, build_id.bytes, build_id.size);
	TRY(end_item(catalog, TRAIL_ITEM_MODULE));
	return hash_map_put(&catalog->modules, (uintptr_t)module, catalog->modules.count + 1);
}

static struct bkt_error *add_mapping(struct catalog_writer *catalog, mapping_id id)
{
	struct mapping mapping = image_mapping(catalog->trace->image, id);

	if (!hash_map_get(&catalog->modules, (uintptr_t)mapping.module))
		TRY(add_module(catalog, mapping.module));
	writer_uleb128(&catalog->item, hash_map_get(&catalog->modules, (uintptr_t)mapping.module));
	writer_uleb128(&catalog->item, mapping.bias);
	return end_item(catalog, TRAIL_ITEM_MAPPING);
}

static bool is_same_text(const char *a, const char *b)
{
	return a == b || (a && b && strcmp(a, b) == 0);
}

static bool is_short_path(const char *path)
{
	return path && strlen(path) < TRAIL_MAX_PATH_SIZE;
}

/* LINES all come from one file. */
static struct bkt_error *add_lines_of_file(struct catalog_writer *catalog, mapping_id mapping,
					   const struct source_line *lines, size_t count)
{
	struct writer *item = &catalog->item;
	uint64_t address = 0;
	uint64_t number = 0;

	if (!is_short_path(lines->file) || !is_short_path(lines->path))
		return NULL;
	writer_uleb128(item, mapping);
	trail_put_string(item, lines->file);
	trail_put_string(item, lines->path);
	writer_uleb128(item, count);
	for (const struct source_line *line = lines; line < lines + count; line++) {
		trail_put_difference(item, &address, line->start);
		trail_put_difference(item, &address, line->end);
		trail_put_difference(item, &number, line->line);
		writer_u8(item, line->is_statement);
	}
	return end_item(catalog, TRAIL_ITEM_LINES);
}

static struct bkt_error *add_lines(struct catalog_writer *catalog, mapping_id mapping,
				   uint64_t start, uint64_t end)
{
	AUTO_VECTOR source_line_vector lines = { 0 };
	size_t first = 0;

	TRY(image_lines_in(catalog->trace->image, mapping, start, end, &lines));
	for (size_t i = 1; i <= lines.count; i++) {
		if (i < lines.count && is_same_text(lines.items[i].file, lines.items[first].file) &&
		    is_same_text(lines.items[i].path, lines.items[first].path))
			continue;
		TRY(add_lines_of_file(catalog, mapping, lines.items + first, i - first));
		first = i;
	}
	return NULL;
}

static struct bkt_error *add_inlined_calls(struct catalog_writer *catalog, function_id id,
					   mapping_id mapping)
{
	AUTO_VECTOR inlined_call_vector calls = { 0 };
	struct writer *item = &catalog->item;

	TRY(image_inlined_in(catalog->trace->image, id, &calls));
	vector_for_each(call, &calls) {
		uint64_t address = 0;

		writer_uleb128(item, mapping);
		trail_put_string(item, call->name);
		trail_put_string(item, call->call_file);
		trail_put_string(item, call->call_path);
		writer_uleb128(item, call->call_line);
		writer_uleb128(item, call->depth);
		trail_put_difference(item, &address, call->entry);
		trail_put_difference(item, &address, call->start);
		trail_put_difference(item, &address, call->end);
		trail_put_string(item, call->path);
		writer_uleb128(item, call->line);
		TRY(end_item(catalog, TRAIL_ITEM_INLINED));
	}
	return NULL;
}

static struct bkt_error *add_aliases(struct catalog_writer *catalog, function_id id)
{
	AUTO_VECTOR name_vector symbols = { 0 };

	TRY(image_function_aliases(catalog->trace->image, id, &symbols));
	vector_for_each(symbol, &symbols) {
		writer_uleb128(&catalog->item, id);
		trail_put_string(&catalog->item, *symbol);
		TRY(end_item(catalog, TRAIL_ITEM_ALIAS));
	}
	return NULL;
}

static struct bkt_error *add_function(struct catalog_writer *catalog, function_id id)
{
	struct function_record record = image_function_record(catalog->trace->image, id);
	const struct function *function = &record.function;
	struct writer *item = &catalog->item;
	uint64_t address = 0;

	writer_uleb128(item, function->mapping);
	trail_put_difference(item, &address, function->start);
	trail_put_difference(item, &address, record.entry);
	trail_put_difference(item, &address, record.body);
	trail_put_difference(item, &address, function->end);
	trail_put_string(item, function->symbol);
	trail_put_string(item, record.name);
	trail_put_string(item, record.frame_name);
	trail_put_string(item, record.file);
	trail_put_string(item, record.path);
	writer_uleb128(item, record.line);
	TRY(end_item(catalog, TRAIL_ITEM_FUNCTION));
	if (!function->end)
		return NULL;
	TRY(add_aliases(catalog, id));
	TRY(add_lines(catalog, function->mapping, function->start, function->end));
	return add_inlined_calls(catalog, id, function->mapping);
}

/* What runs and marks both begin with. */
static void put_traits(struct catalog_writer *catalog, run_id id)
{
	const struct run_table *runs = catalog->trace->runs;
	const struct run_detail *detail = &runs->details.items[id];
	uint8_t flags = runs->summaries.items[id].flags & (RUN_STARTS_FUNCTION | RUN_UNNAMED);

	trail_put_difference(&catalog->item, &catalog->run_address, detail->address);
	writer_uleb128(&catalog->item, detail->mapping);
	writer_uleb128(&catalog->item, run_table_function(runs, id));
	writer_u8(&catalog->item, flags | (detail->speculative ? TRAIL_RUN_SPECULATIVE : 0));
}

static struct bkt_error *add_mark(struct catalog_writer *catalog, run_id id)
{
	struct mark mark = run_table_mark(catalog->trace->runs, id);

	put_traits(catalog, id);
	writer_u8(&catalog->item, mark.kind);
	writer_u32(&catalog->item, (uint32_t)mark.value);
	trail_put_string(&catalog->item, mark.text);
	return end_item(catalog, TRAIL_ITEM_MARK);
}

static struct bkt_error *add_run(struct catalog_writer *catalog, run_id id)
{
	const struct run_table *runs = catalog->trace->runs;
	struct run run = run_table_run(runs, id);
	uint32_t size = run_summary_size(&runs->summaries.items[id]);

	put_traits(catalog, id);
	writer_u8(&catalog->item, run.isa);
	writer_u8(&catalog->item, run.last);
	writer_u8(&catalog->item, (uint8_t)run.count);
	writer_bytes(&catalog->item, run.sizes, run.count);
	writer_bytes(&catalog->item, run.code, size);
	TRY(end_item(catalog, TRAIL_ITEM_RUN));

	/* Assembly code can have lines and yet lie in no function. */
	if (image_function(catalog->trace->image, run_table_function(runs, id)).end)
		return NULL;
	return add_lines(catalog, run.mapping, run.address, run.address + size);
}

static struct bkt_error *add_code(struct catalog_writer *catalog)
{
	struct trace *trace = catalog->trace;

	/* Every reader has id 0 of each kind already. */
	while (catalog->mappings + 1 < image_mapping_count(trace->image))
		TRY(add_mapping(catalog, (mapping_id)++catalog->mappings));
	while (catalog->functions + 1 < image_function_count(trace->image))
		TRY(add_function(catalog, (function_id)++catalog->functions));
	while (catalog->runs + 1 < run_table_end(trace->runs)) {
		run_id id = ++catalog->runs;

		TRY(run_table_is_mark(trace->runs, id) ? add_mark(catalog, id)
						       : add_run(catalog, id));
	}
	return NULL;
}

static struct bkt_error *add_program(struct catalog_writer *catalog)
{
	const struct trace *trace = catalog->trace;
	struct writer *item = &catalog->item;
	uint64_t address = 0;

	writer_u8(item, trace->isa);
	writer_uleb128(item, trace->program);
	writer_uleb128(item, trace->auxv.count);
	writer_bytes(item, trace->auxv.items, trace->auxv.count);
	writer_uleb128(item, trace->space.ranges.count);
	vector_for_each(range, &trace->space.ranges) {
		trail_put_difference(item, &address, range->start);
		trail_put_difference(item, &address, range->end);
		writer_uleb128(item, range->mapping);
		writer_u8(item, (range->executable ? TRAIL_RANGE_EXECUTABLE : 0) |
					(range->changing ? TRAIL_RANGE_CHANGING : 0));
	}
	writer_uleb128(item, trace->facts.count);
	vector_for_each(fact, &trace->facts) {
		trail_put_string(item, fact->name);
		trail_put_string(item, fact->value);
	}
	return end_item_if_changed(catalog, TRAIL_ITEM_PROGRAM, &catalog->program_hash);
}

static struct bkt_error *add_thread(struct catalog_writer *catalog,
				    const struct trace_thread *thread)
{
	uint64_t hash = hash_map_get(&catalog->thread_hashes, thread->id);
	const struct history *history = thread->history;
	struct writer *item = &catalog->item;

	writer_uleb128(item, thread->id);
	writer_u32(item, (uint32_t)thread->pid);
	writer_u32(item, (uint32_t)thread->tid);
	trail_put_string(item, thread->name);
	writer_uleb128(item, history->first);
	writer_u8(item, history->loss);
	writer_uleb128(item, history->base.count);
	writer_bytes(item, history->base.items, history->base.count * sizeof(struct activation));
	writer_uleb128(item, history->late_callers.count);
	vector_for_each(caller, &history->late_callers) {
		writer_uleb128(item, caller->number);
		writer_uleb128(item, caller->id);
	}
	TRY(end_item_if_changed(catalog, TRAIL_ITEM_THREAD, &hash));
	return hash_map_put(&catalog->thread_hashes, thread->id, hash);
}

static struct bkt_error *add_timestamps(struct catalog_writer *catalog,
					const struct trace_thread *thread)
{
	const struct timestamps *timestamps = history_timestamps(thread->history);
	struct writer *item = &catalog->item;
	uint64_t number = 0;
	uint64_t time = 0;

	if (!timestamps->list.count)
		return NULL;
	writer_uleb128(item, thread->id);
	writer_uleb128(item, timestamps->list.count);
	vector_for_each(stamp, &timestamps->list) {
		trail_put_difference(item, &number, stamp->number);
		trail_put_difference(item, &time, stamp->time);
	}
	return end_item(catalog, TRAIL_ITEM_TIMESTAMPS);
}

static struct bkt_error *add_thread_end(struct catalog_writer *catalog,
					const struct trace_thread *thread)
{
	struct writer *item = &catalog->item;
	const struct registers *registers = &thread->registers;

	TRY(add_timestamps(catalog, thread));
	TRY(history_resolve_end(thread->history));
	writer_uleb128(item, thread->id);
	writer_u8(item,
		  (thread->ended ? TRAIL_END_THREAD_ENDED : 0) |
			  (thread->history->next_is_late_caller ? TRAIL_END_RETURNS_TO_LATE_CALLER
								: 0));
	writer_uleb128(item, thread->history->next);
	writer_uleb128(item, (uint32_t)thread->signal);
	writer_u64(item, registers->known);
	for (unsigned i = 0; i < MAX_REGISTERS; i++) {
		if (registers->known >> i & 1)
			writer_u64(item, registers->values[i]);
	}
	return end_item(catalog, TRAIL_ITEM_THREAD_END);
}

static struct bkt_error *add_suspended_calls(struct catalog_writer *catalog)
{
	const struct suspended_calls *calls = &catalog->trace->store->suspended_calls;
	struct writer *item = &catalog->item;

	if (!calls->list.count || calls->is_incomplete)
		return NULL;
	writer_uleb128(item, calls->list.count);
	vector_for_each(call, &calls->list) {
		writer_uleb128(item, call->callee);
		writer_u8(item, call->kind);
		writer_uleb128(item, call->caller);
		writer_uleb128(item, call->mapping);
		writer_uleb128(item, call->return_address);
	}
	return end_item(catalog, TRAIL_ITEM_SUSPENDED_CALLS);
}

struct bkt_error *catalog_add_new(struct catalog_writer *catalog)
{
	const struct trace *trace = catalog->trace;
	size_t first_new =
		vector_partition(thread, &trace->threads, (*thread)->id <= catalog->last_thread);

	TRY(add_code(catalog));
	for (size_t i = first_new; i < trace->threads.count; i++) {
		catalog->last_thread = trace->threads.items[i]->id;
		TRY(add_thread(catalog, trace->threads.items[i]));
	}
	return NULL;
}

struct bkt_error *catalog_add_changes(struct catalog_writer *catalog)
{
	struct trace *trace = catalog->trace;
	uint64_t dropped = trace_dropped_threads(trace);

	TRY(add_code(catalog));
	vector_for_each(thread, &trace->threads) {
		catalog->last_thread = MAX(catalog->last_thread, (*thread)->id);
		TRY(add_thread(catalog, *thread));
	}
	if (!catalog->departed_threads)
		return add_program(catalog);

	TRY(trace_set_dropped_threads(trace, dropped - catalog->departed_threads));
	struct bkt_error *error = add_program(catalog);
	return error_first(error, trace_set_dropped_threads(trace, dropped));
}

struct bkt_error *catalog_add_dropped_thread(struct catalog_writer *catalog,
					     const struct trace_thread *thread)
{
	TRY(catalog_add_new(catalog));
	TRY(add_thread(catalog, thread));
	hash_map_remove(&catalog->thread_hashes, thread->id);
	catalog->departed_threads++;
	return add_thread_end(catalog, thread);
}

struct bkt_error *catalog_add_ends(struct catalog_writer *catalog)
{
	TRY(catalog_add_changes(catalog));
	vector_for_each(thread, &catalog->trace->threads)
		TRY(add_thread_end(catalog, *thread));
	return add_suspended_calls(catalog);
}

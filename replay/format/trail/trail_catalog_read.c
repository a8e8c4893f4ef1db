/* A value that is out of range fails its item's reader, as running out of bytes does. */
#include "replay/format/trail/trail_catalog.h"

#include <signal.h>

#include "replay/image/saved.h"

enum {
	MAX_FACTS = 256
};

void catalog_reader_deinit(struct catalog_reader *catalog)
{
	vector_deinit(&catalog->modules);
}

static void require(struct reader *item, bool condition)
{
	item->failed |= !condition;
}

static uint64_t get_below(struct reader *item, uint64_t limit)
{
	uint64_t value = reader_uleb128(item);

	require(item, value < limit);
	return item->failed ? 0 : value;
}

static uint8_t get_byte_up_to(struct reader *item, uint8_t highest)
{
	uint8_t value = reader_u8(item);

	require(item, value <= highest);
	return item->failed ? 0 : value;
}

/* Of things that take at least a byte each. */
static size_t get_count(struct reader *item)
{
	return get_below(item, reader_remaining(item));
}

static mapping_id get_mapping(const struct catalog_reader *catalog, struct reader *item)
{
	return (mapping_id)get_below(item, image_mapping_count(catalog->trace->image));
}

static const char *get_text(struct reader *item)
{
	const char *text = trail_get_string(item);

	require(item, text);
	return text ? text : "";
}

static const char *get_path(struct reader *item)
{
	const char *path = get_text(item);

	require(item, strlen(path) < TRAIL_MAX_PATH_SIZE);
	return path;
}

static struct bkt_error *read_module(struct catalog_reader *catalog, struct reader *item)
{
	enum module_kind kind = get_byte_up_to(item, MODULE_GENERATED);
	const char *path = get_text(item);
	struct build_id build_id = { .size = get_byte_up_to(item, MAX_BUILD_ID_SIZE) };
	const uint8_t *bytes = reader_bytes(item, build_id.size);
	struct module *module;

	if (item->failed)
		return NULL;
	memcpy(build_id.bytes, bytes, build_id.size);
	TRY(image_restore_module(catalog->trace->image, path, kind, &build_id, &module));
	return vector_push(&catalog->modules, module);
}

static struct bkt_error *read_mapping(struct catalog_reader *catalog, struct reader *item)
{
	uint64_t module = get_below(item, catalog->modules.count + 1);
	uint64_t bias = reader_uleb128(item);
	mapping_id id;

	require(item, module);
	if (item->failed)
		return NULL;
	return image_restore_mapping(catalog->trace->image, catalog->modules.items[module - 1],
				     bias, &id);
}

static struct bkt_error *read_function(struct catalog_reader *catalog, struct reader *item)
{
	struct function_record record = { .function.mapping = get_mapping(catalog, item) };
	uint64_t address = 0;
	function_id id;

	record.function.start = trail_get_difference(item, &address);
	record.entry = trail_get_difference(item, &address);
	record.body = trail_get_difference(item, &address);
	record.function.end = trail_get_difference(item, &address);
	record.function.symbol = trail_get_string(item);
	record.name = trail_get_string(item);
	record.frame_name = trail_get_string(item);
	record.file = trail_get_string(item);
	record.path = trail_get_string(item);
	record.line = (uint32_t)reader_uleb128(item);
	return item->failed ? NULL : image_restore_function(catalog->trace->image, &record, &id);
}

static struct bkt_error *read_alias(struct catalog_reader *catalog, struct reader *item)
{
	function_id id = (function_id)get_below(item, image_function_count(catalog->trace->image));
	const char *symbol = get_text(item);

	return item->failed ? NULL : image_restore_alias(catalog->trace->image, id, symbol);
}

static struct bkt_error *read_lines(struct catalog_reader *catalog, struct reader *item)
{
	mapping_id mapping = get_mapping(catalog, item);
	struct source_line line = { .file = get_path(item) };
	uint64_t address = 0;
	uint64_t number = 0;

	line.path = get_path(item);
	for (size_t count = get_count(item); count; count--) {
		line.start = trail_get_difference(item, &address);
		line.end = trail_get_difference(item, &address);
		line.line = (uint32_t)trail_get_difference(item, &number);
		line.is_statement = reader_u8(item);
		if (item->failed)
			break;
		TRY(image_restore_line(catalog->trace->image, mapping, &line));
	}
	return NULL;
}

static struct bkt_error *read_inlined(struct catalog_reader *catalog, struct reader *item)
{
	mapping_id mapping = get_mapping(catalog, item);
	struct inlined_call call = { .name = trail_get_string(item) };
	uint64_t address = 0;

	call.call_file = trail_get_string(item);
	call.call_path = trail_get_string(item);
	call.call_line = (uint32_t)reader_uleb128(item);
	call.depth = (uint32_t)reader_uleb128(item);
	call.entry = trail_get_difference(item, &address);
	call.start = trail_get_difference(item, &address);
	call.end = trail_get_difference(item, &address);
	if (reader_remaining(item)) {
		call.path = trail_get_string(item);
		call.line = (uint32_t)reader_uleb128(item);
	}
	return item->failed ? NULL : image_restore_inlined(catalog->trace->image, mapping, &call);
}

/* Fills in what runs and marks both begin with. */
static struct run_traits get_traits(struct catalog_reader *catalog, struct reader *item,
				    struct run *ret)
{
	struct run_traits traits = { 0 };

	ret->address = trail_get_difference(item, &catalog->run_address);
	ret->mapping = get_mapping(catalog, item);
	traits.function = (function_id)get_below(item, image_function_count(catalog->trace->image));

	uint8_t flags = reader_u8(item);
	traits.flags = flags & (RUN_STARTS_FUNCTION | RUN_UNNAMED);
	ret->speculative = flags & TRAIL_RUN_SPECULATIVE;
	return traits;
}

static struct bkt_error *read_run(struct catalog_reader *catalog, struct reader *item)
{
	struct run run = { 0 };
	struct run_traits traits = get_traits(catalog, item, &run);
	size_t size = 0;

	run.isa = get_byte_up_to(item, ISA_T32);
	run.last = get_byte_up_to(item, INSN_FAR);
	run.count = reader_u8(item);
	require(item, run.count);
	run.sizes = reader_bytes(item, run.count);
	for (uint32_t i = 0; !item->failed && i < run.count; i++) {
		require(item, run.sizes[i] <= MAX_INSN_SIZE);
		size += run.sizes[i];
	}
	run.code = reader_bytes(item, size);
	return item->failed ? NULL : run_table_push_run(catalog->trace->runs, &run, traits);
}

static struct bkt_error *read_mark(struct catalog_reader *catalog, struct reader *item)
{
	struct run where = { 0 };
	struct run_traits traits = get_traits(catalog, item, &where);
	struct mark mark = { .address = where.address, .mapping = where.mapping };

	mark.kind = get_byte_up_to(item, MARK_NOTE);
	mark.value = (int32_t)reader_u32(item);
	mark.text = trail_get_string(item);
	return item->failed ? NULL : run_table_push_mark(catalog->trace->runs, &mark, traits);
}

static struct bkt_error *read_space(struct catalog_reader *catalog, struct reader *item)
{
	struct space *space = &catalog->trace->space;
	uint64_t address = 0;

	space->ranges.count = 0;
	for (size_t count = get_count(item); count; count--) {
		uint64_t previous_end = address;
		struct space_range range = { .start = trail_get_difference(item, &address) };

		range.end = trail_get_difference(item, &address);
		range.mapping = get_mapping(catalog, item);

		uint8_t flags = reader_u8(item);
		range.executable = flags & TRAIL_RANGE_EXECUTABLE;
		range.changing = flags & TRAIL_RANGE_CHANGING;
		require(item, previous_end <= range.start && range.start < range.end);
		if (item->failed)
			break;
		TRY(space_insert(space, range));
	}
	return NULL;
}

static struct bkt_error *read_program(struct catalog_reader *catalog, struct reader *item)
{
	struct trace *trace = catalog->trace;

	trace->isa = get_byte_up_to(item, ISA_T32);
	trace->program = get_mapping(catalog, item);

	size_t auxv_size = get_count(item);
	const uint8_t *auxv = reader_bytes(item, auxv_size);
	if (item->failed)
		return NULL;
	trace->auxv.count = 0;
	TRY(vector_append(&trace->auxv, auxv, auxv_size));
	TRY(read_space(catalog, item));

	for (size_t count = get_count(item); count && !item->failed; count--) {
		const char *name = get_text(item);
		const char *value = get_text(item);

		if (!item->failed && trace->facts.count < MAX_FACTS)
			TRY(trace_set_fact(trace, name, "%s", value));
	}
	return NULL;
}

static struct bkt_error *read_callers(struct reader *item, run_id id_limit, struct history *history)
{
	size_t activation_count = get_count(item);
	const uint8_t *activations =
		reader_bytes(item, activation_count * sizeof(struct activation));

	if (item->failed)
		return NULL;
	history->base.count = 0;
	TRY(vector_append(&history->base, activations, activation_count));
	vector_for_each(activation, &history->base)
		require(item, activation_is_valid(activation, id_limit));

	history->late_callers.count = 0;
	for (size_t count = get_count(item); count && !item->failed; count--) {
		struct late_caller caller = { .number = reader_uleb128(item) };

		caller.id = (run_id)get_below(item, id_limit);
		TRY(vector_push(&history->late_callers, caller));
	}
	return NULL;
}

static struct bkt_error *read_thread(struct catalog_reader *catalog, struct reader *item)
{
	struct trace *trace = catalog->trace;
	uint32_t id = (uint32_t)get_below(item, UINT32_MAX);
	struct trace_thread *thread = trace_find_thread(trace, id);

	if (!thread)
		require(item,
			id > (trace->threads.count ? (*vector_last(&trace->threads))->id : 0));
	if (item->failed)
		return NULL;
	if (!thread)
		TRY(trace_add_thread(trace, id, 0, 0, &thread));

	thread->pid = (int32_t)reader_u32(item);
	thread->tid = (int32_t)reader_u32(item);
	snprintf(thread->name, sizeof(thread->name), "%s", get_text(item));
	thread->history->first = get_below(item, MAX_SAVED_NUMBER);
	require(item, thread->history->first);
	thread->history->loss = get_byte_up_to(item, HISTORY_MEMORY_LIMIT);
	return read_callers(item, run_table_end(trace->runs), thread->history);
}

static struct bkt_error *read_thread_end(struct catalog_reader *catalog, struct reader *item)
{
	struct trace *trace = catalog->trace;
	struct trace_thread *thread = trace_find_thread(trace, get_below(item, UINT32_MAX));

	require(item, thread);
	if (!thread)
		return NULL;

	uint8_t flags = reader_u8(item);
	thread->ended = flags & TRAIL_END_THREAD_ENDED;
	thread->history->next_is_late_caller = flags & TRAIL_END_RETURNS_TO_LATE_CALLER;
	thread->history->next = (run_id)get_below(item, run_table_end(trace->runs));
	thread->signal = (int)get_below(item, NSIG);
	thread->registers.known = reader_u64(item);
	require(item, thread->registers.known >> MAX_REGISTERS == 0);
	for (unsigned i = 0; i < MAX_REGISTERS; i++) {
		if (thread->registers.known >> i & 1)
			thread->registers.values[i] = reader_u64(item);
	}
	return NULL;
}

static struct bkt_error *read_timestamps(struct catalog_reader *catalog, struct reader *item)
{
	struct trace_thread *thread =
		trace_find_thread(catalog->trace, get_below(item, UINT32_MAX));
	uint64_t number = 0;
	uint64_t time = 0;

	require(item, thread);
	if (!thread)
		return NULL;
	timestamps_deinit(&thread->history->timestamps);
	for (size_t count = get_count(item); count && !item->failed; count--) {
		struct timestamp stamp = { .number = trail_get_difference(item, &number) };

		stamp.time = (int64_t)trail_get_difference(item, &time);
		TRY(timestamps_add(&thread->history->timestamps, stamp, 0));
	}
	return NULL;
}

static struct bkt_error *read_suspended_calls(struct catalog_reader *catalog, struct reader *item)
{
	size_t functions = image_function_count(catalog->trace->image);

	for (size_t count = get_count(item); count && !item->failed; count--) {
		struct suspended_call call = { .callee = (function_id)get_below(item, functions) };

		call.kind = get_byte_up_to(item, CALLER_KNOWN);
		call.caller = (function_id)get_below(item, functions);
		call.mapping = get_mapping(catalog, item);
		call.return_address = reader_uleb128(item);
		TRY(suspended_calls_add(&catalog->trace->store->suspended_calls, call));
	}
	return NULL;
}

static const struct {
	const char *name;
	struct bkt_error *(*read)(struct catalog_reader *catalog, struct reader *item);
} item_kinds[] = {
	[TRAIL_ITEM_MODULE] = { "module", read_module },
	[TRAIL_ITEM_MAPPING] = { "mapping", read_mapping },
	[TRAIL_ITEM_FUNCTION] = { "function", read_function },
	[TRAIL_ITEM_LINES] = { "line table", read_lines },
	[TRAIL_ITEM_INLINED] = { "inlined call", read_inlined },
	[TRAIL_ITEM_RUN] = { "run", read_run },
	[TRAIL_ITEM_MARK] = { "mark", read_mark },
	[TRAIL_ITEM_PROGRAM] = { "program", read_program },
	[TRAIL_ITEM_THREAD] = { "thread", read_thread },
	[TRAIL_ITEM_THREAD_END] = { "thread end", read_thread_end },
	[TRAIL_ITEM_SUSPENDED_CALLS] = { "suspended call", read_suspended_calls },
	[TRAIL_ITEM_TIMESTAMPS] = { "list of timestamps", read_timestamps },
	[TRAIL_ITEM_ALIAS] = { "alias", read_alias },
};

struct bkt_error *catalog_read(struct catalog_reader *catalog, struct reader *items)
{
	while (reader_remaining(items)) {
		uint64_t kind = reader_uleb128(items);
		struct reader item = reader_slice(items, reader_uleb128(items));

		if (items->failed)
			return error_new(BKT_ERROR_BAD_DATA, "an item runs past its end");
		/* A later release may add kinds that a reader can do without. */
		if (kind == 0 || kind >= ARRAY_SIZE(item_kinds))
			continue;
		TRY(item_kinds[kind].read(catalog, &item));
		if (item.failed)
			return error_new(BKT_ERROR_BAD_DATA, "it describes an impossible %s",
					 item_kinds[kind].name);
	}
	return NULL;
}

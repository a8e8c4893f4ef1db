#include "replay/api/cursor.h"

#include <errno.h>
#include <inttypes.h>

enum {
	FIRST_FRAMES = 32,
};

struct bkt_error *bkt_cursor_create(struct bkt_trace *trace, uint32_t thread_id,
				    struct bkt_cursor **ret)
{
	const struct trace_thread *thread = trace_find_thread(trace->trace, thread_id);
	if (!thread)
		return error_new(BKT_ERROR_INVALID, "there is no thread %" PRIu32, thread_id);

	struct bkt_cursor *cursor = malloc(sizeof(*cursor));
	if (!cursor)
		return error_no_memory();

	struct history_stats stats = history_stats(thread->history);
	*cursor = (struct bkt_cursor){
		.trace = trace,
		.image = trace->trace->image,
		.thread_id = thread_id,
		.position = { thread->history, stats.first },
		.generation = stats.generation,
	};
	*ret = cursor;
	return NULL;
}

void bkt_cursor_destroy(struct bkt_cursor *cursor)
{
	if (!cursor)
		return;
	vector_deinit(&cursor->stack.frames);
	vector_deinit(&cursor->bytes);
	free(cursor->reason);
	free(cursor);
}

struct bkt_error *bkt_cursor_seek(struct bkt_cursor *cursor, uint64_t number)
{
	struct history_stats stats = history_stats(cursor->position.history);

	if (number < stats.first || number >= stats.end)
		return error_new(BKT_ERROR_INVALID, "instruction %" PRIu64 " is not in the history",
				 number);
	cursor->position.number = number;
	cursor->generation = stats.generation;
	cursor->stack_number = 0;
	cursor->is_at_write = false;
	return NULL;
}

static struct bkt_error *check_fresh(const struct bkt_cursor *cursor, struct history_stats *ret)
{
	*ret = history_stats(cursor->position.history);
	if (ret->generation == cursor->generation)
		return NULL;

	struct bkt_error *error =
		error_new(BKT_ERROR_INVALID, "an overflow has renumbered the cursor's history");
	if (error != error_no_memory())
		error->errnum = ESTALE;
	return error;
}

struct bkt_error *api_cursor_check_readable(const struct bkt_cursor *cursor,
					    struct history_stats *ret)
{
	TRY(check_fresh(cursor, ret));
	if (ret->first == ret->end)
		return error_new(BKT_ERROR_INVALID, "the thread has no instructions");
	return NULL;
}

struct bkt_error *api_cursor_check_movable(const struct bkt_cursor *cursor,
					   enum bkt_direction direction, struct history_stats *ret)
{
	if (direction != BKT_FORWARD && direction != BKT_BACKWARD)
		return error_new(BKT_ERROR_INVALID, "%d is not a direction", direction);
	return check_fresh(cursor, ret);
}

struct bkt_error *bkt_cursor_step(struct bkt_cursor *cursor, enum bkt_direction direction,
				  enum bkt_unit unit, bool *moved)
{
	struct cursor target = cursor->position;
	struct segment segment = { .first = target.number, .last = target.number };
	struct history_stats stats = { 0 };

	*moved = false;
	TRY(api_cursor_check_movable(cursor, direction, &stats));
	if (unit != BKT_INSTRUCTION && unit != BKT_SEGMENT)
		return error_new(BKT_ERROR_INVALID, "%d is not a unit", unit);
	if (stats.first == stats.end)
		return NULL;
	if (unit == BKT_SEGMENT)
		TRY(cursor_segment(target, &segment));
	target.number = direction == BKT_FORWARD ? segment.last + 1 : segment.first - 1;
	if (target.number < stats.first || target.number >= stats.end)
		return NULL;
	if (unit == BKT_SEGMENT && direction == BKT_BACKWARD) {
		TRY(cursor_segment(target, &segment));
		target.number = segment.first;
	}
	cursor->position = target;
	cursor->is_at_write = false;
	*moved = true;
	return NULL;
}

struct bkt_error *bkt_cursor_find(struct bkt_cursor *cursor, enum bkt_direction direction,
				  uint64_t start, uint64_t end, bool *moved)
{
	struct code_range range = { .start = start, .end = end };
	struct cursor target = cursor->position;
	bool forward = direction == BKT_FORWARD;
	struct history_stats stats = { 0 };

	*moved = false;
	TRY(api_cursor_check_movable(cursor, direction, &stats));
	TRY(cursor_find_code(&target, forward ? FORWARD : BACKWARD,
			     forward ? stats.end - 1 : stats.first, &range, 1, NULL, moved));
	if (*moved) {
		cursor->position = target;
		cursor->is_at_write = false;
	}
	return NULL;
}

static const char *gap_text(const struct mark *gap)
{
	return gap->text ?: "trace is lost or cannot be decoded";
}

struct bkt_error *bkt_cursor_instruction(struct bkt_cursor *cursor,
					 const struct bkt_instruction **ret)
{
	struct bkt_instruction *instruction = &cursor->instruction;
	struct entry *entry = &cursor->entry;
	struct history_stats stats;

	TRY(api_cursor_check_readable(cursor, &stats));
	TRY(cursor_read(cursor->position, entry));
	*instruction = (struct bkt_instruction){ .number = cursor->position.number };
	if (entry->kind == ENTRY_INSN) {
		instruction->address = entry->address;
		instruction->bytes = entry->code;
		instruction->size = entry->size;
		instruction->speculative = entry->speculative;
	} else {
		instruction->gap = gap_text(&entry->gap);
	}
	*ret = instruction;
	return NULL;
}

struct bkt_error *bkt_cursor_segment(struct bkt_cursor *cursor, const struct bkt_segment **ret)
{
	struct history_stats stats;
	struct segment segment;

	TRY(api_cursor_check_readable(cursor, &stats));
	TRY(cursor_segment(cursor->position, &segment));
	cursor->segment = (struct bkt_segment){
		.first = segment.first,
		.last = MIN(segment.last, stats.end - 1),
		.depth = (uint64_t)MAX(segment.level - stats.lowest_level, 0),
		.is_call = segment_is_call(&segment),
	};
	if (segment.entry == SEGMENT_GAP)
		cursor->segment.gap = gap_text(&segment.mark);
	else
		cursor->segment.function = image_function_name(cursor->image, segment.function);
	*ret = &cursor->segment;
	return NULL;
}

/* Takes twice the frames that are needed, so that a walk up a deep stack stays linear. */
static struct bkt_error *load_stack(struct bkt_cursor *cursor, size_t index, uint64_t end)
{
	struct call_stack *stack = &cursor->stack;

	if (cursor->stack_number == cursor->position.number && cursor->stack_end == end &&
	    (index < stack->frames.count || stack->end != STACK_END_LIMIT))
		return NULL;
	cursor->stack_number = 0;
	vector_deinit(&stack->frames);
	TRY(cursor_read(cursor->position, &cursor->entry));
	if (cursor->entry.kind == ENTRY_INSN)
		TRY(cursor_call_stack(cursor->position, FIRST_FRAMES + 2 * MIN(index, UINT32_MAX),
				      stack));
	cursor->stack_number = cursor->position.number;
	cursor->stack_end = end;
	return NULL;
}

struct bkt_error *bkt_cursor_frame(struct bkt_cursor *cursor, size_t index,
				   const struct bkt_frame **ret)
{
	struct history_stats stats;

	TRY(api_cursor_check_readable(cursor, &stats));
	TRY(load_stack(cursor, index, stats.end));
	*ret = NULL;
	if (index >= cursor->stack.frames.count)
		return NULL;

	const struct frame *frame = &cursor->stack.frames.items[index];
	const struct module *module = image_mapping(cursor->image, frame->mapping).module;
	uint64_t line_address = frame->address - frame_follows_call(frame);
	struct source_line line;

	cursor->frame = (struct bkt_frame){
		.address = frame->address,
		.function = image_function_name(cursor->image, frame->function),
		.module = module ? module_path(module) : NULL,
	};
	if (image_line_at(cursor->image, frame->mapping, line_address, &line)) {
		cursor->frame.file = line.file;
		cursor->frame.line = line.line;
	}
	*ret = &cursor->frame;
	return NULL;
}

#include "src/target/dataflow/site.h"

#include <inttypes.h>

#include "replay/history/query/cursor.h"
#include "replay/image/lookup.h"
#include "replay/image/readable/short_name.h"
#include "replay/image/readable/system_code.h"

enum {
	MAX_SYSTEM_FRAMES = 256
};

static uint64_t line_address(const struct frame *frame)
{
	return frame->address - frame_follows_call(frame);
}

/*
 * *CALLEE becomes the outermost function at FRAME, real or inlined, that lies within the program's
 * own code, if there is any.
 */
static struct bkt_error *read_frame(struct image *image, const struct frame *frame,
				    struct source_place *innermost, const char **callee)
{
	AUTO_VECTOR inlined_call_vector calls = { 0 };
	const char *name = image_function_short_name(image, frame->function);
	struct source_line line = { 0 };

	TRY(image_inlined_at(image, frame->mapping, line_address(frame), &calls));
	if (!image_line_at(image, frame->mapping, line_address(frame), &line))
		line = (struct source_line){ 0 };
	*innermost = (struct source_place){
		calls.count ? image_inlined_short_name(image, frame->mapping, calls.items) : name,
		line.file, line.path, line.line
	};

	const char *path = line.path;
	vector_for_each(call, &calls) {
		if (!image_is_system_source(image, frame->mapping, call->name, path))
			return NULL;
		*callee = image_inlined_short_name(image, frame->mapping, call);
		path = call->call_path;
	}
	if (image_is_system_function(image, frame->function))
		*callee = image_callee_short_name(image, frame->function);
	return NULL;
}

static bool is_in_libc(struct image *image, const struct frame *frame)
{
	const struct module *module = image_mapping(image, frame->mapping).module;

	return image_is_linkage(image, frame->function) ||
	       (module && strstr(module_path(module), "/libc.so"));
}

static struct bkt_error *show_caller_of_libc(struct image *image, const struct call_stack *stack,
					     struct source_site *site)
{
	const struct frame *frames = stack->frames.items;
	size_t count = 0;

	while (count < stack->frames.count && is_in_libc(image, &frames[count]))
		count++;
	site->shown = site->place;
	if (!count || count == stack->frames.count)
		return NULL;
	site->shown_callee = image_callee_short_name(image, frames[count - 1].function);
	return read_frame(image, &frames[count], &site->shown, &(const char *){ 0 });
}

struct bkt_error *site_at(struct trace *trace, uint32_t thread, uint64_t number,
			  struct source_site *ret)
{
	const struct trace_thread *record = trace_find_thread(trace, thread);
	struct call_stack stack = { 0 };
	const char *callee = NULL;

	if (!record)
		return error_new(BKT_ERROR_NOT_FOUND, "thread %" PRIu32 " has no history", thread);

	struct bkt_error *error = cursor_call_stack((struct cursor){ record->history, number },
						    MAX_SYSTEM_FRAMES, &stack);
	*ret = (struct source_site){ .place.function = "??" };
	for (size_t i = 0; !error && !ret->has_own && i < stack.frames.count; i++) {
		const struct frame *frame = &stack.frames.items[i];
		struct source_place outer;
		struct own_line own;

		error = read_frame(trace->image, frame, i ? &outer : &ret->place, &callee);
		ret->has_own =
			image_own_line_at(trace->image, frame->mapping, line_address(frame), &own);
		if (ret->has_own)
			ret->own = (struct source_place){ own.function, own.source.file,
							  own.source.path, own.source.line };
	}
	if (ret->own.file) {
		ret->shown = ret->own;
		ret->shown_callee = callee;
	} else if (!error) {
		error = show_caller_of_libc(trace->image, &stack, ret);
	}
	vector_deinit(&stack.frames);
	if (ret->has_own)
		ret->callee = callee;
	else
		ret->own = ret->place;
	return error;
}

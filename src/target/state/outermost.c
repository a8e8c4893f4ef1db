#include "src/target/state/outermost.h"

#include "replay/image/unwind.h"

/* For when the files are gone, and for code without call frame information. */
static const char *const first_functions[] = {
	"_start",
	"_dl_start_user",
	"clone",
	"__clone",
	"clone3",
	"__clone3",
	"__GI___clone",
	"__GI___clone3",
	"thread_start",
	"__start_context",
	"_rt0_amd64_linux",
	"_rt0_arm64_linux",
	"runtime.clone.abi0",
};

static bool is_first_function(const struct image *image, function_id id)
{
	const char *symbol = image_function(image, id).symbol;

	for (size_t i = 0; symbol && i < ARRAY_SIZE(first_functions); i++) {
		if (strcmp(symbol, first_functions[i]) == 0)
			return true;
	}
	return false;
}

/* A history that begins at the entry point of a file has seen every call. */
static bool begins_at_entry(const struct trace *trace, struct history *history)
{
	struct history_stats stats = history_stats(history);
	struct entry first = { .kind = ENTRY_NOTHING };

	if (stats.loss != HISTORY_WHOLE || stats.gaps)
		return false;
	error_free(cursor_read((struct cursor){ history, stats.first }, &first));

	struct mapping mapping = image_mapping(trace->image, first.mapping);

	return first.kind == ENTRY_INSN && mapping.module &&
	       first.address == module_header(mapping.module).entry + mapping.bias;
}

bool calls_reach_outermost(const struct trace *trace, struct history *history,
			   const struct call_stack *calls)
{
	const struct frame *frame = vector_last(&calls->frames);

	return is_first_function(trace->image, frame->function) ||
	       unwind_is_outermost(trace->image, frame->mapping,
				   frame->address - frame_follows_call(frame)) ||
	       begins_at_entry(trace, history);
}

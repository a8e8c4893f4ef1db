#include "src/target/explain/story/calls.h"

#include "replay/base/text.h"
#include "replay/image/readable/short_name.h"
#include "replay/image/readable/system_code.h"

enum {
	MOST_CALLS = 128
};

struct cursor cursor_of(const struct trace *trace, struct instant at)
{
	return (struct cursor){ trace_find_thread(trace, at.thread)->history, at.number };
}

struct bkt_error *instant_of(struct trace *trace, uint32_t thread, uint64_t number,
			     struct instant *ret)
{
	struct entry entry;

	*ret = (struct instant){ .thread = thread, .number = number };
	TRY(cursor_read(cursor_of(trace, *ret), &entry));
	ret->pc = entry.address;
	ret->mapping = entry.mapping;
	ret->function = entry.function;
	if (trace->values)
		error_free(values_time_of(trace->values, thread, number, &ret->time));
	return NULL;
}

struct bkt_error *calls_at(struct trace *trace, struct instant at, instant_vector *ret)
{
	struct cursor cursor = cursor_of(trace, at);
	uint64_t first = history_stats(cursor.history).first;
	struct entry entry;
	bool found;

	ret->count = 0;
	TRY(cursor_read(cursor, &entry));
	while (entry.kind != ENTRY_GAP && ret->count < MOST_CALLS) {
		TRY(instant_of(trace, at.thread, cursor.number, &at));
		TRY(vector_push(ret, at));
		TRY(cursor_find_level(&cursor, BACKWARD, first, entry.level - 1, trace->observer,
				      &found));
		if (!found)
			break;
		TRY(cursor_read(cursor, &entry));
	}
	return NULL;
}

struct bkt_error *step_back_over_calls(struct trace *trace, struct instant *at, struct entry *entry,
				       bool *found)
{
	struct cursor cursor = cursor_of(trace, *at);

	TRY(cursor_read(cursor, entry));

	int64_t level = entry->level;
	TRY(cursor_find_level(&cursor, BACKWARD, history_stats(cursor.history).first, level,
			      trace->observer, found));
	TRY(cursor_read(cursor, entry));
	*found &= entry->kind == ENTRY_INSN && entry->level == level;
	return instant_of(trace, at->thread, cursor.number, at);
}

/* "__GI___libc_free" and "free@plt" are both "free". */
static bool is_alias(const char *name, const char *wanted)
{
	static const char *const prefixes[] = { "GI_", "libc_" };

	wanted += strspn(wanted, "_");
	name += strspn(name, "_");
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (text_starts_with(name, prefixes[i]))
			name += strlen(prefixes[i]);
		name += strspn(name, "_");
	}
	return text_starts_with(name, wanted) && strchr("@. ", name[strlen(wanted)]);
}

bool function_is_one_of(struct image *image, function_id function, const char *const *names)
{
	const char *name = image_function_short_name(image, function);

	while (*names && !is_alias(name, *names))
		names++;
	return *names;
}

const struct instant *calls_find(struct image *image, const instant_vector *calls,
				 const char *const *names)
{
	for (size_t i = calls->count; i-- > 1;) {
		if (function_is_one_of(image, calls->items[i - 1].function, names))
			return &calls->items[i - 1];
	}
	return NULL;
}

const struct instant *calls_find_own(struct image *image, const instant_vector *calls)
{
	struct own_line own;

	vector_for_each(call, calls) {
		if (call->mapping && image_own_line_at(image, call->mapping, call->pc, &own))
			return call;
	}
	return NULL;
}

struct bkt_error *find_last_entry(struct trace *trace, const char *const *names, struct instant *at,
				  bool *found)
{
	AUTO_VECTOR VECTOR(struct code_range) entries = { 0 };
	struct cursor cursor = cursor_of(trace, *at);

	for (function_id id = 0; id < image_function_count(trace->image); id++) {
		struct function function = image_function(trace->image, id);

		if (function.symbol && function_is_one_of(trace->image, id, names))
			TRY(vector_push(&entries,
					(struct code_range){ function.start, function.start + 1,
							     function.mapping }));
	}
	*found = false;
	if (entries.count)
		TRY(cursor_find_code(&cursor, BACKWARD, history_stats(cursor.history).first,
				     entries.items, entries.count, trace->observer, found));
	return *found ? instant_of(trace, at->thread, cursor.number, at) : NULL;
}

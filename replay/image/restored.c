#include "replay/image/restored.h"

#include "replay/image/common/range.h"

void restored_deinit(struct restored *restored)
{
	vector_deinit(&restored->functions);
	vector_deinit(&restored->aliases);
	vector_deinit(&restored->lines);
	vector_deinit(&restored->calls);
}

/* Where generated code has reused an address, the newest function is found. */
static int compare_functions(const void *left, const void *right)
{
	const struct restored_function *a = left;
	const struct restored_function *b = right;

	return compare_numbers(a->start, b->start) ?: compare_numbers(a->id, b->id);
}

static int compare_calls(const void *left, const void *right)
{
	const struct inlined_call *a = left;
	const struct inlined_call *b = right;

	return compare_numbers(a->start, b->start) ?: compare_numbers(a->depth, b->depth);
}

static size_t sort_unique(void *items, size_t count, size_t size,
			  int (*compare)(const void *, const void *))
{
	char *bytes = items;
	size_t kept = 1;

	if (count == 0)
		return 0;
	qsort(items, count, size, compare);
	for (size_t i = 1; i < count; i++) {
		if (compare(bytes + (kept - 1) * size, bytes + i * size) != 0)
			memmove(bytes + kept++ * size, bytes + i * size, size);
	}
	return kept;
}

/* Puts what has been added in order, without repeats. */
static void restored_sort(struct restored *restored)
{
	if (!restored->needs_sorting)
		return;
	restored->needs_sorting = false;
	vector_sort(&restored->functions, compare_functions);
	restored->lines.count = sort_unique(restored->lines.items, restored->lines.count,
					    sizeof(struct restored_line), compare_addresses);
	restored->calls.count = sort_unique(restored->calls.items, restored->calls.count,
					    sizeof(struct inlined_call), compare_calls);
}

function_id restored_function_at(struct restored *restored, uint64_t address, uint64_t *limit)
{
	restored_sort(restored);

	const struct restored_function *functions = restored->functions.items;
	size_t count = count_up_to(&restored->functions, address);

	*limit = count < restored->functions.count ? functions[count].start : UINT64_MAX;
	if (count == 0 || address >= functions[count - 1].end)
		return 0;
	*limit = MIN(*limit, functions[count - 1].end);
	return functions[count - 1].id;
}

bool restored_line_at(struct restored *restored, uint64_t address, struct source_line *ret)
{
	restored_sort(restored);

	const struct restored_line *lines = restored->lines.items;
	size_t count = count_up_to(&restored->lines, address);

	if (count > 0 && address < lines[count - 1].line.end) {
		*ret = lines[count - 1].line;
		return true;
	}
	ret->end = count < restored->lines.count ? lines[count].start : UINT64_MAX;
	return false;
}

struct bkt_error *restored_calls_in(struct restored *restored, uint64_t start, uint64_t end,
				    inlined_call_vector *calls)
{
	restored_sort(restored);
	if (restored->calls.count == 0)
		return NULL;

	const struct inlined_call *all = restored->calls.items;
	size_t first = count_items_up_to(&all->start, restored->calls.count, sizeof(*all),
					 start - MIN(start, restored->longest_call));

	for (size_t i = first; i < restored->calls.count && all[i].start < end; i++) {
		if (all[i].end > start)
			TRY(vector_push(calls, all[i]));
	}
	return NULL;
}

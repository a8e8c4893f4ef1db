#include "replay/history/query/addresses.h"

#include "replay/history/query/cursor.h"

static struct bkt_error *list_run(void *context, uint64_t number, const struct run *run)
{
	uint64_t address = run->address;

	for (size_t i = 0; i < run->count; address += run->sizes[i++])
		TRY(vector_push((u64_vector *)context, address));
	return NULL;
}

static struct bkt_error *list_mark(void *context, uint64_t number, const struct mark *mark)
{
	return mark->kind == MARK_GAP ? vector_push((u64_vector *)context, GAP_ADDRESS) : NULL;
}

struct bkt_error *history_list_addresses(struct history *history, u64_vector *addresses)
{
	struct history_stats stats = history_stats(history);
	struct history_visitor visitor = { list_run, list_mark, addresses };

	if (stats.end == stats.first)
		return NULL;
	return history_visit(history, stats.first, stats.end - 1, &visitor, NULL);
}

/* Without values a replay moves one thread, so the user is told what the others would reach. */
#include "src/target/move/move.h"

struct bkt_error *target_other_threads_reaching(struct target *target,
						const struct breakpoint *breakpoint,
						enum direction direction, u32_vector *threads)
{
	AUTO_VECTOR code_range_vector ranges = { 0 };

	TRY(sites_ranges(&breakpoint->search.sites, &ranges));
	vector_for_each(thread, &target->trace->threads) {
		struct history_stats stats = history_stats((*thread)->history);
		uint64_t position = hash_map_get(&target->positions, (*thread)->id) ?: stats.end;
		struct cursor cursor = { (*thread)->history, MAX(position, stats.first) };
		uint64_t limit = direction == FORWARD ? stats.end : stats.first;
		bool found;

		if ((*thread)->id == target->thread || !ranges.count || cursor.number == limit)
			continue;
		TRY(cursor_find_code(&cursor, direction, limit, ranges.items, ranges.count,
				     target->observer, &found));
		if (found)
			TRY(vector_push(threads, (*thread)->id));
	}
	return NULL;
}

#include "src/translate/x86/foreign.h"

#include <string.h>

#include "replay/base/util.h"

enum {
	FILTER_SHIFT = 16
};

void foreign_table_fill(struct foreign_table *table, const struct page_range *ranges, size_t count)
{
	count = MIN(count, (size_t)MAX_FOREIGN_RANGES);
	memset(table->filter, true, sizeof(table->filter));
	for (size_t i = 0; i < count; i++) {
		/* An access that begins below a range may reach into it. */
		uint64_t first =
			(ranges[i].start - MIN(ranges[i].start, LARGEST_ACCESS)) >> FILTER_SHIFT;
		uint64_t last = MIN((ranges[i].end - 1) >> FILTER_SHIFT, first + UINT16_MAX);

		for (uint64_t index = first; index <= last; index++)
			table->filter[__builtin_bswap16(index)] = false;
		table->ranges[i] = ranges[i];
	}
	table->ranges[count] = (struct page_range){ UINT64_MAX, UINT64_MAX };
	table->last = count * FOREIGN_RANGE_SIZE;
}

/* When to take a checkpoint, and which to keep. Times are on the monotonic clock. */
#ifndef BACKTRAIL_RECORDER_MEMORY_SPACING_H
#define BACKTRAIL_RECORDER_MEMORY_SPACING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct spacing {
	int64_t fixed_interval; /* Or 0. */
	int64_t started;
	int64_t last_taken;
	int64_t last_kept;
	int64_t cost; /* Of the last one. */
	int64_t debt; /* The time by which the cost of those that came early is made up for. */
};

/* For tests, BACKTRAIL_CHECKPOINT_MS sets the interval, whatever it costs. */
void spacing_init(struct spacing *spacing, int64_t now);

bool spacing_is_due(const struct spacing *spacing, int64_t now);

/* Whether their cost allows for one before it is due. */
bool spacing_allows_extra(const struct spacing *spacing, int64_t now);

/* Whether the next is so late, as in an idle program, that the last should not wait for it. */
bool spacing_has_stalled(const struct spacing *spacing, int64_t now);

/* One with PAGE_COUNT new pages has held the program up from BEGAN until NOW. */
void spacing_note_taken(struct spacing *spacing, int64_t began, int64_t now, size_t page_count);

/* Whether to keep the last one, which has PAGE_COUNT pages with those of the thinned. */
bool spacing_should_keep(const struct spacing *spacing, size_t page_count);
void spacing_note_kept(struct spacing *spacing);

#endif

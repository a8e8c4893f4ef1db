/* When to take a checkpoint, and which to keep. Times are on the monotonic clock. */
#ifndef BACKTRAIL_RECORDER_MEMORY_SPACING_H
#define BACKTRAIL_RECORDER_MEMORY_SPACING_H

#include "replay/values/values.h"

struct spacing {
	const struct values *values;
	int64_t fixed_interval; /* Or 0. */
	int64_t started;
	int64_t last_taken;
	int64_t last_kept;
	int64_t page_cost; /* Of copying one, in the last round. */
	int64_t cost;      /* Of the last one. */
	int64_t debt;      /* The time by which the cost of those that came early is made up for. */
	uint64_t insns_taken; /* The time of the log at the last one, */
	uint64_t insns_kept;  /* and at the last that was kept. */

	/* Of the next one, while it is put off. */
	unsigned rounds;
	unsigned vain_rounds; /* That left about as much to copy as they had. */
	size_t round_pages;   /* That the last round had to copy, */
	int64_t round_cost;   /* and the time that this has taken. */
	int64_t early_cost;
};

/* For tests, BACKTRAIL_CHECKPOINT_MS sets the interval, whatever it costs. */
void spacing_init(struct spacing *spacing, const struct values *values, int64_t now);

bool spacing_is_due(const struct spacing *spacing, int64_t now);

/* Whether their cost allows for one before it is due. */
bool spacing_allows_extra(const struct spacing *spacing, int64_t now);

/* Whether the next is so late, as in an idle program, that the last should not wait for it. */
bool spacing_has_stalled(const struct spacing *spacing, int64_t now);

/* After a scan: whether a round of copying while the program runs would shorten its pause. */
bool spacing_should_put_off(struct spacing *spacing, size_t page_count);

/* How many times as much time as usual the copying should get, to gain on the program. */
int spacing_urgency(const struct spacing *spacing);

/* Finding the PAGE_COUNT pages of a round took DURATION; so did copying some. */
void spacing_note_put_off(struct spacing *spacing, int64_t duration, size_t page_count);
void spacing_note_work(struct spacing *spacing, int64_t duration);

/* One with PAGE_COUNT new pages has held the program up from BEGAN until NOW. */
void spacing_note_taken(struct spacing *spacing, int64_t began, int64_t now, size_t page_count);

/* Whether to keep the last one, which has PAGE_COUNT pages with those of the thinned. */
bool spacing_should_keep(const struct spacing *spacing, size_t page_count);
void spacing_note_kept(struct spacing *spacing);

#endif

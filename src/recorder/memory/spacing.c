#include "src/recorder/memory/spacing.h"

#include "replay/base/clock.h"
#include "replay/values/values.h"
#include "src/process/procfs.h"

/* The last interval is replayed twice before the first backward step shows anything. */
#define USUAL_INTERVAL (500 * NS_PER_MS)

/* What a checkpoint costs the program later, at its first write to each page. */
#define FAULT_COST (1 * NS_PER_US)

/* A burst of early checkpoints may use up the allowance of this much time. */
#define MAX_DEBT (2 * NS_PER_SECOND)

/* The bounds of the gap between large checkpoints that are kept. */
#define LEAST_GAP (2 * NS_PER_SECOND)
#define MAX_GAP (6 * NS_PER_SECOND)

/* Checkpoints that are smaller than this, before compression, are all kept. */
#define BYTES_PER_MS (5 * MIB / 1000)

enum {
	/* Checkpoints take one part in this many of the time. */
	COST_RATIO = 12,
	/* A gap is one part in this many of the recording so far. */
	GAP_RATIO = 20,
	FEW_PAGES = 64,
};

void spacing_init(struct spacing *spacing, int64_t now)
{
	const char *fixed = getenv("BACKTRAIL_CHECKPOINT_MS");

	*spacing = (struct spacing){ .started = now, .last_taken = now, .last_kept = now };
	if (fixed)
		spacing->fixed_interval = (uint16_t)strtoul(fixed, NULL, DECIMAL) * NS_PER_MS;
}

static int64_t next_interval(const struct spacing *spacing)
{
	return spacing->fixed_interval ?: MAX(USUAL_INTERVAL, spacing->cost * COST_RATIO);
}

bool spacing_is_due(const struct spacing *spacing, int64_t now)
{
	return now - spacing->last_taken >= next_interval(spacing);
}

bool spacing_allows_extra(const struct spacing *spacing, int64_t now)
{
	return spacing->fixed_interval || spacing->debt < now + MAX_DEBT;
}

bool spacing_has_stalled(const struct spacing *spacing, int64_t now)
{
	return now - spacing->last_taken >= next_interval(spacing) + LEAST_GAP;
}

void spacing_note_taken(struct spacing *spacing, int64_t began, int64_t now, size_t page_count)
{
	spacing->cost = now - began + (int64_t)page_count * FAULT_COST;
	spacing->debt = MAX(spacing->debt, began) + spacing->cost * COST_RATIO;
	spacing->last_taken = now;
}

bool spacing_should_keep(const struct spacing *spacing, size_t page_count)
{
	int64_t gap = spacing->last_taken - spacing->last_kept;
	int64_t wanted_gap = (spacing->last_taken - spacing->started) / GAP_RATIO;

	if (page_count <= FEW_PAGES ||
	    page_count * RECORDED_PAGE_SIZE <= gap / NS_PER_MS * BYTES_PER_MS)
		return true;
	return gap + next_interval(spacing) / 2 >= MIN(MAX(wanted_gap, LEAST_GAP), MAX_GAP);
}

void spacing_note_kept(struct spacing *spacing)
{
	spacing->last_kept = spacing->last_taken;
}

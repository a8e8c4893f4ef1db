#include "src/recorder/memory/spacing.h"

#include "replay/base/clock.h"
#include "src/process/procfs.h"

/* The last interval is replayed twice before the first backward step shows anything. */
#define USUAL_INTERVAL (500 * NS_PER_MS)

/* What a checkpoint costs the program later, at its first write to each page. */
#define FAULT_COST (1 * NS_PER_US)

/* Pages that take longer than this to copy are copied while the program runs. */
#define SHORT_PAUSE (15 * NS_PER_MS)
#define USUAL_PAGE_COST (4 * NS_PER_US)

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

	/* A window moves by whole intervals, so it should have this many. */
	INTERVALS_PER_WINDOW = 8,
	/* A window of a program that is mostly idle lasts for hours. Its intervals are no shorter.
	 */
	LEAST_WINDOW_INTERVAL = 20 * 1000 * 1000,

	/* Copying that does not hold the program up counts for one part in this many. */
	BACKGROUND_DISCOUNT = 3,
	/* A round is in vain if it leaves more than so many eighths to do again. */
	MAX_VAIN_ROUNDS = 3,
	WORTHWHILE_EIGHTHS = 7,
	EIGHTHS = 8,
};

void spacing_init(struct spacing *spacing, const struct values *values, int64_t now)
{
	const char *fixed = getenv("BACKTRAIL_CHECKPOINT_MS");

	*spacing = (struct spacing){
		.values = values,
		.started = now,
		.last_taken = now,
		.last_kept = now,
		.page_cost = USUAL_PAGE_COST,
		.insns_taken = values_end(values).time,
		.insns_kept = values_end(values).time,
	};
	if (fixed)
		spacing->fixed_interval = (uint16_t)strtoul(fixed, NULL, DECIMAL) * NS_PER_MS;
}

static int64_t next_interval(const struct spacing *spacing)
{
	return spacing->fixed_interval ?: MAX(USUAL_INTERVAL, spacing->cost * COST_RATIO);
}

static bool fills_part_of_window(const struct spacing *spacing, uint64_t insns)
{
	uint64_t window = values_window(spacing->values);

	return window && insns > window / INTERVALS_PER_WINDOW;
}

bool spacing_is_due(const struct spacing *spacing, int64_t now)
{
	uint64_t insns = values_end(spacing->values).time - spacing->insns_taken;

	if (fills_part_of_window(spacing, insns) && now >= spacing->debt)
		return true;
	return now - spacing->last_taken >= next_interval(spacing);
}

bool spacing_allows_extra(const struct spacing *spacing, int64_t now)
{
	return spacing->fixed_interval || spacing->debt < now + MAX_DEBT;
}

bool spacing_has_stalled(const struct spacing *spacing, int64_t now)
{
	return !values_window(spacing->values) &&
	       now - spacing->last_taken >= next_interval(spacing) + LEAST_GAP;
}

bool spacing_should_put_off(struct spacing *spacing, size_t page_count)
{
	if (spacing->rounds) {
		spacing->page_cost =
			MAX(spacing->round_cost / (int64_t)spacing->round_pages, USUAL_PAGE_COST);
		spacing->vain_rounds +=
			page_count * EIGHTHS > spacing->round_pages * WORTHWHILE_EIGHTHS;
	}
	return page_count > FEW_PAGES && (int64_t)page_count * spacing->page_cost > SHORT_PAUSE &&
	       spacing->vain_rounds < MAX_VAIN_ROUNDS;
}

int spacing_urgency(const struct spacing *spacing)
{
	return 1 << 2 * spacing->vain_rounds;
}

void spacing_note_put_off(struct spacing *spacing, int64_t duration, size_t page_count)
{
	spacing->rounds++;
	spacing->round_pages = page_count;
	spacing->round_cost = 0;
	spacing->early_cost += duration;
}

void spacing_note_work(struct spacing *spacing, int64_t duration)
{
	spacing->round_cost += duration;
	spacing->early_cost += duration / BACKGROUND_DISCOUNT;
}

void spacing_note_taken(struct spacing *spacing, int64_t began, int64_t now, size_t page_count)
{
	spacing->cost = spacing->early_cost + now - began + (int64_t)page_count * FAULT_COST;
	spacing->debt = MAX(spacing->debt, began) + spacing->cost * COST_RATIO;
	spacing->last_taken = now;
	spacing->insns_taken = values_end(spacing->values).time;
	spacing->rounds = 0;
	spacing->vain_rounds = 0;
	spacing->early_cost = 0;
}

bool spacing_should_keep(const struct spacing *spacing, size_t page_count)
{
	int64_t gap = spacing->last_taken - spacing->last_kept;
	int64_t wanted_gap = (spacing->last_taken - spacing->started) / GAP_RATIO;
	uint64_t insns = spacing->insns_taken - spacing->insns_kept;

	if (fills_part_of_window(spacing, insns))
		return true;
	if (values_window(spacing->values) && insns < LEAST_WINDOW_INTERVAL)
		return false;
	if (page_count <= FEW_PAGES ||
	    page_count * RECORDED_PAGE_SIZE <= gap / NS_PER_MS * BYTES_PER_MS)
		return true;
	return gap + next_interval(spacing) / 2 >= MIN(MAX(wanted_gap, LEAST_GAP), MAX_GAP);
}

void spacing_note_kept(struct spacing *spacing)
{
	spacing->last_kept = spacing->last_taken;
	spacing->insns_kept = spacing->insns_taken;
}

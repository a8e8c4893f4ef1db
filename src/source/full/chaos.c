/*
 * Chaos mode: a schedule that looks for races. The ready thread with the highest priority has the
 * turn. At a switch point or at the end of a slice it may fall behind all the others. It is then
 * sometimes delayed, and runs only if no other thread can; or starved, and does not run even then.
 */
#include "src/source/full/full.h"

#include <inttypes.h>

#include "replay/base/clock.h"
#include "replay/image/readable/system_code.h"
#include "src/recorder/chaos/chance.h"

#define SHORTEST_SLICE_NS (NS_PER_MS / 10)
#define SHORTEST_LATE_SLICE_NS (2 * NS_PER_MS)
#define SHORTEST_STARVING_NS (NS_PER_MS / 4)
/* Threads are starved for at most this long, and a share of the time since the start. */
#define STARVING_ALLOWANCE_NS (250 * NS_PER_MS)
/* Less this, a priority is below those of all threads that are not delayed. */
#define DELAYED_PRIORITY (INT64_MAX / 2)

enum {
	SLICE_DOUBLINGS = 8,
	LEAST_SLICE_INSNS = 1 << 14,
	SLICE_GROWTH = 2000, /* Slices are longer by the time since the start, over this. */
	DELAYING_ODDS = 2,
	SHORTEST_DELAY = 1 << 14, /* In instructions. */
	DELAY_DOUBLINGS = 11,
	STARVING_DOUBLINGS = 10,
	STARVING_SHARE = 4,
	/* Some races need many switches, and some a long stretch without. So threads differ. */
	LEAST_SWITCHING_ODDS = 2,
	SWITCHING_DOUBLINGS = 4,
	LEAST_STARVING_ODDS = 2,
	STARVING_ODDS_DOUBLINGS = 5,
	/* That a thread keeps its priority for another slice. */
	REPEATING_ODDS = 2,
	PROMOTING_ODDS = 4,
	LEADING_ODDS = 2, /* That a new thread comes first. */
	/* For a point on a thread's own stack, or in most runs in a system library. */
	UNLIKELY_POINT_ODDS = 64,
	SUSPECTING_ODDS = 4,
	/* A point stops this many threads in a row, and later on fewer. */
	USUAL_VISITS = 8,
	FIRST_VISITS = 1024,
	/* Otherwise only the first thread to run some code would stop in it, and only once. */
	MOST_RENEWED_FOR_SLICE = 32,
	RENEWED_FOR_THREAD = 256,
	FIRST_THREADS = 16, /* Later ones renew fewer and fewer. */
	/* The price rises, so that these stops grow only as the square root of the instructions. */
	INSNS_PER_RENEWAL = 8192,
	INSNS_MORE_PER_RENEWAL = 64,
};

void chaos_start(struct full *full)
{
	struct source *source = &full->soft.base;
	const struct chaos_settings *settings = &source->settings->chaos;
	struct chaos *chaos = &full->chaos;

	if (!settings->is_on)
		return;
	source->has_priorities = true;
	full->turn->is_chaotic = true;
	chaos->points.seed = settings->has_seed ? settings->seed : chaos_new_seed();
	if (!settings->has_seed)
		observer_notice(source->trace->observer, "The chaos seed is %" PRIu64 ".",
				chaos->points.seed);

	chaos->chance = chaos->points.seed;
	chaos->slice_doublings = 1 + chance_below(&chaos->chance, SLICE_DOUBLINGS);
	chaos->starving_odds =
		chance_magnitude(&chaos->chance, LEAST_STARVING_ODDS, STARVING_ODDS_DOUBLINGS);
	chaos->suspects_libraries = chance_one_in(&chaos->chance, SUSPECTING_ODDS);
	chaos->start_ns = monotonic_ns();
}

void chaos_forget_code(struct full *full)
{
	full->chaos.is_switching = false;
	switch_points_deinit(&full->chaos.points);
}

static void put_first(struct full_thread *thread)
{
	thread->soft.base.priority = ++full_of_thread(thread)->chaos.highest_priority;
	thread->delayed_until = 0;
}

static void put_last(struct full_thread *thread)
{
	thread->soft.base.priority = --full_of_thread(thread)->chaos.lowest_priority;
	thread->delayed_until = 0;
}

/* It stays last, even when the others fall behind in their turn, until they have got on. */
static void delay(struct full_thread *thread, uint64_t *chance)
{
	const struct values *values = full_of_thread(thread)->values;

	thread->soft.base.priority -= DELAYED_PRIORITY;
	thread->delayed_until = (values ? values_end(values).time : 0) +
				chance_magnitude(chance, SHORTEST_DELAY, DELAY_DOUBLINGS);
}

static void end_delays(struct full *full)
{
	vector_for_each(each, &full->soft.threads) {
		struct full_thread *thread = full_thread_of(&(*each)->base);

		if (thread->delayed_until && thread->delayed_until <= values_end(full->values).time)
			put_last(thread);
	}
}

static void hold_back(struct full_thread *thread, uint64_t *chance)
{
	struct chaos *chaos = &full_of_thread(thread)->chaos;
	int64_t now = monotonic_ns();
	int64_t allowed = STARVING_ALLOWANCE_NS + (now - chaos->start_ns) / STARVING_SHARE;
	int64_t length =
		(int64_t)chance_magnitude(chance, SHORTEST_STARVING_NS, STARVING_DOUBLINGS);

	put_last(thread);
	if (chance_one_in(chance, DELAYING_ODDS))
		delay(thread, chance);
	if (!chance_one_in(chance, chaos->starving_odds) || chaos->starved_ns + length > allowed)
		return;
	chaos->starved_ns += length;
	thread->soft.base.starved_until_ns = now + length;
}

struct bkt_error *chaos_add_thread(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	struct translator *translator = &full->soft.translator;
	uint64_t chance = chance_about(full->chaos.points.seed, full_id(thread));

	thread->switching_odds =
		chance_magnitude(&chance, LEAST_SWITCHING_ODDS, SWITCHING_DOUBLINGS);
	if (!full_is_chaotic(full) || full->soft.threads.count == 1)
		return NULL;
	if (chance_one_in(&chance, LEADING_ODDS))
		put_first(thread);
	else
		hold_back(thread, &chance);

	LOCK_TRANSLATOR(translator);
	if (full->chaos.is_switching) {
		switch_points_renew(&full->chaos.points, &translator->cache,
				    RENEWED_FOR_THREAD * FIRST_THREADS /
					    (FIRST_THREADS + full_id(thread)),
				    &chance);
		return NULL;
	}
	/* What was translated for one thread has no switch points. */
	full->chaos.is_switching = true;
	vector_for_each(each, &full->soft.threads) {
		struct full_thread *other = full_thread_of(&(*each)->base);

		other->slice_number = other->logged_number;
	}
	cache_invalidate(&translator->cache, 0, UINT64_MAX);
	return turn_start_timer(full);
}

/* Switches that cannot matter undo those that can, so most of them are given up. */
static bool is_worth_keeping(struct full_thread *thread, struct switch_point *point)
{
	const struct full *full = full_of_thread(thread);
	const struct trace *trace = full->soft.base.trace;
	mapping_id mapping = space_mapping_at(&trace->space, point->address);
	bool is_likely =
		step_may_touch_shared_memory(thread) &&
		(full->chaos.suspects_libraries || !image_is_system_library(trace->image, mapping));

	return is_likely || chance_one_in(&point->chance, UNLIKELY_POINT_ODDS);
}

bool chaos_visit_point(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	struct chaos *chaos = &full->chaos;
	uint64_t pc = host_pc(full_task(thread));
	bool has_waited_here = thread->switched_at == pc;
	LOCK_TRANSLATOR(&full->soft.translator);
	struct switch_point *point = switch_points_find(&chaos->points, pc);

	thread->switched_at = 0;
	if (!point || has_waited_here)
		return false;
	if (!point->visits++ && !is_worth_keeping(thread, point)) {
		point->is_armed = false;
		return true;
	}

	uint64_t usual_visits = 1 + USUAL_VISITS * FIRST_VISITS / (FIRST_VISITS + chaos->visits++);
	if (chance_one_in(&point->chance, usual_visits))
		switch_points_disarm(&chaos->points, point);
	if (full->soft.threads.count == 1 || !chance_one_in(&point->chance, thread->switching_odds))
		return !point->is_armed;
	hold_back(thread, &point->chance);
	thread->switched_at = pc;
	return true;
}

/* Renewals are earned by the instructions that have run, so the program always gets on. */
static void renew_points(struct full *full)
{
	struct chaos *chaos = &full->chaos;
	uint64_t time = values_end(full->values).time;
	uint64_t price = INSNS_PER_RENEWAL + chaos->renewals * INSNS_MORE_PER_RENEWAL;
	uint64_t count = MIN((time - chaos->renewed_time) / price, MOST_RENEWED_FOR_SLICE);
	if (!count)
		return;

	LOCK_TRANSLATOR(&full->soft.translator);
	chaos->renewals += count;
	chaos->renewed_time = time;
	switch_points_renew(&chaos->points, &full->soft.translator.cache, count, &chaos->chance);
}

/* A thread that has spent its slice in our stops has not had one. */
static void end_own_slice(struct full_thread *owner)
{
	struct chaos *chaos = &full_of_thread(owner)->chaos;

	if (owner->logged_number - owner->slice_number < LEAST_SLICE_INSNS &&
	    !owner->stopped_call.was_interrupted)
		return;
	owner->slice_number = owner->logged_number;
	if (!chance_one_in(&chaos->chance, REPEATING_ODDS))
		hold_back(owner, &chaos->chance);
	if (chance_one_in(&chaos->chance, PROMOTING_ODDS)) {
		const struct soft *soft = &full_of_thread(owner)->soft;
		size_t index = chance_below(&chaos->chance, soft->threads.count);

		put_first(full_thread_of(&soft->threads.items[index]->base));
	}
}

long chaos_end_slice(struct full *full, struct full_thread *owner)
{
	struct chaos *chaos = &full->chaos;
	/* A long run has switches enough without the slices that cost most. */
	int64_t shortest =
		MIN(SHORTEST_SLICE_NS + (monotonic_ns() - chaos->start_ns) / SLICE_GROWTH,
		    SHORTEST_LATE_SLICE_NS);

	end_delays(full);
	if (owner && full->soft.threads.count > 1) {
		end_own_slice(owner);
		renew_points(full);
	}

	int64_t length = (int64_t)chance_magnitude(&chaos->chance, SHORTEST_SLICE_NS,
						   chaos->slice_doublings);
	return shortest + length - SHORTEST_SLICE_NS;
}

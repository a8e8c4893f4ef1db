/*
 * Instructions before which a thread stops, so that chaos mode may give its turn to another. They
 * are drawn from the program's code and not from its time, so an instruction that runs once is as
 * likely as one in a hot loop. The caller holds the translator's lock.
 */
#ifndef BACKTRAIL_RECORDER_CHAOS_SWITCH_POINTS_H
#define BACKTRAIL_RECORDER_CHAOS_SWITCH_POINTS_H

#include "src/translate/cache/cache.h"

struct switch_point {
	uint64_t address;
	uint64_t chance;
	bool is_armed;
	uint64_t visits;
};

/* All zeros, with the seed set, has none. */
struct switch_points {
	uint64_t seed;
	VECTOR(struct switch_point) list;
	struct hash_map indices; /* From 1, by address. */
	u32_vector passed;       /* The indices of those that are not armed. */
};

void switch_points_deinit(struct switch_points *points);

/* INSN is about to be translated. Whether it must be left out, as an armed point. */
bool switch_points_consider(struct switch_points *points, const struct guest_insn *insn);

/* The armed point at ADDRESS, or NULL. It lasts while the lock is held. */
struct switch_point *switch_points_find(struct switch_points *points, uint64_t address);

/* Threads run through POINT from now on, until it is renewed. */
void switch_points_disarm(struct switch_points *points, struct switch_point *point);

/* Arms up to COUNT points that have been passed, and any one instruction that has been translated.
 */
void switch_points_renew(struct switch_points *points, struct cache *cache, size_t count,
			 uint64_t *chance);

#endif

#include "src/recorder/chaos/switch_points.h"

#include "src/recorder/chaos/chance.h"

enum {
	/*
	 * At first every access to memory is a point. The odds lengthen by one for each so many, so
	 * that the stops grow only as the square root of the code.
	 */
	POINTS_PER_THINNING = 2048,
	/* Other threads cannot tell whether one of these ran before or after a switch. */
	ODDS_WITHOUT_ACCESS = 16,
};

void switch_points_deinit(struct switch_points *points)
{
	vector_deinit(&points->list);
	vector_deinit(&points->passed);
	hash_map_deinit(&points->indices);
}

static bool is_point(const struct switch_points *points, uint64_t address)
{
	return hash_map_get(&points->indices, address);
}

/* Without the memory for it there is one point fewer, which does no harm. */
static bool add_point(struct switch_points *points, uint64_t address, uint64_t chance)
{
	struct bkt_error *error =
		vector_push(&points->list, (struct switch_point){ address, chance, true });

	error = error ?: hash_map_put(&points->indices, address, points->list.count);
	error_free(error);
	return !error;
}

bool switch_points_consider(struct switch_points *points, const struct guest_insn *insn)
{
	if (is_point(points, insn->address))
		return switch_points_find(points, insn->address);

	/* The rest of an address differs from run to run. */
	uint64_t chance = hash_bytes(insn->code, insn->size,
				     chance_about(points->seed, insn->address % GUEST_PAGE_SIZE));
	uint64_t odds = 1 + points->list.count / POINTS_PER_THINNING;
	if (!insn->loads_off_stack && !insn->stores_outside_stack)
		odds *= ODDS_WITHOUT_ACCESS;
	return chance <= UINT64_MAX / odds && add_point(points, insn->address, chance);
}

struct switch_point *switch_points_find(struct switch_points *points, uint64_t address)
{
	uint64_t index = hash_map_get(&points->indices, address);
	struct switch_point *point = index ? &points->list.items[index - 1] : NULL;

	return point && point->is_armed ? point : NULL;
}

void switch_points_disarm(struct switch_points *points, struct switch_point *point)
{
	point->is_armed = false;
	error_free(vector_push(&points->passed, (uint32_t)(point - points->list.items)));
}

static void arm_passed_point(struct switch_points *points, struct cache *cache, uint64_t *chance)
{
	uint32_t *index = &points->passed.items[chance_below(chance, points->passed.count)];
	struct switch_point *point = &points->list.items[*index];

	*index = points->passed.items[--points->passed.count];
	point->is_armed = true;
	cache_invalidate(cache, point->address, point->address + 1);
}

static void arm_any_insn(struct switch_points *points, struct cache *cache, uint64_t *chance)
{
	const struct arena *arena = cache->arenas.items[chance_below(chance, cache->arenas.count)];
	if (!arena->blocks.count)
		return;

	const struct block *block = arena->blocks.items[chance_below(chance, arena->blocks.count)];
	uint64_t address = block_insn_address(block, chance_below(chance, block->insn_count));
	if (!is_point(points, address) && add_point(points, address, *chance))
		cache_invalidate(cache, address, address + 1);
}

void switch_points_renew(struct switch_points *points, struct cache *cache, size_t count,
			 uint64_t *chance)
{
	for (; count && points->passed.count; count--)
		arm_passed_point(points, cache, chance);
	if (cache->arenas.count)
		arm_any_insn(points, cache, chance);
}

/* Reads the program's code, and chooses the instructions of a block. */
#include "src/translate/cache.h"

enum {
	/* Code that can change is compared on each entry, whether or not all of it then runs. */
	MAX_CHANGING_INSNS = 24,
	MAX_FOLLOWED_DISTANCE = 1 << 30,
	CHANGING_WINDOW = MAX_CHANGING_INSNS * MAX_INSN_SIZE,
};

struct scanner {
	struct cache *cache;
	const struct space_range *range;

	/* The code at hand. */
	uint64_t start;
	uint64_t end;
	const uint8_t *bytes;
	uint8_t copy[CHANGING_WINDOW];
};

struct bkt_error *cache_page(struct cache *cache, uint64_t address, struct source_page **ret)
{
	uint64_t number = address / GUEST_PAGE_SIZE;

	*ret = (struct source_page *)(uintptr_t)hash_map_get(&cache->pages, number);
	if (*ret)
		return NULL;

	AUTO_FREE struct source_page *page = calloc(1, sizeof(*page));
	if (!page)
		return error_no_memory();
	TRY(hash_map_put(&cache->pages, number, (uintptr_t)page));
	*ret = TAKE(page);
	return NULL;
}

static void read_directly(struct scanner *scanner, uint64_t address, size_t wanted)
{
	const struct space_range *next = space_find(&scanner->cache->space, scanner->range->end);
	uint64_t end = scanner->range->end;

	/* An instruction may lie across two mappings. */
	if (next && next->executable && (scanner->range->changing || !next->changing))
		end += MAX_INSN_SIZE;
	scanner->start = address;
	scanner->bytes = scanner->copy;
	scanner->end = address + process_read(scanner->cache->process, address, scanner->copy,
					      MIN(wanted, end - address));
}

static struct bkt_error *fetch(struct scanner *scanner, uint64_t address)
{
	uint64_t page_start = align_down(address, GUEST_PAGE_SIZE);
	struct source_page *page;

	if (address >= scanner->start && address + MAX_INSN_SIZE <= scanner->end)
		return NULL;
	if (scanner->range->changing || address + MAX_INSN_SIZE > page_start + GUEST_PAGE_SIZE) {
		read_directly(scanner, address,
			      scanner->range->changing ? CHANGING_WINDOW : 2 * MAX_INSN_SIZE);
		return NULL;
	}

	TRY(cache_page(scanner->cache, address, &page));
	if (!page->is_copied)
		page->is_copied = process_read(scanner->cache->process, page_start, page->bytes,
					       GUEST_PAGE_SIZE) == GUEST_PAGE_SIZE;
	scanner->bytes = page->bytes;
	scanner->start = page_start;
	scanner->end = page->is_copied ? page_start + GUEST_PAGE_SIZE : address;
	return NULL;
}

static struct bkt_error *read_insn(struct scanner *scanner, uint64_t address,
				   struct guest_insn *insn, enum obstacle *obstacle)
{
	struct cache *cache = scanner->cache;
	struct rseq_section section;

	*obstacle = OBSTACLE_ORDINARY;
	if (address >= scanner->range->end ||
	    (cache->breakpoints.count && hash_map_get(&cache->breakpoints, address)))
		return NULL;
	*obstacle = OBSTACLE_RSEQ;
	if (rseq_find(cache->rseq, address, &section))
		return NULL;

	TRY(fetch(scanner, address));
	*obstacle = guest_decode(address, scanner->bytes + (address - scanner->start),
				 scanner->end - address, insn);
	if (*obstacle)
		return NULL;

	/* A descriptor is constant data of a loaded file. */
	uint64_t loaded = host_address_loaded(address, insn->code, insn->size);
	if (!loaded || !space_find(&cache->space, loaded))
		return NULL;
	return rseq_learn(cache->rseq, cache->process, loaded, address);
}

static bool plan_holds(const struct block_plan *plan, uint64_t address)
{
	for (size_t i = 0; i < plan->count; i++) {
		if (plan->insns[i].address == address)
			return true;
	}
	return false;
}

static bool may_follow(const struct scanner *scanner, const struct block_plan *plan)
{
	uint64_t distance = plan->next - plan->insns[0].address + MAX_FOLLOWED_DISTANCE;

	return !plan->changing && plan->next >= scanner->range->start &&
	       distance < 2 * (uint64_t)MAX_FOLLOWED_DISTANCE && !plan_holds(plan, plan->next);
}

static bool goes_on(const struct scanner *scanner, const struct block_plan *plan)
{
	const struct guest_insn *insn = &plan->insns[plan->count - 1];

	if (plan->count == (plan->changing ? MAX_CHANGING_INSNS : MAX_BLOCK_INSNS))
		return false;
	switch (insn->kind) {
	case INSN_PLAIN:
		/* A store could change the instructions after it. */
		return !insn->never_returns &&
		       !(plan->changing && guest_stores_outside_stack(insn));
	case INSN_CONDITIONAL:
		return true;
	case INSN_JUMP:
	case INSN_CALL:
		return may_follow(scanner, plan);
	default:
		return false;
	}
}

struct bkt_error *cache_scan(struct cache *cache, const struct space_range *range, uint64_t address,
			     struct block_plan *plan, enum obstacle *obstacle)
{
	struct scanner scanner = { .cache = cache, .range = range };

	plan->count = 0;
	plan->next = address;
	plan->mapping = range->mapping;
	plan->changing = range->changing;
	plan->always_checks = cache->always_checks;
	do {
		struct guest_insn *insn = &plan->insns[plan->count];

		TRY(read_insn(&scanner, plan->next, insn, obstacle));
		if (*obstacle)
			break;
		plan->count++;
		if (insn->kind == INSN_JUMP || insn->kind == INSN_CALL)
			plan->next = insn->target;
		else
			plan->next += insn->size;
	} while (goes_on(&scanner, plan));
	return NULL;
}

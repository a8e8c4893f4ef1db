/* Reads the program's code, and chooses the instructions of a block. */
#include "src/translate/cache/profile.h"

#include "src/translate/cache/watch.h"

enum {
	/* Code that can change is compared on each entry, whether or not all of it then runs. */
	MAX_CHANGING_INSNS = 24,
	MAX_QUICK_INSNS = 40,
	MAX_UNROLLED_INSNS = 16,
	MAX_FOLLOWED_DISTANCE = 1 << 30,
	CHANGING_BYTES = MAX_CHANGING_INSNS * MAX_INSN_SIZE,
};

struct scanner {
	struct cache *cache;
	const struct space_range *range;
	bool is_changing; /* As in the plan. */
	bool is_watched;

	/* The code at hand. */
	uint64_t start;
	uint64_t end;
	const uint8_t *bytes;
	uint8_t copy[CHANGING_BYTES];
	uint64_t last_loaded; /* The address that the previous instruction took, or 0. */

	/* Of the calls that have been followed. */
	uint64_t returns[MAX_BLOCK_INSNS];
	size_t depth;
};

struct bkt_error *cache_page(struct cache *cache, uint64_t address, struct source_page **ret)
{
	struct source_page *page = cache_find_page(cache, address);

	if (!page) {
		page = pool_take(&cache->pool, sizeof(*page));
		if (!page)
			return error_no_memory();
		page->number = address / GUEST_PAGE_SIZE;
		TRY(hash_map_put(&cache->pages, page->number, (uintptr_t)page));
	}
	cache->recent_page = page;
	*ret = page;
	return NULL;
}

struct bkt_error *cache_copy_page(struct cache *cache, uint64_t address, const uint8_t **ret)
{
	struct source_page *page;

	TRY(cache_page(cache, address, &page));
	page->bytes = page->bytes ?: pool_take(&cache->pool, GUEST_PAGE_SIZE);
	if (!page->bytes)
		return error_no_memory();
	if (!page->is_copied)
		page->is_copied = process_read(cache->process, align_down(address, GUEST_PAGE_SIZE),
					       page->bytes, GUEST_PAGE_SIZE) == GUEST_PAGE_SIZE;
	*ret = page->is_copied ? page->bytes : NULL;
	return NULL;
}

static void read_directly(struct scanner *scanner, uint64_t address, size_t wanted)
{
	const struct space_range *next = space_find(&scanner->cache->space, scanner->range->end);
	uint64_t end = scanner->range->end;

	/* An instruction may lie across two mappings. */
	if (next && next->executable &&
	    (scanner->is_changing || (!scanner->is_watched && !next->changing)))
		end += MAX_INSN_SIZE;
	scanner->start = address;
	scanner->bytes = scanner->copy;
	scanner->end = address + process_read(scanner->cache->process, address, scanner->copy,
					      MIN(wanted, end - address));
}

static struct bkt_error *fetch(struct scanner *scanner, uint64_t address)
{
	uint64_t page_start = align_down(address, GUEST_PAGE_SIZE);
	const uint8_t *page = NULL;

	if (address >= scanner->start && address + MAX_INSN_SIZE <= scanner->end)
		return NULL;
	if (scanner->is_changing || address + MAX_INSN_SIZE > page_start + GUEST_PAGE_SIZE) {
		read_directly(scanner, address,
			      scanner->is_changing ? CHANGING_BYTES : 2 * MAX_INSN_SIZE);
		return NULL;
	}

	TRY(cache_copy_page(scanner->cache, address, &page));
	scanner->bytes = page ?: scanner->copy;
	scanner->start = page ? page_start : address;
	scanner->end = page ? page_start + GUEST_PAGE_SIZE : address;
	return NULL;
}

/*
 * Any address that the code takes may be that of a restartable sequence's descriptor. A copy of its
 * page is cheap to look at, but may be old; so one that is stored at once is read afresh.
 */
static struct bkt_error *look_for_sequence(struct scanner *scanner, const struct guest_insn *insn)
{
	struct cache *cache = scanner->cache;
	uint64_t loaded = host_address_loaded(insn->address, insn->code, insn->size);
	uint64_t stored = loaded ?: scanner->last_loaded;
	const uint8_t *page = NULL;

	scanner->last_loaded = loaded;
	if (insn->stores_outside_stack)
		return rseq_learn(cache->rseq, cache->process, stored, insn->address);
	if (!loaded || loaded % _Alignof(struct rseq_cs) || !space_find(&cache->space, loaded))
		return NULL;
	TRY(cache_copy_page(cache, loaded, &page));
	if (!page)
		return NULL;
	return rseq_note(cache->rseq, page + loaded % GUEST_PAGE_SIZE, insn->address);
}

/* The decoder refuses popf, since a replay does not translate it. */
static enum step_reason decode(const struct scanner *scanner, uint64_t address,
			       struct guest_insn *ret)
{
	const uint8_t *code = scanner->bytes + (address - scanner->start);
	size_t size = scanner->end - address;

	if (!size || *code != OPCODE_POPF || scanner->cache->records_values)
		return shapes_decode(scanner->cache->shapes, address, code, size, ret);
	*ret = (struct guest_insn){
		.address = address,
		.code = { OPCODE_POPF },
		.size = 1,
		.kind = INSN_PLAIN,
		.opcode = OPCODE_POPF,
		.registers = 1 << RSP,
	};
	return STEP_NONE;
}

/* Pages are watched before they are read. */
static bool watch_insn(const struct scanner *scanner, uint64_t address)
{
	uint64_t last = MIN(address + MAX_INSN_SIZE, scanner->range->end) - 1;

	return watch_page(scanner->cache, address) &&
	       (last / GUEST_PAGE_SIZE == address / GUEST_PAGE_SIZE ||
		watch_page(scanner->cache, last));
}

static struct bkt_error *read_insn(struct scanner *scanner, uint64_t address,
				   struct guest_insn *insn, enum step_reason *step_reason)
{
	struct cache *cache = scanner->cache;
	struct rseq_section section;

	*step_reason = STEP_ORDINARY;
	if (address >= scanner->range->end ||
	    (cache->breakpoints.count && hash_map_get(&cache->breakpoints, address)))
		return NULL;
	if (scanner->is_watched && !watch_insn(scanner, address))
		return NULL;
	*step_reason = STEP_RSEQ;
	if (rseq_find(cache->rseq, address, &section))
		return NULL;

	TRY(fetch(scanner, address));
	*step_reason = decode(scanner, address, insn);
	if (!*step_reason && cache->records_values && insn_is_skipped(insn))
		*step_reason = STEP_UNREPEATABLE;
	if (!*step_reason && cache->hides_features && insn->reads_features)
		*step_reason = STEP_ORDINARY;
	if (!*step_reason && cache->stops_before &&
	    cache->stops_before(cache->stops_before_argument, insn))
		*step_reason = STEP_ORDINARY;
	return *step_reason ? NULL : look_for_sequence(scanner, insn);
}

static bool plan_holds(const struct block_plan *plan, uint64_t address)
{
	for (size_t i = 0; i < plan->count; i++) {
		if (plan->insns[i].address == address)
			return true;
	}
	return false;
}

static bool may_follow(const struct scanner *scanner, const struct block_plan *plan,
		       uint64_t target)
{
	uint64_t distance = target - plan->insns[0].address + MAX_FOLLOWED_DISTANCE;

	return target >= scanner->range->start && target < scanner->range->end &&
	       distance < 2 * (uint64_t)MAX_FOLLOWED_DISTANCE;
}

/* A quick block runs straight on, up to code that has a block already. */
static bool extend_quickly(const struct scanner *scanner, struct block_plan *plan)
{
	const struct guest_insn *insn = &plan->insns[plan->count - 1];

	if (plan->count == (plan->changing ? MAX_CHANGING_INSNS : MAX_QUICK_INSNS) ||
	    plan->count == plan->most_insns)
		return false;
	if (insn->kind == INSN_CONDITIONAL)
		return !cache_block(scanner->cache, plan->next);
	/* A store could change the instructions after it. */
	return insn->kind == INSN_PLAIN && !insn->never_returns &&
	       !(plan->changing && insn->stores_outside_stack);
}

/* A short loop is unrolled; any other way back into the block is left as an exit. */
static bool may_branch_to(const struct scanner *scanner, const struct block_plan *plan,
			  uint64_t target)
{
	if (target == plan->insns[0].address)
		return plan->count <= MAX_UNROLLED_INSNS;
	return may_follow(scanner, plan, target) &&
	       (plan->insns[plan->count - 1].address < target || !plan_holds(plan, target));
}

static bool follow_conditional(const struct scanner *scanner, struct block_plan *plan)
{
	struct guest_insn *insn = &plan->insns[plan->count - 1];
	enum branch_bias bias = profile_bias(scanner->cache, insn->address);

	if (bias == BIAS_UNKNOWN)
		return false;
	if (bias == BIAS_TAKEN) {
		if (is_counted_branch(insn) || !may_branch_to(scanner, plan, insn->target))
			return false;
		insn->is_followed = true;
		plan->next = insn->target;
	}
	insn->seldom_leaves = profile_is_one_sided(scanner->cache, insn->address);
	return true;
}

static bool follow_indirect(struct scanner *scanner, struct block_plan *plan)
{
	struct guest_insn *insn = &plan->insns[plan->count - 1];
	uint64_t expected = profile_target(scanner->cache, insn->address);

	if (insn->kind == INSN_RETURN && scanner->depth)
		expected = scanner->returns[--scanner->depth];
	if (!expected || !may_follow(scanner, plan, expected))
		return false;
	insn->is_followed = true;
	insn->seldom_leaves = true;
	plan->next = expected;
	return true;
}

/* A superblock takes the way that the program usually does. */
static bool extend_by_profile(struct scanner *scanner, struct block_plan *plan)
{
	const struct guest_insn *insn = &plan->insns[plan->count - 1];

	if (plan->count == MAX_BLOCK_INSNS)
		return false;
	if (insn->kind == INSN_CALL || insn->kind == INSN_CALL_INDIRECT)
		scanner->returns[scanner->depth++] = insn->address + insn->size;
	switch (insn->kind) {
	case INSN_PLAIN:
		return !insn->never_returns;
	case INSN_CONDITIONAL:
		return follow_conditional(scanner, plan);
	case INSN_JUMP:
		return may_branch_to(scanner, plan, plan->next);
	case INSN_CALL:
		return may_follow(scanner, plan, plan->next);
	case INSN_SYSCALL:
		return false;
	default:
		return follow_indirect(scanner, plan);
	}
}

static struct bkt_error *scan(struct cache *cache, const struct space_range *range,
			      uint64_t address, struct block_plan *plan,
			      enum step_reason *step_reason)
{
	struct scanner scanner = { cache, range, plan->changing, plan->is_watched };
	unsigned logged = 0;
	unsigned checked = 0;

	scanner.bytes = scanner.copy;
	plan->count = 0;
	plan->next = address;
	plan->mapping = range->mapping;
	plan->always_checks = cache->always_checks;
	plan->has_real_calls = cache->makes_real_calls && !plan->is_superblock &&
			       cache->foreign_checks == CHECKS_NONE;
	plan->records_values = cache->records_values;
	plan->foreign_checks = cache->foreign_checks;
	plan->is_in_vdso = address >= cache->vdso.start && address < cache->vdso.end;
	do {
		struct guest_insn *insn = &plan->insns[plan->count];

		TRY(read_insn(&scanner, plan->next, insn, step_reason));
		if (!*step_reason && insn->access.kind == ACCESS_INDIRECT &&
		    plan_checks_access(plan, insn))
			*step_reason = STEP_UNREPEATABLE;
		if (*step_reason || (plan->is_watched && plan->count && insn->kind == INSN_SYSCALL))
			break;
		plan->count++;
		if (insn->kind == INSN_JUMP || insn->kind == INSN_CALL)
			plan->next = insn->target;
		else
			plan->next += insn->size;
		/* From here on, code is as other threads have left it. */
		if (range->changing && insn->serializes)
			break;
		if (plan->records_values && insn->clears_x87_pointers)
			break;
		if (plan->records_values && insn_is_logged(insn, plan->is_in_vdso)) {
			plan->always_checks = true;
			if (++logged == MAX_BLOCK_LOGGED_INSNS)
				break;
		}
		if (plan_checks_access(plan, insn) && ++checked == MAX_BLOCK_CHECKED_INSNS)
			break;
	} while (plan->is_superblock ? extend_by_profile(&scanner, plan)
				     : extend_quickly(&scanner, plan));
	return NULL;
}

struct bkt_error *cache_scan(struct cache *cache, const struct space_range *range, uint64_t address,
			     struct block_plan *plan, enum step_reason *step_reason)
{
	cache->shapes = cache->shapes ?: shapes_take();
	if (!cache->shapes)
		return error_no_memory();
	plan->is_watched = range->changing;
	plan->may_outlive_us = !cache->process->dies_with_us;
	plan->changing = false;
	TRY(scan(cache, range, address, plan, step_reason));
	if (plan->count || !range->changing || plan->is_superblock)
		return NULL;
	plan->is_watched = false;
	plan->changing = true;
	return scan(cache, range, address, plan, step_reason);
}

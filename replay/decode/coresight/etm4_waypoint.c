#include "replay/decode/coresight/etm4_waypoint.h"

#include "replay/base/reader.h"

enum {
	MAX_CACHED = 1 << 19,
	MAX_STRAIGHT_INSNS = 1 << 16,
	MAX_ARM_INSN_SIZE = 4,
	READ_SIZE = 128,
};

/* Where a trace unit does not treat an instruction as its insn_kind suggests. */
enum peculiarity {
	ORDINARY,
	SYNCHRONISES, /* A waypoint, though not a branch. */
	WAITS,        /* The same, for some units. */
	TRAPS,        /* An exception element follows, not an atom. */
	UNDEFINED,    /* Zeros, most likely. */
};

/* A 16-bit T32 instruction is in the high half, as the first half of a longer one is. */
static const struct {
	enum isa isa;
	uint32_t mask;
	uint32_t value;
	enum peculiarity peculiarity;
} peculiarities[] = {
	{ ISA_A64, 0xfffff0ff, 0xd50330df, SYNCHRONISES }, /* isb */
	{ ISA_A64, 0xffffffe0, 0xd5233060, SYNCHRONISES }, /* tstart */
	{ ISA_A64, 0xffffffdf, 0xd503205f, WAITS },        /* wfe, wfi */
	{ ISA_A64, 0xffffffc0, 0xd5031000, WAITS },        /* wfet, wfit */
	{ ISA_A64, 0xff000000, 0xd4000000, TRAPS },        /* svc, hvc, smc, brk */
	{ ISA_A64, 0xffff0000, 0x00000000, UNDEFINED },    /* udf */
	{ ISA_A32, 0xfffffff0, 0xf57ff060, SYNCHRONISES }, /* isb */
	{ ISA_A32, 0x0fff0fff, 0x0e070f95, SYNCHRONISES }, /* mcr p15, 0, r, c7, c5, 4 */
	{ ISA_A32, 0x0ffffffe, 0x0320f002, WAITS },        /* wfe, wfi */
	{ ISA_A32, 0x0f000000, 0x0f000000, TRAPS },        /* svc */
	{ ISA_A32, 0x0f9000f0, 0x01000070, TRAPS },        /* bkpt, hvc, smc */
	{ ISA_T32, 0xfffffff0, 0xf3bf8f60, SYNCHRONISES }, /* isb */
	{ ISA_T32, 0xffff0fff, 0xee070f95, SYNCHRONISES }, /* mcr p15, 0, r, c7, c5, 4 */
	{ ISA_T32, 0xffef0000, 0xbf200000, WAITS },        /* wfe, wfi */
	{ ISA_T32, 0xfffffffe, 0xf3af8002, WAITS },        /* wfe.w, wfi.w */
	{ ISA_T32, 0xff000000, 0xdf000000, TRAPS },        /* svc */
	{ ISA_T32, 0xff000000, 0xbe000000, TRAPS },        /* bkpt */
	{ ISA_T32, 0xffe0f000, 0xf7e08000, TRAPS },        /* hvc, smc */
};

void waypoint_cache_deinit(struct waypoint_cache *cache)
{
	vector_deinit(&cache->waypoints);
	hash_map_deinit(&cache->numbers);
	cache->latest = 0;
}

static uint32_t opcode_of(enum isa isa, const uint8_t *code, size_t size)
{
	struct reader reader = reader_make(code, size, "code", 0);

	if (isa != ISA_T32)
		return reader_u32(&reader);

	uint32_t first_half = reader_u16(&reader);
	return first_half << 16 | reader_u16(&reader);
}

static enum peculiarity peculiarity_of(enum isa isa, uint32_t opcode)
{
	for (size_t i = 0; i < ARRAY_SIZE(peculiarities); i++) {
		if (peculiarities[i].isa == isa &&
		    (opcode & peculiarities[i].mask) == peculiarities[i].value)
			return peculiarities[i].peculiarity;
	}
	return ORDINARY;
}

/* A direct call changes the instruction set if it is a BLX. */
static enum isa isa_after_call(enum isa isa, uint32_t opcode)
{
	const uint32_t a32_no_condition = 0xf0000000;
	const uint32_t t32_stays_thumb = 1 << 12;

	if (isa == ISA_A32 && opcode >= a32_no_condition)
		return ISA_T32;
	if (isa == ISA_T32 && !(opcode & t32_stays_thumb))
		return ISA_A32;
	return isa;
}

static void describe_branch(struct waypoint *waypoint, const struct insn *insn, uint32_t opcode)
{
	waypoint->kind = insn_is_direct(insn->kind) ? WAYPOINT_DIRECT : WAYPOINT_INDIRECT;
	waypoint->is_call = insn->kind == INSN_CALL || insn->kind == INSN_CALL_INDIRECT;
	waypoint->target = insn->target;
	waypoint->target_isa =
		waypoint->is_call ? isa_after_call(waypoint->isa, opcode) : waypoint->isa;

	/* Some units say of a jump to the next instruction that it was not taken. */
	waypoint->is_always_taken = waypoint->isa == ISA_A64 && insn->kind != INSN_CONDITIONAL &&
				    insn->target != waypoint->next;
}

/* Adds the instruction at CODE to WAYPOINT, and says whether the search goes on after it. */
static bool advance(const struct waypoint_cache *cache, struct waypoint *waypoint,
		    const uint8_t *code, size_t size)
{
	struct insn insn;

	if (!insn_decode(waypoint->isa, waypoint->next, code, size, &insn)) {
		waypoint->kind = WAYPOINT_NO_CODE;
		return false;
	}

	uint32_t opcode = opcode_of(waypoint->isa, code, insn.size);
	enum peculiarity peculiarity = peculiarity_of(waypoint->isa, opcode);
	if (waypoint->count == MAX_STRAIGHT_INSNS) {
		waypoint->kind = WAYPOINT_NONE;
		return false;
	}

	waypoint->next += insn.size;
	waypoint->count++;
	waypoint->is_implausible |= peculiarity == UNDEFINED;
	if (peculiarity == SYNCHRONISES || (peculiarity == WAITS && cache->traces_waits)) {
		waypoint->kind = WAYPOINT_OTHER;
		return false;
	}
	if (insn.kind == INSN_PLAIN || (peculiarity == TRAPS && insn.kind >= INSN_SYSCALL))
		return true;
	describe_branch(waypoint, &insn, opcode);
	return false;
}

static void search(const struct waypoint_cache *cache, const struct flow *flow,
		   struct waypoint *waypoint)
{
	uint8_t code[READ_SIZE];
	uint64_t base = waypoint->next;
	size_t size = 0;
	size_t offset;

	do {
		if (size - (waypoint->next - base) < MAX_ARM_INSN_SIZE) {
			base = waypoint->next;
			size = flow_read_code(flow, base, code, sizeof(code));
		}
		offset = waypoint->next - base;
	} while (advance(cache, waypoint, code + offset, size - offset));
}

static bool is_search_for(const struct waypoint_cache *cache, uint32_t number,
			  const struct waypoint *wanted)
{
	if (!number)
		return false;

	const struct waypoint *known = &cache->waypoints.items[number - 1];
	return known->start == wanted->start && known->code_version == wanted->code_version &&
	       known->isa == wanted->isa;
}

static struct bkt_error *look_up(struct waypoint_cache *cache, const struct flow *flow,
				 struct waypoint wanted, uint32_t *number)
{
	const uint64_t spread = 0x9e3779b97f4a7c15;
	uint64_t key = wanted.start + wanted.code_version * spread;

	*number = (uint32_t)hash_map_get(&cache->numbers, key);
	if (is_search_for(cache, *number, &wanted))
		return NULL;
	if (cache->waypoints.count == MAX_CACHED)
		waypoint_cache_deinit(cache);
	wanted.next = wanted.start;
	search(cache, flow, &wanted);
	TRY(vector_push(&cache->waypoints, wanted));
	*number = (uint32_t)cache->waypoints.count;
	return hash_map_put(&cache->numbers, key, *number);
}

/* Most branches lead to one of two places, and so the hash table is seldom needed. */
static uint32_t predict(const struct waypoint_cache *cache, const struct waypoint *wanted)
{
	if (!cache->latest)
		return 0;

	const uint32_t *successors = cache->waypoints.items[cache->latest - 1].successors;
	if (is_search_for(cache, successors[0], wanted))
		return successors[0];
	return is_search_for(cache, successors[1], wanted) ? successors[1] : 0;
}

static void learn(struct waypoint_cache *cache, uint32_t number)
{
	if (!cache->latest)
		return;

	uint32_t *successors = cache->waypoints.items[cache->latest - 1].successors;
	successors[1] = successors[0];
	successors[0] = number;
}

struct bkt_error *waypoint_find(struct waypoint_cache *cache, struct flow *flow, uint64_t start,
				enum isa isa, const struct waypoint **ret)
{
	TRY(flow_enter(flow));

	struct waypoint wanted = {
		.start = start,
		.code_version = flow->set->code_version,
		.isa = isa,
	};
	uint32_t number = predict(cache, &wanted);
	if (!number) {
		TRY(look_up(cache, flow, wanted, &number));
		learn(cache, number);
	}
	cache->latest = number;
	*ret = &cache->waypoints.items[number - 1];
	return NULL;
}

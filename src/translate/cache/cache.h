/* All translations of one address space. The caller holds the translator's lock. */
#ifndef BACKTRAIL_TRANSLATE_CACHE_CACHE_H
#define BACKTRAIL_TRANSLATE_CACHE_CACHE_H

#include "replay/image/space.h"
#include "replay/values/values.h"
#include "src/process/rseq.h"
#include "src/translate/codegen/block.h"
#include "src/translate/x86/shapes.h"

enum {
	BUCKET_SIZE = 32,
	PAGE_BUCKETS = GUEST_PAGE_SIZE / BUCKET_SIZE,
};

/* See watch.h. All zeros is a page that will be watched as soon as its code is needed. */
struct page_watch {
	enum {
		PAGE_UNWATCHED,
		PAGE_WATCHED,
		PAGE_BUSY, /* It is written too often to be watched. */
	} state;
	unsigned backoffs; /* In a row. Each lasts twice as long as the one before. */
	int64_t until_ns;  /* When its faults will have been forgotten, or it is no longer busy. */
};

/* All zeros watches nothing. */
struct write_watch {
	bool is_on;
	int userfault_fd;
	page_range_vector watchable;
	page_range_vector registered;
	u64_vector busy_pages;
	int64_t until_ns; /* As for a page, but for the faults of all. */
};

/*
 * A page of the program's code. Blocks are found through it, and not by a hash of their address,
 * because those that are needed together lie together.
 */
struct source_page {
	uint64_t number;
	block_vector blocks; /* Made from it. Some may be dead. */
	bool may_have_dormant;
	struct page_watch watch;
	bool is_copied;
	uint8_t *bytes;
	/* Chains, by address: of the blocks that start here, and of exits that wait for one to. */
	struct block *starts[PAGE_BUCKETS];
	exit_id waiting[PAGE_BUCKETS];
};

struct branch_record {
	uint64_t target; /* The leading one, of an indirect branch. */
	int32_t votes;   /* For that target; or how much more often it was taken than not. */
	uint32_t samples;
};

enum {
	MAX_GUESSES = 64
};

/* Code that is likely to run soon. */
struct guess {
	uint64_t address;
	exit_id from; /* 0 if a return leads there. */
	unsigned depth;
};

/* A stack that forgets its oldest. */
struct guesses {
	struct guess list[MAX_GUESSES];
	unsigned top;
	unsigned count;
};

/* All zeros, with the pointers set, is an empty cache. */
struct cache {
	const struct process *process;
	struct rseq_sections *rseq;
	struct shared_section *shared;

	struct space space; /* Our own copy: the trace's belongs to the main thread. */
	struct hash_map breakpoints;
	struct hash_map pages;           /* By page number. */
	struct hash_map ibl_stubs;       /* The first of each chain, by table index. */
	struct pool pool;                /* For blocks and pages. */
	struct source_page *recent_page; /* What cache_page() gave last, or NULL. */
	struct shapes *shapes;           /* NULL until they are needed. */
	struct guesses guesses;
	struct write_watch watch;
	struct hash_map branch_indices; /* From 1, by address. */
	VECTOR(struct branch_record) branches;
	VECTOR(struct arena *) arenas;
	uint32_t exits_per_arena;
	bool has_all_arenas; /* No more can be had, so a distant one will do. */
	bool always_checks;  /* Every block checks the ring. */
	bool makes_real_calls;
	bool records_values;
	struct extent vdso; /* Where values are recorded. */
	enum foreign_checks foreign_checks;
	bool hides_features; /* cpuid and xgetbv are stepped, and their results changed. */
	/* If there is such a function, no block holds an instruction for which it is true. */
	bool (*stops_before)(void *argument, const struct guest_insn *insn);
	void *stops_before_argument;
};

/* All that decides how code is translated, beside the code itself and the profile. */
static inline unsigned cache_variant(const struct cache *cache)
{
	return cache->always_checks | cache->records_values << 1 | cache->hides_features << 2 |
	       cache->makes_real_calls << 3 | cache->foreign_checks << 4;
}

/* The answer to where an address leads. With no block, one of the rest says why. */
struct resolution {
	struct block *block;
	bool is_new;
	enum step_reason step_reason;
	bool is_unmapped;
	bool needs_arena;
};

/* An empty cache that translates the code of MODEL's process as MODEL does. */
MUST_CHECK struct bkt_error *cache_init_like(struct cache *cache, const struct cache *model);

/* Forgets all that belongs to the address space. Breakpoints stay. */
void cache_release(struct cache *cache);

/* Every arena has the same SIZE. */
MUST_CHECK struct bkt_error *cache_add_arena(struct cache *cache, uint64_t address, void *bytes,
					     uint32_t size, uint64_t serves);

/* Empties the arenas. No thread is in them, and no ring names an exit. */
void cache_flush(struct cache *cache);

/* Finds or translates the block at ADDRESS, WITH_IBL_STUB if an indirect branch leads there. */
MUST_CHECK struct bkt_error *cache_resolve(struct cache *cache, uint64_t address,
					   bool with_ibl_stub, struct resolution *ret);

/* Replaces BLOCK with one that follows the profile. */
MUST_CHECK struct bkt_error *cache_build_superblock(struct cache *cache, struct block *block);

void cache_drop_superblocks(struct cache *cache);

/* An arena for the code at ADDRESS that has room for EXTRA, or NULL. */
struct arena *cache_choose_arena(const struct cache *cache, uint64_t address,
				 struct arena_usage extra);

/* Lets threads come to BLOCK, which is in an arena. Its own exits stay as they are. */
MUST_CHECK struct bkt_error *cache_add_block(struct cache *cache, struct block *block);

void cache_link(struct cache *cache, exit_id id, struct block *target);

/* The same, for an exit that is known to be in ARENA. */
void cache_link_in(struct arena *arena, exit_id id, struct block *target);

/* Links the exit now if its target has a block, and otherwise once that has one. */
MUST_CHECK struct bkt_error *cache_link_when_possible(struct cache *cache, exit_id id);

/* No thread enters a block made from these bytes again. */
void cache_invalidate(struct cache *cache, uint64_t start, uint64_t end);

/* Likewise, unless it is found that they have not changed after all. Their pages are unwatched. */
void cache_suspend(struct cache *cache, uint64_t start, uint64_t end);

/* Undoes that for BLOCK, unless another has taken its place. */
MUST_CHECK struct bkt_error *cache_restore_block(struct cache *cache, struct block *block);

bool block_overlaps(const struct block *block, uint64_t start, uint64_t end);

/* Both give NULL for what is not ours. */
struct exit *cache_exit(const struct cache *cache, exit_id id);
const struct arena *cache_arena_at(const struct cache *cache, uint64_t address);

/* ahead.c */

/* BLOCK has just been translated for a thread that needs it. */
void cache_guess_after(struct cache *cache, const struct block *block);

/* Does one small piece of work. False if there was none. */
bool cache_translate_ahead(struct cache *cache);

/* revive.c. For a miss at ADDRESS. */
MUST_CHECK struct bkt_error *cache_revive(struct cache *cache, uint64_t address);

/* scan.c */
MUST_CHECK struct bkt_error *cache_page(struct cache *cache, uint64_t address,
					struct source_page **ret);

/* Sets *RET to NULL if the page cannot be read. */
MUST_CHECK struct bkt_error *cache_copy_page(struct cache *cache, uint64_t address,
					     const uint8_t **ret);

/* Chooses the instructions from ADDRESS in RANGE on. If there are none, *STEP_REASON says why. */
MUST_CHECK struct bkt_error *cache_scan(struct cache *cache, const struct space_range *range,
					uint64_t address, struct block_plan *plan,
					enum step_reason *step_reason);

static inline struct source_page *cache_find_page(const struct cache *cache, uint64_t address)
{
	uint64_t number = address / GUEST_PAGE_SIZE;

	if (cache->recent_page && cache->recent_page->number == number)
		return cache->recent_page;
	return (void *)(uintptr_t)hash_map_get(&cache->pages, number);
}

static inline size_t bucket_of(uint64_t address)
{
	return address % GUEST_PAGE_SIZE / BUCKET_SIZE;
}

/* What points to the block at ADDRESS in PAGE, or else the end of its chain. */
static inline struct block **page_find_start(struct source_page *page, uint64_t address)
{
	struct block **link = &page->starts[bucket_of(address)];

	while (*link && (*link)->address != address)
		link = &(*link)->next_in_bucket;
	return link;
}

static inline struct block *cache_block(const struct cache *cache, uint64_t address)
{
	struct source_page *page = cache_find_page(cache, address);

	return page ? *page_find_start(page, address) : NULL;
}

#endif

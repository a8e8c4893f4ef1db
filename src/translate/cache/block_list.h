/*
 * Where processes have needed blocks in one module, in the order in which they first did. They
 * all share the list, and later runs read it from disk. It holds no code, only places to
 * translate from, so a wrong list costs time and nothing else. Any thread may call these.
 */
#ifndef BACKTRAIL_TRANSLATE_CACHE_BLOCK_LIST_H
#define BACKTRAIL_TRANSLATE_CACHE_BLOCK_LIST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct block_list;

struct listed_block {
	uint64_t offset; /* In the module's own addresses. */
	bool with_ibl_stub;
	uint8_t insn_count; /* How many are worth translating. It may be 0. */
};

/* KEY is made from build IDs. NULL if lists are turned off, or memory is short. */
struct block_list *block_list_open(uint64_t key);

/* Saves what is new. LIST may be NULL. */
void block_list_close(struct block_list *list);

/* The whole block counts as needed, until it is trimmed to the most that any process has run. */
void block_list_add(struct block_list *list, uint64_t offset, bool with_ibl_stub);
void block_list_trim(struct block_list *list, uint64_t offset, uint8_t insn_count);

bool block_list_find(struct block_list *list, uint64_t offset, size_t *index);

/* Copies up to COUNT entries from FIRST on, and returns how many. */
size_t block_list_read(struct block_list *list, size_t first, size_t count,
		       struct listed_block *ret);

#endif

/*
 * Foreign memory is that which others write: another process, or the kernel outside any call. What
 * an instruction reads there is logged. A recorder and a replay find such accesses by the same
 * table, and so agree on which have results.
 */
#ifndef BACKTRAIL_TRANSLATE_X86_FOREIGN_H
#define BACKTRAIL_TRANSLATE_X86_FOREIGN_H

#include "src/translate/x86/range_table.h"

/* Offsets in struct foreign_table. */
#define FOREIGN_FILTER 0
#define FOREIGN_LAST 0x10000
#define FOREIGN_RANGES 0x10010
#define FOREIGN_TABLE_SIZE 0x20000

#define FOREIGN_RANGE_SIZE RANGE_SIZE
#define LARGEST_ACCESS 64

/* No mapping has this many elements, so a rep instruction that asks for more will fault. */
#define LONGEST_REPEAT_BITS 48

#ifdef __ASSEMBLER__
/* clang-format off */

/* As find_range, in the table at TABLE from the GS base. */
.macro	find_foreign_range table, spare
	find_range (\table + FOREIGN_LAST), (\table + FOREIGN_RANGES), \spare
.endm

/* clang-format on */
#else

#include "replay/values/values.h"

enum {
	MAX_FOREIGN_RANGES = (FOREIGN_TABLE_SIZE - FOREIGN_RANGES) / FOREIGN_RANGE_SIZE - 1,
};

struct foreign_table {
	/* By bits 16 to 31 of an address, in swapped bytes: 0 if an access there may be foreign. */
	uint8_t filter[FOREIGN_LAST];
	uint64_t last; /* The offset among RANGES of the one that marks their end. */
	_Alignas(FOREIGN_RANGE_SIZE) struct page_range ranges[MAX_FOREIGN_RANGES + 1];
};

_Static_assert(sizeof(struct foreign_table) == FOREIGN_TABLE_SIZE, "the runtimes read it");

/* Which operands a recorder checks. A replay checks all, and strays at one that was left out. */
enum foreign_checks {
	CHECKS_NONE,
	CHECKS_POINTERS, /* Not those relative to the stack pointer or the PC. */
	CHECKS_ALL,
};

/* RANGES are sorted, and neither overlap nor touch. Any beyond MAX_FOREIGN_RANGES are left out. */
void foreign_table_fill(struct foreign_table *table, const struct page_range *ranges, size_t count);

#endif
#endif

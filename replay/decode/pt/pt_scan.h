/* Follows Intel PT by its packets alone, where there is no code to follow it through. */
#ifndef BACKTRAIL_DECODE_PT_PT_SCAN_H
#define BACKTRAIL_DECODE_PT_PT_SCAN_H

#include <intel-pt.h>
#include <stdbool.h>

enum {
	PT_MAX_PROLOGUE_SIZE = 48,
	PT_EPILOGUE_SIZE = 10,
	PT_SLACK = 16, /* libipt may read a little past the end of a buffer. */
};

/* All zeros is a scanner that is not running. */
struct pt_scanner {
	struct pt_packet_decoder *decoder;
	const struct pt_config *config;
	uint64_t offset; /* Of the next packet. */
	uint64_t ip;
	struct pt_packet_mode_exec mode;
	bool in_transaction;
	bool skips_guests; /* The caller may set it. */
	bool is_in_guest;  /* Only if so. */

	uint64_t tsc;      /* Or 0. */
	uint64_t tsc_base; /* When the crystal clock last showed CRYSTAL. */
	uint32_t crystal;
	bool has_crystal;

	/* Since the last packet that flushes deferred ones. */
	bool saw_tnt;
	bool saw_short_tnt;
	bool saw_tip_after_short_tnt;
	bool keeps_order; /* The processor is known not to defer TIPs. */
};

/* Where a TIP or TIP.PGE says that the thread went. */
struct pt_tip {
	bool enables;
	bool can_restart; /* All branches that follow are in the packets that follow. */
};

/* What the PSB+ at the start of a PSB segment says. All are 0 where it does not. */
struct pt_header {
	uint64_t ip;
	uint64_t tsc;
	bool is_in_guest;
	bool is_damaged;
};

/* CONFIG must outlast the scanner, and its buffer begin with a PSB. Results are libipt's. */
int pt_scanner_init(struct pt_scanner *scanner, const struct pt_config *config);
void pt_scanner_deinit(struct pt_scanner *scanner);

/* Goes to the packet at OFFSET, and moves past it. */
int pt_scanner_read_at(struct pt_scanner *scanner, uint64_t offset, struct pt_packet *ret);

/* Moves past the next TIP or TIP.PGE with an address that begins at or after FROM. */
int pt_scanner_next_tip(struct pt_scanner *scanner, uint64_t from, struct pt_tip *ret);

/* Writes, up to END, a PSB+ from which libipt can go on where the scanner is. Returns its start. */
uint8_t *pt_scanner_write_prologue(const struct pt_scanner *scanner, uint8_t *end);

/* Writes packets that stop tracing before the instruction at IP. */
void pt_write_epilogue(uint8_t *begin, uint64_t ip);

/* -pte_eos if SIZE bytes do not hold all of it. */
int pt_read_header(const struct pt_errata *errata, uint8_t *bytes, size_t size,
		   struct pt_header *ret);

#endif

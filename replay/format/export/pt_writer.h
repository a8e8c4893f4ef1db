/*
 * Encodes a stream of instructions as Intel PT, the way a processor that traces user space would.
 * Say where control arrives, then which instruction ends the straight line from there, and so on.
 */
#ifndef BACKTRAIL_FORMAT_EXPORT_PT_WRITER_H
#define BACKTRAIL_FORMAT_EXPORT_PT_WRITER_H

#include "replay/base/vector.h"
#include "replay/image/isa/insn.h"

enum {
	PT_RETURN_STACK_SIZE = 64,
	PT_LARGEST_PACKET_SIZE = 16,
	PT_MAX_SILENT_LINES = 16,
};

struct pt_line {
	uint64_t start;
	uint64_t end;
};

/* It must not be moved. */
struct pt_writer {
	byte_vector bytes; /* Whole packets. The caller may take them, and empty it, at any time. */
	size_t sync_period;  /* About how many bytes lie between PSBs. */
	uint64_t tsc;        /* Written at each PSB and when it has changed, unless it is 0. */
	bool in_transaction; /* Change it only while stopped. */

	struct pt_encoder *encoder;
	uint8_t packet[PT_LARGEST_PACKET_SIZE];
	bool has_failed;
	size_t since_sync;
	uint64_t written_tsc;
	bool written_transaction;
	uint64_t last_ip;
	uint8_t branch_bits;
	uint8_t branch_count;
	uint64_t returns[PT_RETURN_STACK_SIZE];
	size_t return_top;
	size_t return_count;

	bool is_enabled;
	enum isa isa;
	struct insn last; /* It has run, and where it went is not yet known. */
	uint64_t last_address;
	uint64_t last_end;
	struct pt_line lines[PT_MAX_SILENT_LINES]; /* What has run since the last packet. */
	size_t line_count;
};

MUST_CHECK struct bkt_error *pt_writer_init(struct pt_writer *writer, size_t sync_period);
void pt_writer_deinit(struct pt_writer *writer);

/* If the last instruction cannot have led to ADDRESS, that shows as a visit to the kernel. */
void pt_writer_arrive(struct pt_writer *writer, uint64_t address, enum isa isa);

/* All up to INSN has run, and INSN too. Nothing before it is a branch. */
void pt_writer_execute(struct pt_writer *writer, uint64_t address, const struct insn *insn);

/* The kernel takes over, with NEXT to run or 0 if that is not known. All packets are written. */
void pt_writer_stop(struct pt_writer *writer, uint64_t next);

/* Stops, and says that trace was lost. */
void pt_writer_overflow(struct pt_writer *writer);

/* Stops. What is written next begins with a PSB, as at the start. */
void pt_writer_restart(struct pt_writer *writer);

/* An error if memory has run out on the way. */
MUST_CHECK struct bkt_error *pt_writer_check(const struct pt_writer *writer);

#endif

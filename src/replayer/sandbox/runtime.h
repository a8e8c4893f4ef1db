/*
 * The memory that we share with the replay process, and the runtime in it. GS points at its start.
 * Recorded code can overwrite all of it, so what we read back is checked before it is used.
 */
#ifndef BACKTRAIL_REPLAYER_SANDBOX_RUNTIME_H
#define BACKTRAIL_REPLAYER_SANDBOX_RUNTIME_H

#include "src/translate/x86/foreign.h"

/* Translated code keeps the hash in r10 and the countdown in r11. The program's own wait here. */
#define SLOT_R10 0x00
#define SLOT_R11 0x08
/* And ours wait here, around an instruction that uses those registers. */
#define SLOT_HASH 0x10
#define SLOT_COUNTDOWN 0x18
#define SLOT_SPILL 0x20
#define SLOT_SECOND_SPILL 0x28
#define SLOT_TARGET 0x30
#define SLOT_RESUME 0x38
#define SLOT_SELF 0x40
#define SLOT_OPERATION 0x48    /* An offset, as are all places in this memory. */
#define SLOT_CONTEXT 0x50      /* Whose vector registers the processor holds, or 0. */
#define SLOT_RESULT_INDEX 0x58 /* Negative, from AREA_RESULTS_END. */
#define SLOT_FS_BASE 0x60
#define SLOT_FEATURES 0x68 /* For xsave. */
#define SLOT_ACCESS 0x70
#define SLOT_ACCESS_SIZE 0x78
#define SLOT_WATCHES_END 0x80
#define SLOT_OLD_RSI 0x88 /* Before a rep instruction that is watched. */
#define SLOT_OLD_RDI 0x90
#define SLOT_PROBE_OFFSET 0x98 /* Negative, from AREA_PROBES_END. */
#define SLOT_FOREIGN_START 0x200
#define SLOT_FOREIGN_END 0x208
#define SLOT_FOREIGN_REQUEST 0x210
#define SLOT_JOURNAL_SIZE 0x218
#define SLOT_SAVED_REGISTERS 0x220 /* Five of them. */

/* What is to be done if an access is foreign. The low byte is the size of its operand. */
#define REQUEST_RESULTS 0x100 /* Its bytes are taken from the logged results. */
#define REQUEST_JOURNAL 0x200 /* They are known from here on. */
#define REQUEST_REPEATS 0x400 /* There are as many operands as the spilled rcx says. */
#define REQUEST_HAS_FS 0x800

#define AREA_STACK_TOP 0x1000
#define AREA_WATCHES 0x1000 /* Pairs of a start and an end. */
#define AREA_WATCHES_END 0x2000
#define AREA_RESULTS 0x10000
#define AREA_RESULTS_END 0x90000
#define AREA_TABLE 0x90000 /* Where indirect branches go, by the low 16 bits of their target. */
#define AREA_OPERATIONS 0x110000
#define AREA_OPERATIONS_END 0x180000
#define AREA_CONTEXTS 0x180000
#define AREA_CONTEXTS_END 0x280000
#define AREA_FOREIGN 0x280000
#define AREA_JOURNAL (AREA_FOREIGN + FOREIGN_TABLE_SIZE) /* Pairs of a start and an end. */
#define JOURNAL_CAPACITY 0x60000
#define AREA_PROBES (AREA_JOURNAL + JOURNAL_CAPACITY) /* Each is a struct probe_record. */
#define AREA_PROBES_END (AREA_PROBES + 0x80000)
#define AREA_CODE AREA_PROBES_END
#define AREA_SIZE 0x10000000

/* A thread's context begins with its general registers, in the order of their encoding. */
#define CONTEXT_PC 0x80
#define CONTEXT_FLAGS 0x88
#define CONTEXT_FS_BASE 0x90
#define CONTEXT_XSAVE 0x100
#define CONTEXT_SIZE 0x1000

#define OPERATION_END 0
#define OPERATION_RUN 1
#define OPERATION_SYSCALL 2
#define OPERATION_WRITE 3
#define OPERATION_MAP 4
#define OPERATION_UNMAP 5

#define OPERATION_KIND 0x00
#define OPERATION_SIZE 0x04
#define OPERATION_CONTEXT 0x08
#define OPERATION_CHECKS 0x0c
#define OPERATION_HASH 0x10
#define OPERATION_SENT_HASH 0x14
#define OPERATION_VALUE 0x18
#define OPERATION_ADDRESS 0x20
#define OPERATION_LENGTH 0x28
#define OPERATION_DATA 0x30

/* For mmap: readable and writable; private, anonymous, fixed and not reserved. */
#define MAPPING_RIGHTS 0x3
#define MAPPING_FLAGS 0x4032

#define CHECK_COUNTDOWN 1
#define CHECK_HASH 2

/* A fast block is entered only with this many instructions to go. It checks within as many. */
#define BLOCK_LEAD 12

/* Added to al after `seto al`, it brings the overflow flag back. */
#define RESTORES_OVERFLOW 0x7f

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

/*
 * RUN: VALUE is the countdown, LENGTH what must be left of it, and HASH that of the history.
 * SYSCALL: VALUE is the result, HASH that of the registers; ADDRESS and LENGTH are what it sent.
 * WRITE: LENGTH bytes follow, for ADDRESS.
 * MAP and UNMAP: of LENGTH bytes at ADDRESS.
 */
struct operation {
	uint32_t kind;
	uint32_t size;
	uint32_t context;
	uint32_t checks;
	uint32_t hash;
	uint32_t sent_hash;
	uint64_t value;
	uint64_t address;
	uint64_t length;
};

_Static_assert(offsetof(struct operation, value) == OPERATION_VALUE &&
		       sizeof(struct operation) == OPERATION_DATA,
	       "the runtime reads operations");

/* Offsets in the shared memory. */
struct replay_runtime_layout {
	uint32_t syscall; /* A system-call instruction, for us to borrow. */
	uint32_t start;
	uint32_t next;          /* Where to go on after wrong_path, if it was right after all. */
	uint32_t run_ended;     /* The PC is in SLOT_TARGET. */
	uint32_t after_syscall; /* Likewise. */
	uint32_t check_access;
	uint32_t check_fs_access;
	uint32_t check_repeat;
	uint32_t foreign_access;
	/* Traps. */
	uint32_t done;
	uint32_t indirect_miss; /* The target is in its slot, and rcx is spilled. */
	uint32_t wrong_count;
	uint32_t wrong_path;
	uint32_t wrong_registers;
	uint32_t wrong_sent_bytes;
	uint32_t cannot_map;
	uint32_t no_results; /* These two go on afterwards. */
	uint32_t full_journal;
	uint32_t end;
};

extern const uint8_t replay_runtime_code[];
extern const struct replay_runtime_layout replay_runtime_layout;

#endif
#endif

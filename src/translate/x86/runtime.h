/*
 * What translated code shares with us. While a thread runs in the cache, its GS base is its local
 * state, and r11 points to the newest word of its ring. The program's r11 waits in the local state.
 *
 * A thread's context holds, in this order: the shared section, which is the same in each thread;
 * an unused page; the local state, which ends with the return cache; the timestamps; the copy of a
 * signal frame; the ring; and its slack.
 */
#ifndef BACKTRAIL_TRANSLATE_X86_RUNTIME_H
#define BACKTRAIL_TRANSLATE_X86_RUNTIME_H

#include "src/translate/x86/foreign.h"

#define GUEST_PAGE_SIZE 4096

/* Both tables are indexed by 16 bits, which movzx extracts without touching the flags. */
#define TABLE_ENTRIES 65536

/* A thread's return cache is indexed by the low byte of the return address. */
#define RETURN_CACHE_ENTRIES 256

/* Offsets from the GS base. */
#define SHARED_SIZE (TABLE_ENTRIES * 9 + 2 * GUEST_PAGE_SIZE + FOREIGN_TABLE_SIZE)
#define SHARED_IBL_TABLE (-GUEST_PAGE_SIZE - SHARED_SIZE)
#define SHARED_FILTER (SHARED_IBL_TABLE + TABLE_ENTRIES * 8)
#define SHARED_DOORBELL (SHARED_FILTER + TABLE_ENTRIES)
#define SHARED_SLEEPING (SHARED_DOORBELL + 4)
#define SHARED_SPINS (SHARED_DOORBELL + 8)
#define SHARED_MAY_SLEEP (SHARED_DOORBELL + 12)
#define SHARED_ASKING (SHARED_DOORBELL + 16)
#define SHARED_TIMEOUT (SHARED_DOORBELL + 24)
#define SHARED_ASKING_CPU (SHARED_DOORBELL + 40)
#define SHARED_DISPATCHER_CPU (SHARED_DOORBELL + 44)
#define SHARED_OWNER (SHARED_DOORBELL + 64)
#define SHARED_OWNER_DIED (SHARED_OWNER + 3) /* A byte that is 0 while we live. */
#define SHARED_GUARDED_VERSION (SHARED_DOORBELL + GUEST_PAGE_SIZE)
#define SHARED_GUARDED_LAST (SHARED_GUARDED_VERSION + 8)
#define SHARED_GUARDED_RANGES (SHARED_GUARDED_VERSION + 16)
#define SHARED_FOREIGN (SHARED_GUARDED_VERSION + GUEST_PAGE_SIZE)

/* The tests that the filter gives for a system call. If any holds, we must see the call first. */
#define FILTER_ALWAYS 0x01
#define FILTER_RANGE 0x02            /* Its first two arguments give a range that is guarded, */
#define FILTER_ONLY_IF_FIXED 0x04    /* unless the flags of mmap make that a hint. */
#define FILTER_EXECUTABLE 0x08       /* Its third has PROT_EXEC. */
#define FILTER_FIXED_MOVE 0x10       /* Its fourth has MREMAP_FIXED. */
#define FILTER_SECOND_IS_OFFSET 0x20 /* As an address, that offset in a file could be watched. */
#define FILTER_FOURTH_IS_OFFSET 0x40
#define FILTER_REGISTERS_PAGES 0x80 /* Its second is REGISTER_PAGES_REQUEST. */

#define REGISTER_PAGES_REQUEST 0xc020aa00 /* UFFDIO_REGISTER */

/* Writes through /proc/PID/mem cannot wait for us. No other file has such offsets in use. */
#define LOWEST_WATCHED_ADDRESS 0x10000000000

#define LOCAL_R11 0
#define LOCAL_SPILL 8
#define LOCAL_LIMIT 16
#define LOCAL_NEGATED_LIMIT 24
#define LOCAL_SELF 32
#define LOCAL_RING_END 40
#define LOCAL_LAPS 48
#define LOCAL_FLAGS 56
#define LOCAL_DRAINING 60
#define LOCAL_POINTER 64
#define LOCAL_RESUME 72
#define LOCAL_TARGET 80
#define LOCAL_REASON 88
#define LOCAL_REQUEST 92
#define LOCAL_WAITING 96
#define LOCAL_RETURN_MARK 100
#define LOCAL_GROUP_BIT 104
#define LOCAL_SIGNAL_FRAME 112
#define LOCAL_THREAD_START 120
#define LOCAL_RAX 128
#define LOCAL_RCX 136
#define LOCAL_RDX 144
#define LOCAL_RSI 152
#define LOCAL_RDI 160
#define LOCAL_R10 168
#define LOCAL_R8 176
#define LOCAL_RECORDER 184
#define LOCAL_FOREIGN 192
#define LOCAL_RING_ENTRY 200
#define LOCAL_ACCESS 208
#define LOCAL_WANTS_STEP 216
#define LOCAL_MAY_START_THREADS 220
#define LOCAL_NEXT_TIMESTAMP 224
#define LOCAL_RETURN_CACHE (GUEST_PAGE_SIZE - RETURN_CACHE_ENTRIES * 8)
#define LOCAL_TIMESTAMPS GUEST_PAGE_SIZE
#define LOCAL_FRAME_COPY (LOCAL_TIMESTAMPS + TABLE_ENTRIES * TIMESTAMP_SCALE)
#define LOCAL_RING (LOCAL_FRAME_COPY + GUEST_PAGE_SIZE)

/* Offsets in the part of a signal frame that rt_sigreturn reads: the kernel's struct ucontext. */
#define FRAME_REGISTERS 40
#define FRAME_PC 168
#define FRAME_FLAGS 176
#define FRAME_CODE_SEGMENT 184
#define FRAME_SIZE 304

/* The low 16 bits of NEXT_TIMESTAMP, scaled, are where the next one goes. See struct tsc_entry. */
#define TIMESTAMP_SCALE 4
#define TIMESTAMP_STEP 4
#define TIMESTAMP_BEFORE_CALL 1

/* Why a thread has entered the runtime. */
#define REASON_DIRECT 1   /* The exit in the newest word is not linked. */
#define REASON_INDIRECT 2 /* TARGET has no stub, or its code has changed. */
#define REASON_SYSCALL 3  /* The exit in the newest word is about to make a filtered call. */
#define REASON_RING 4     /* The pointer has reached the limit; RESUME is where to go on. */
#define REASON_STOP 5     /* The recorder's runtime needs the main thread. */

/* In a ring, this word and the next two are a logged result. */
#define RESULT_TAG 0x80000000
#define RESULT_WORDS 3

/* Where values are recorded, this much code stands for a system call, and jumps to the recorder. */
#define RECORDED_SYSCALL_SIZE 15

/* What a block asks of the recorder before it reads foreign memory. The low byte is a size. */
#define FOREIGN_LOAD 0x100   /* To log the bytes at ACCESS, and point that at a copy of them. */
#define FOREIGN_UPDATE 0x200 /* Only to make sure that the ring has room. */
#define FOREIGN_COPY 0x400   /* To do a rep movs. */
#define FOREIGN_STEP 0x800

/* Of the code that asks, and of that after it, which goes on with an access that is private. */
#define FOREIGN_CALL_SIZE 20
#define FOREIGN_REJOIN_SIZE 14

/* Translated code cannot run under these flags. */
#define TRAP_FLAG_BIT 8
#define ALIGNMENT_CHECK_FLAG_BIT 18

#define SYSCALL_INSN_SIZE 2
#define RING_WORD_SIZE 4

/* Added to the result of seto, it sets the overflow flag to what it was. */
#define OVERFLOW_IF_ONE 0x7f

#ifndef __ASSEMBLER__

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "src/syscall/syscall.h"

enum {
	CACHE_LINE_SIZE = 64,
	MAX_GUARDED_RANGES = GUEST_PAGE_SIZE / RANGE_SIZE - 1, /* With the mark at their end. */
};

struct guarded_ranges {
	_Atomic uint64_t version; /* Odd while they change. */
	uint64_t last;            /* The offset of the one that marks their end. */
	struct extent ranges[MAX_GUARDED_RANGES];
};

struct shared_section {
	_Atomic uint64_t ibl_table[TABLE_ENTRIES];
	uint8_t filter[TABLE_ENTRIES]; /* By the number of a system call. */
	_Atomic uint32_t doorbell;     /* Counts requests. */
	_Atomic uint32_t sleeping;     /* The dispatcher waits on the doorbell. */
	_Atomic uint32_t spins;        /* How long a thread polls for its answer. */
	_Atomic uint32_t may_sleep;  /* 0 if seccomp forbids futex calls: threads then only poll. */
	_Atomic uint64_t asking;     /* The group bits of the threads that have made a request. */
	struct timespec timeout;     /* How often a waiting thread looks at OWNER. */
	_Atomic uint32_t asking_cpu; /* Where each side last ran. Nobody polls on the other's. */
	_Atomic uint32_t dispatcher_cpu;
	/* Robust, and held by the dispatcher: shows if we have died. */
	_Alignas(CACHE_LINE_SIZE) pthread_mutex_t owner;
	_Atomic uint32_t wakes_tracer; /* The dispatcher is to wake the main thread. */
	_Alignas(GUEST_PAGE_SIZE) struct guarded_ranges guarded;
	_Alignas(GUEST_PAGE_SIZE) struct foreign_table foreign;
};

/* The program can write to this, so nothing read from it is trusted. */
struct local_state {
	uint64_t r11;
	uint64_t spill;
	uint64_t limit;
	uint64_t negated_limit;
	uint64_t self;
	uint64_t ring_end;
	uint64_t laps;
	uint32_t flags;    /* As from lahf and seto. */
	uint32_t draining; /* If 0, the thread wraps its ring without asking. */

	uint64_t pointer;
	uint64_t resume;
	uint64_t target;
	uint32_t reason;
	_Atomic uint32_t request; /* The reason, until it is answered. */
	_Atomic uint32_t waiting;
	uint32_t return_mark; /* The word that the runtime logs after rt_sigreturn. */
	uint64_t group_bit; /* Threads are in 64 groups, so that few are searched for a request. */
	uint64_t signal_frame; /* From which the runtime may return, or 0. */
	uint64_t thread_start; /* Follows the one call at which the runtime may start threads. */

	_Alignas(CACHE_LINE_SIZE) uint64_t rax;
	uint64_t rcx;
	uint64_t rdx;
	uint64_t rsi;
	uint64_t rdi;
	uint64_t r10;
	uint64_t r8;       /* Only for us to read. */
	uint64_t recorder; /* Where values are recorded: makes a system call, and goes on at r11. */

	/* For foreign memory. */
	uint64_t foreign;    /* Where the recorder takes requests. */
	uint64_t ring_entry; /* Where it has an arena's runtime ask for room, */
	uint64_t access;
	uint32_t wants_step; /* or with this for a stop. */
	uint32_t may_start_threads;
	_Atomic uint64_t next_timestamp; /* 0 if the thread may not read the time. */
};

/* At TICKS, the thread had run the words up to POINTER, but for any TIMESTAMP_BEFORE_CALL. */
struct tsc_entry {
	uint64_t ticks;
	uint32_t pointer; /* Its low half. */
	uint32_t laps;
};

#define CHECK_SHARED(member, offset)                                                               \
	_Static_assert(offsetof(struct shared_section, member) == (offset) - (SHARED_IBL_TABLE),   \
		       #member)
#define CHECK_LOCAL(member, offset)                                                                \
	_Static_assert(offsetof(struct local_state, member) == (offset), #member)

CHECK_SHARED(doorbell, SHARED_DOORBELL);
CHECK_SHARED(asking, SHARED_ASKING);
CHECK_SHARED(timeout, SHARED_TIMEOUT);
CHECK_SHARED(dispatcher_cpu, SHARED_DISPATCHER_CPU);
CHECK_SHARED(guarded.ranges, SHARED_GUARDED_RANGES);
CHECK_SHARED(owner, SHARED_OWNER);
CHECK_SHARED(foreign, SHARED_FOREIGN);
CHECK_LOCAL(flags, LOCAL_FLAGS);
CHECK_LOCAL(pointer, LOCAL_POINTER);
CHECK_LOCAL(waiting, LOCAL_WAITING);
CHECK_LOCAL(group_bit, LOCAL_GROUP_BIT);
CHECK_LOCAL(return_mark, LOCAL_RETURN_MARK);
CHECK_LOCAL(signal_frame, LOCAL_SIGNAL_FRAME);
CHECK_LOCAL(thread_start, LOCAL_THREAD_START);
CHECK_LOCAL(may_start_threads, LOCAL_MAY_START_THREADS);
CHECK_LOCAL(rax, LOCAL_RAX);
CHECK_LOCAL(r10, LOCAL_R10);
CHECK_LOCAL(next_timestamp, LOCAL_NEXT_TIMESTAMP);
CHECK_LOCAL(recorder, LOCAL_RECORDER);
CHECK_LOCAL(wants_step, LOCAL_WANTS_STEP);

/* Offsets into the runtime's code, of which each arena begins with a copy. */
struct runtime_layout {
	uint32_t direct;
	uint32_t indirect;
	uint32_t no_landing;
	uint32_t lookup;
	uint32_t stale;
	uint32_t syscall;
	uint32_t ring;
	uint32_t saved;     /* From here on, the local state holds all that the runtime changes. */
	uint32_t count_lap; /* The pointer has been wrapped, and the lap is yet to be counted. */
	uint32_t calls;     /* These five are in runtime_calls.inc. */
	uint32_t switch_stack;
	uint32_t returned;
	uint32_t clone;
	uint32_t calls_end;
	uint32_t targets; /* Holds the address at which the target of exit 0 would lie. */
	uint32_t size;
};

extern const struct runtime_layout runtime_layout;
extern const uint8_t runtime_code[];

#endif
#endif

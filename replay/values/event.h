/*
 * The event log of a full recording: all that a process's own instructions do not determine. One
 * thread runs at a time, so there is one log, and a replay does what it says from top to bottom.
 */
#ifndef BACKTRAIL_VALUES_EVENT_H
#define BACKTRAIL_VALUES_EVENT_H

#include "replay/image/isa/arch.h"

enum {
	RECORDED_PAGE_SIZE = 4096,
	RECORDED_SYSCALL_ARGUMENTS = 6,
	RECORDED_SIGINFO_SIZE = 128,
};

/* These values are saved in .trail files, as are those of the other enums here. */
enum region_flag {
	REGION_READABLE = 1 << 0,
	REGION_WRITABLE = 1 << 1,
	REGION_EXECUTABLE = 1 << 2,
	REGION_SHARED = 1 << 3,
	REGION_VDSO = 1 << 4,    /* What its instructions load is among the logged results. */
	REGION_UNKNOWN = 1 << 5, /* Its bytes are not recorded, as with the kernel's clock data. */
	REGION_FOREIGN = 1 << 6, /* Others write it, so what is read there is among the results. */
};

/* Whole pages. Until they are written they hold FILE's bytes from OFFSET on, or with 0 zeros. */
struct memory_region {
	uint64_t start;
	uint64_t end;
	uint32_t flags;
	uint32_t file;
	uint64_t offset;
};

struct byte_span {
	const uint8_t *bytes;
	size_t size;
};

/* XSTATE is the kernel's NT_X86_XSTATE set. Where it is empty, that set has not changed. */
struct full_registers {
	struct registers general;
	struct byte_span xstate;
};

enum event_kind {
	/*
	 * THREAD executes COUNT instructions. A system-call instruction only sets rcx and r11, and
	 * rax to -ENOSYS; it is always the last of its run. An instruction such as rdtsc takes its
	 * outputs from the logged results.
	 */
	EVENT_RUN = 1,
	/* THREAD passes one instruction without executing it. The next events say what it did. */
	EVENT_SKIP,
	/* THREAD does part of the rep instruction at its PC, until rcx is down to COUNT. */
	EVENT_REPEAT,
	/*
	 * THREAD's system call returns: rax becomes the result. Events for what it changed follow.
	 * A call that is interrupted and restarted returns more than once.
	 */
	EVENT_SYSCALL,
	EVENT_WRITE,
	EVENT_REGISTERS,
	/* THREAD gets a signal. If a handler is entered, its frame and registers follow. */
	EVENT_SIGNAL,
	/* Its registers follow. */
	EVENT_THREAD_START,
	EVENT_THREAD_EXIT,
	/* REGION replaces whatever it overlaps. */
	EVENT_MAP,
	/* These three use only the bounds of REGION; the second also its three rights. */
	EVENT_UNMAP,
	EVENT_PROTECT,
	EVENT_DISCARD, /* The pages are again as when they were mapped. */
	/* What lies in the range moves to TO, replacing what is there, and leaves a hole. */
	EVENT_MOVE,
	/* Something happened that could not be logged, so this interval has no values. */
	EVENT_LOSS,
	/* The kernel may write these bytes at any time from now on, or no longer. A checkpoint ends
	 * it. */
	EVENT_FOREIGN,
};

struct syscall_event {
	uint32_t number;
	uint64_t args[RECORDED_SYSCALL_ARGUMENTS];
	int64_t result;
	uint32_t registers_hash; /* From hash_registers(), before rax is set; 0 if not taken. */
	/* The bytes that it sent out, as they are when it returns. The size may be 0. */
	uint64_t sent_address;
	uint64_t sent_size;
	uint32_t sent_hash;
};

struct replay_event {
	enum event_kind kind;
	uint32_t thread; /* Its id in the trace. */
	union {
		uint64_t count;
		struct syscall_event syscall;
		struct {
			uint64_t address;
			struct byte_span data; /* It may include bytes that kept their values. */
		} write;
		struct full_registers registers;
		uint8_t siginfo[RECORDED_SIGINFO_SIZE];
		struct {
			int32_t tid;
			uint64_t number; /* Of the next instruction in its history. */
		} start;
		struct memory_region region;
		struct {
			uint64_t start;
			uint64_t end;
			uint64_t to;
		} move;
		struct {
			uint64_t start;
			uint64_t end;
			bool begins;
		} foreign;
		const char *reason;
	};
};

#endif

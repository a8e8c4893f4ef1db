/*
 * What the recorder shares with its runtime in the program, which makes and logs system calls
 * without a ptrace stop. The program can write to all of it, so nothing read from it is trusted.
 */
#ifndef BACKTRAIL_RECORDER_RUNTIME_SHARED_H
#define BACKTRAIL_RECORDER_RUNTIME_SHARED_H

#include "src/translate/x86/runtime.h"

/* Offsets from the GS base, of struct call_state. */
#define CALL_STATE 256
#define CALL_KEPT CALL_STATE
#define CALL_RSP (CALL_KEPT + 5 * 8)
#define CALL_RAX (CALL_STATE + 104)
#define CALL_FLAGS (CALL_STATE + 112)
#define CALL_RESUME (CALL_STATE + 120)
#define CALL_STACK (CALL_STATE + 128)
#define CALL_RESULT (CALL_STATE + 136)
#define CALL_HAS_RETURNED (CALL_STATE + 144)
#define CALL_RELEASE_END (CALL_STATE + 152)
#define CALL_RETURN_END (CALL_STATE + 160)
#define CALL_KERNEL_ARGS (CALL_STATE + 224)

/* For foreign memory. An operand's copy has room for any alignment. */
#define OPERAND_COPY (LOCAL_RING - 2 * LARGEST_ACCESS)
#define SAVED_VECTOR (OPERAND_COPY - 16)
#define COPY_STATE (SAVED_VECTOR - 32)
#define COPY_SOURCE COPY_STATE
#define COPY_DESTINATION (COPY_STATE + 8)
#define COPY_COUNT (COPY_STATE + 16)
#define COPY_POINTER (COPY_STATE + 24)

/* Where image.lds puts struct foreign_layout. */
#define FOREIGN_LAYOUT 0x400

#ifndef __ASSEMBLER__

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "replay/values/event.h"
#include "replay/values/event_hash.h"
#include "src/syscall/outputs.h"

enum {
	SHARED_LOG_SIZE = 4 << 20,
	/* A record may run past the end of the log, into this much more. */
	MAX_LOG_RECORD_SIZE = 2 << 20,

	/* What follows a thread's ring. */
	XSAVE_AREA_SIZE = 16 << 10,
	RUNTIME_STACK_SIZE = 32 << 10,
	SYSCALL_SCRATCH_SIZE = 1 << 20,
};

/* The turn is a futex word: the id of the one thread that may run, and two flags. */
#define TURN_FREE 0
#define TURN_OWNER_MASK 0x3fffffffU
#define TURN_OF_TRACER TURN_OWNER_MASK /* For it to give to a thread that is stopped. */
#define TURN_TRACER_WAITS 0x40000000U
#define TURN_CONTENDED 0x80000000U /* A thread may be asleep on the word. */

struct shared_turn {
	_Atomic uint32_t word;
	uint32_t is_threaded; /* Until it is, the one thread keeps the turn in any call. */
	uint32_t is_chaotic;  /* Threads stop to give it up, so that the tracer picks the next. */
};

/* Only the thread that has the turn appends to it. Positions count bytes. */
struct shared_log {
	struct shared_turn turn;
	uint8_t needs_stop[SYSCALL_NUMBER_LIMIT];
	bool watches_opens;  /* A call that opens a file to write it needs a stop too. */
	bool watches_writes; /* And with this, one that writes to a descriptor. */
	_Alignas(CACHE_LINE_SIZE) _Atomic uint64_t head;
	_Alignas(CACHE_LINE_SIZE) _Atomic uint64_t tail;
	_Alignas(CACHE_LINE_SIZE) uint8_t bytes[SHARED_LOG_SIZE + MAX_LOG_RECORD_SIZE];
};

/* If that is all of it, the thread has given up the turn in a call. Sizes are multiples of 8. */
struct log_record {
	uint32_t size;
	uint32_t thread;
	uint64_t ring_position; /* After the block that made the call. */
};

/* Logged writes follow, each with its bytes. */
struct return_record {
	struct log_record record;
	struct syscall_event event;
};

struct logged_write {
	uint64_t address;
	uint64_t size;
};

/* Indices of the registers that a call keeps. */
enum kept_register {
	KEPT_RBX,
	KEPT_RDX,
	KEPT_RSI,
	KEPT_RDI,
	KEPT_RBP,
	KEPT_RSP,
	KEPT_R8,
	KEPT_R9,
	KEPT_R10,
	KEPT_R12,
	KEPT_R13,
	KEPT_R14,
	KEPT_R15,
};

/* A thread's present call: enough to make the thread native wherever it stops in the runtime. */
struct call_state {
	uint64_t kept[HASHED_REGISTERS];
	uint64_t rax;
	uint64_t flags;
	uint64_t resume; /* In the block. */
	uint64_t stack;
	int64_t result; /* The kernel's. */
	uint64_t has_returned;
	/* Each record is in the log once its head has come this far. 0 until it is written. */
	uint64_t release_end;
	uint64_t return_end;
	struct syscall_plan plan;
	int64_t final_result; /* The program's. */
	uint32_t is_waiting;  /* For the turn. */
	uint32_t wants_stop;

	/* We set these, and STACK. */
	uint32_t thread;
	uint64_t log;
	uint64_t xsave_area; /* Has the thread's other registers while it lacks the turn. */
	uint64_t scratch;
};

#define CHECK_CALL(member, offset)                                                                 \
	_Static_assert(CALL_STATE + offsetof(struct call_state, member) == (offset), #member)

CHECK_CALL(kept[KEPT_RSP], CALL_RSP);
CHECK_CALL(rax, CALL_RAX);
CHECK_CALL(return_end, CALL_RETURN_END);
CHECK_CALL(plan.kernel_args, CALL_KERNEL_ARGS);
_Static_assert(sizeof(struct local_state) <= CALL_STATE, "they share a page");
_Static_assert(CALL_STATE + sizeof(struct call_state) <= LOCAL_RETURN_CACHE, "they share a page");

/* The image begins with these offsets into itself. */
struct recorder_layout {
	uint32_t entry;
	uint32_t stack_saved;  /* From here on rsp may be ours. */
	uint32_t all_saved;    /* From here on the call state is that of this call. */
	uint32_t returned;     /* The kernel's result is in rax, */
	uint32_t result_saved; /* and from here on in the call state. */
};

/* More of them, for foreign.S. */
struct foreign_layout {
	uint32_t entry;
	uint32_t registers_saved;
	uint32_t flags_saved;
	uint32_t vector_changed; /* Up to the next, xmm0 is ours, and nothing can fault. */
	uint32_t vector_restored;
	uint32_t copying; /* Up to the next, struct copy_state holds, and rcx is an element's size.
			   */
	uint32_t copied;
	uint32_t end;
};

/* A rep movs, as it was when the runtime took it over. */
struct copy_state {
	uint64_t source;
	uint64_t destination;
	uint64_t count;
	uint64_t pointer;
};

extern const uint8_t recorder_image[];
extern const uint8_t recorder_image_end[];

/* Pages that are freed lazily turn to zeros at a time that nobody could log. */
static inline void free_pages_at_once(long number, uint64_t args[SYSCALL_ARGUMENTS])
{
	if (number == SYS_madvise && (int)args[2] == MADV_FREE)
		args[2] = MADV_DONTNEED;
}

/* Or may: the flags of openat2 are not among its arguments. */
static inline bool opens_to_write(const struct syscall *call)
{
	if (call->number == SYS_open || call->number == SYS_openat)
		return call->args[call->number == SYS_open ? 1 : 2] & (O_ACCMODE | O_TRUNC);
	return call->number == SYS_creat || call->number == SYS_openat2 ||
	       call->number == SYS_truncate;
}

static inline bool opens_from_directory(const struct syscall *call)
{
	return call->number == SYS_openat || call->number == SYS_openat2;
}

static inline uint64_t name_to_open(const struct syscall *call)
{
	return call->args[opens_from_directory(call)];
}

/* Whether NAME may be that of /proc/PID/mem. */
static inline bool is_memory_file(const char *name)
{
	const char *last = name;

	for (; *name; name++)
		last = *name == '/' ? name + 1 : last;
	return last[0] == 'm' && last[1] == 'e' && last[2] == 'm' && !last[3];
}

static inline bool writes_to_descriptor(const struct syscall *call)
{
	return call->number == SYS_write || call->number == SYS_pwrite64 ||
	       call->number == SYS_writev || call->number == SYS_pwritev ||
	       call->number == SYS_pwritev2;
}

/* runtime.c, for entry.S. */
void runtime_before_call(struct local_state *local);
long runtime_after_call(struct local_state *local);

#endif
#endif

/*
 * libbacktrail: read the history of what a program executed, or build one from a trace buffer.
 *
 * Errors.  A function that can fail returns NULL, or an error that the caller must free.
 * Threads. A trace, with its rings and cursors, may be used by one thread at a time, even for
 *          reading. Different traces are independent. Worker threads may run until it is closed.
 * Results. The library owns every struct and string that it gives out, and later releases may add
 *          members at the end of a struct. Strings come from the trace, and may hold any bytes.
 * Values.  The first request for a value starts the program `backtrail`, which replays the
 *          recording in a confined process until the trace is closed. Neither is a child of the
 *          caller, whose signals and waits are left alone.
 */
#ifndef BACKTRAIL_H
#define BACKTRAIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct bkt_error;
struct bkt_trace;
struct bkt_ring;
struct bkt_cursor;

/* One line, which names the file and offset where there is one. */
const char *bkt_error_message(const struct bkt_error *error);

/*
 * EBADMSG for damaged input, EINVAL for a caller's mistake, ENOTSUP for what this build cannot
 * read, ESTALE for a cursor whose history was renumbered, or what a system call failed with.
 */
int bkt_error_number(const struct bkt_error *error);

void bkt_error_free(struct bkt_error *error);

/*
 * Opens a .trail file, a perf.data or a CoreSight snapshot directory. The traced machine's files
 * are looked for under the directory SYMFS, unless that is NULL.
 */
struct bkt_error *bkt_trace_open(const char *path, const char *symfs, struct bkt_trace **ret);

/* An empty trace of one x86 address space, to be given code and rings. */
struct bkt_error *bkt_trace_create(struct bkt_trace **ret);

/* Frees its rings too. Destroy its cursors first. */
void bkt_trace_close(struct bkt_trace *trace);

/* Writes a .trail file. One that is there already is replaced only by a complete one. */
struct bkt_error *bkt_trace_save(struct bkt_trace *trace, const char *path);

/* What was amiss but did not stop the work, such as a file cut short. NULL after the last. */
const char *bkt_trace_warning(const struct bkt_trace *trace, size_t index);

struct bkt_thread {
	uint32_t id; /* From 1. */
	int32_t tid; /* The kernel's, or 0. */
	const char *name;
	uint64_t first; /* Instruction numbers, from 1. With none, LAST is FIRST - 1. */
	uint64_t last;
	uint64_t gaps;
	uint64_t restarts; /* How often an overflow has renumbered the history. */
};

/* NULL after the last. The result lasts until the next call that is given TRACE or its rings. */
const struct bkt_thread *bkt_trace_thread(struct bkt_trace *trace, size_t index);

/*
 * Code for a trace that was created. It replaces what it overlaps, for trace that is read from
 * now on. ADDRESS is where the file's lowest segment is loaded, or 0 for where it was linked.
 */
struct bkt_error *bkt_trace_add_elf(struct bkt_trace *trace, const char *path, uint64_t address);
struct bkt_error *bkt_trace_add_code(struct bkt_trace *trace, const char *name, const void *bytes,
				     size_t size, uint64_t address);

enum bkt_format {
	BKT_FORMAT_PT = 1, /* Intel Processor Trace. */
	BKT_FORMAT_BTS,    /* Branch Trace Store: records of 24 bytes. */
};

enum bkt_overflow {
	BKT_OVERFLOW_RESTART, /* Drop the history, and number what the ring still holds from 1. */
	BKT_OVERFLOW_GAP,     /* Keep the history, and go on after a gap. */
};

struct bkt_ring_options {
	size_t options_size; /* sizeof(struct bkt_ring_options) */
	const void *bytes;   /* The caller's ring. Byte N of the trace is at N % SIZE. */
	size_t size;
	enum bkt_format format;
	enum bkt_overflow on_overflow;
	int32_t tid;            /* Or 0. */
	uint32_t cpu_signature; /* EAX of CPUID leaf 1, for the errata of PT; or 0. */
};

/* Adds a thread whose trace is written to a ring. It comes last among the trace's threads. */
struct bkt_error *bkt_trace_add_ring(struct bkt_trace *trace,
				     const struct bkt_ring_options *options, struct bkt_ring **ret);

/*
 * Adds to the thread's history what is new in the ring, which must not be written to meanwhile.
 * HEAD counts all bytes ever written. BTS does not show what ran after the last branch, so give
 * the address that runs next as PC, or 0 if it is not known. PT ignores it.
 */
struct bkt_error *bkt_ring_read(struct bkt_ring *ring, uint64_t head, uint64_t pc);

/* A cursor at the first instruction of the thread with that id. */
struct bkt_error *bkt_cursor_create(struct bkt_trace *trace, uint32_t thread_id,
				    struct bkt_cursor **ret);
void bkt_cursor_destroy(struct bkt_cursor *cursor);

/* Goes to an instruction by its number. It also mends a cursor after ESTALE. */
struct bkt_error *bkt_cursor_seek(struct bkt_cursor *cursor, uint64_t number);

enum bkt_direction {
	BKT_BACKWARD = -1,
	BKT_FORWARD = 1,
};

enum bkt_unit {
	BKT_INSTRUCTION,
	BKT_SEGMENT, /* To the first instruction of the next or the previous one. */
};

/* Where there is nothing to move to, these two set *MOVED to false and leave the cursor. */
struct bkt_error *bkt_cursor_step(struct bkt_cursor *cursor, enum bkt_direction direction,
				  enum bkt_unit unit, bool *moved);

/* To the nearest other instruction whose address is at least START and below END. */
struct bkt_error *bkt_cursor_find(struct bkt_cursor *cursor, enum bkt_direction direction,
				  uint64_t start, uint64_t end, bool *moved);

/* A gap stands for trace that is lost or undecodable. It is numbered like an instruction. */
struct bkt_instruction {
	uint64_t number;
	const char *gap; /* NULL; or why this is a gap, and then the rest is zero. */
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
	bool speculative; /* Part of a transaction that was aborted. */
};

/* Consecutive instructions within one invocation of a function. */
struct bkt_segment {
	uint64_t first;
	uint64_t last;
	const char *gap;      /* NULL; or why this is a gap, and then FUNCTION is NULL. */
	const char *function; /* Demangled, or "??". */
	uint64_t depth;       /* Of calls, from 0 for the outermost in the history so far. */
	bool is_call;         /* The invocation begins here: by a call, a tail call or a signal. */
};

struct bkt_frame {
	uint64_t address; /* The cursor's in frame 0; in a caller, where it goes on. */
	const char *function;
	const char *module; /* The path of the program or library, or NULL. */
	const char *file;   /* NULL without debug information. */
	uint32_t line;
};

/* Each result lasts until the next call that is given CURSOR, its trace or the trace's rings. */
struct bkt_error *bkt_cursor_instruction(struct bkt_cursor *cursor,
					 const struct bkt_instruction **ret);
struct bkt_error *bkt_cursor_segment(struct bkt_cursor *cursor, const struct bkt_segment **ret);

/* The call stack, from 0 for the innermost. *RET is NULL past the last that the history shows. */
struct bkt_error *bkt_cursor_frame(struct bkt_cursor *cursor, size_t index,
				   const struct bkt_frame **ret);

/* Whether the trace is from `backtrail record --full`. In any other, every value is unavailable. */
bool bkt_trace_has_values(const struct bkt_trace *trace);

struct bkt_value {
	const uint8_t *bytes;
	size_t size;             /* How many are known, from the first on. */
	const char *unavailable; /* NULL if all are; or why the rest are not. */
	uint64_t number;         /* The first 8 known bytes, as the program would read them. */
};

struct bkt_write {
	/* NULL; or why a write may have been missed, and then ADDRESS and VALUE are zero. */
	const char *unavailable;
	uint32_t thread_id; /* Where the cursor is now. */
	uint64_t number;
	uint64_t address; /* In the range, at or near what was written. */
	/* The range just after the write, up to its first 4,096 bytes. */
	const struct bkt_value *value;
};

/*
 * The state just before the cursor's instruction runs. NAME is one of GDB's for a whole register,
 * such as "rax", "eflags" or "xmm0". Results last as those above do.
 */
struct bkt_error *bkt_cursor_register(struct bkt_cursor *cursor, const char *name,
				      const struct bkt_value **ret);
struct bkt_error *bkt_cursor_memory(struct bkt_cursor *cursor, uint64_t address, size_t size,
				    const struct bkt_value **ret);

/*
 * Moves to the nearest instruction, of any thread, that writes between START and END, or whose
 * system call changes something there. The cursor's own instruction lies ahead, unless this
 * function put the cursor there. If there is no write, *RET is NULL and the cursor stays. The
 * search also stops beyond a stretch without values. ENOTSUP for a trace that has none at all.
 */
struct bkt_error *bkt_cursor_find_write(struct bkt_cursor *cursor, enum bkt_direction direction,
					uint64_t start, uint64_t end, const struct bkt_write **ret);

#ifdef __cplusplus
}
#endif

#endif

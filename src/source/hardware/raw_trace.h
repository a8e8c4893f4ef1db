/*
 * What one thread has done since its history was last brought up to date, undecoded.
 *
 * The hardware traces only intervals: from where the thread is let run, to its next stop. What lies
 * between them, such as single steps and signals, we know first-hand.
 */
#ifndef BACKTRAIL_SOURCE_HARDWARE_RAW_TRACE_H
#define BACKTRAIL_SOURCE_HARDWARE_RAW_TRACE_H

#include "src/source/hardware/code_versions.h"
#include "src/source/hardware/pmu.h"

enum raw_trace_kind {
	RAW_TRACE_ID, /* A run or a mark. */
	RAW_TRACE_BEGIN,
	RAW_TRACE_BYTES,
	RAW_TRACE_LOSS,
	RAW_TRACE_END,
};

struct raw_trace_entry {
	enum raw_trace_kind kind;
	uint64_t interval;
	union {
		run_id id;
		const char *loss;
		struct {
			uint64_t pc;
			enum interval_end end;
		};
		struct {
			uint32_t size;
			struct fragment_label label;
			bool follows_on;
		};
	};
};

/* It must stay where it was initialised. */
struct raw_trace {
	struct pmu_session *session;
	struct trace_thread *thread;
	struct track *track;
	struct pmu_decoder reader;
	struct code_versions code;

	VECTOR(struct raw_trace_entry) entries;
	byte_vector bytes; /* Of all RAW_TRACE_BYTES entries. */
	uint64_t limit;    /* In bytes, past which it overflows; 0 for none. */
	bool has_overflowed;
};

MUST_CHECK struct bkt_error *raw_trace_init(struct raw_trace *raw, struct pmu_session *session,
					    struct trace_thread *thread,
					    struct module *unknown_code);
void raw_trace_deinit(struct raw_trace *raw);

MUST_CHECK struct bkt_error *raw_trace_add_run(struct raw_trace *raw, const struct run *run);
MUST_CHECK struct bkt_error *raw_trace_add_mark(struct raw_trace *raw, const struct mark *mark);

/* SPACE is what is mapped now. Later mappings go to code_versions_map(). */
MUST_CHECK struct bkt_error *raw_trace_begin(struct raw_trace *raw, uint64_t pc,
					     const struct space *space);
MUST_CHECK struct bkt_error *raw_trace_add_bytes(struct raw_trace *raw, const uint8_t *bytes,
						 size_t size, bool follows_on,
						 const struct fragment_label *label);
/* CAUSE is a constant. */
MUST_CHECK struct bkt_error *raw_trace_add_loss(struct raw_trace *raw, const char *cause);
MUST_CHECK struct bkt_error *raw_trace_end(struct raw_trace *raw, enum interval_end end,
					   uint64_t pc);

/* Newer trace has overwritten some: all so far is dropped, and the history will restart. */
void raw_trace_overflow(struct raw_trace *raw);

/* How much it holds, in bytes. */
uint64_t raw_trace_size(const struct raw_trace *raw);

/* Whether trace was dropped, so that the history must restart. It clears that state. */
bool raw_trace_take_overflow(struct raw_trace *raw);

/* Appends all that it holds to the history. */
MUST_CHECK struct bkt_error *raw_trace_decode(struct raw_trace *raw);

#endif

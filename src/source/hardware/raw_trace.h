/*
 * What one thread has done since its history was last brought up to date, undecoded.
 *
 * The hardware traces only stretches: from where the thread is let run, to its next stop. What lies
 * between them, such as single steps and signals, we know first-hand.
 */
#ifndef BACKTRAIL_SOURCE_HARDWARE_RAW_TRACE_H
#define BACKTRAIL_SOURCE_HARDWARE_RAW_TRACE_H

#include "src/source/hardware/code_versions.h"
#include "src/source/hardware/pmu.h"

enum journal_kind {
	JOURNAL_ID, /* A run or a mark. */
	JOURNAL_BEGIN,
	JOURNAL_TRACE,
	JOURNAL_LOSS,
	JOURNAL_END,
};

struct journal_entry {
	enum journal_kind kind;
	uint64_t stretch;
	union {
		run_id id;
		const char *loss;
		struct {
			uint64_t pc;
			enum stretch_end end;
		};
		struct {
			uint32_t size;
			struct fragment_label label;
			bool follows_on;
		};
	};
};

/* It must stay where it was initialised. */
struct journal {
	struct pmu_session *session;
	struct trace_thread *thread;
	struct track *track;
	struct pmu_decoder reader;
	struct stretch_code code;

	VECTOR(struct journal_entry) entries;
	byte_vector bytes; /* Of all JOURNAL_TRACE entries. */
	uint64_t limit;    /* In bytes, past which it overflows; 0 for none. */
	bool has_overflowed;
};

MUST_CHECK struct bkt_error *journal_init(struct journal *journal, struct pmu_session *session,
					  struct trace_thread *thread, struct module *unknown_code);
void journal_deinit(struct journal *journal);

MUST_CHECK struct bkt_error *journal_add_run(struct journal *journal, const struct run *run);
MUST_CHECK struct bkt_error *journal_add_mark(struct journal *journal, const struct mark *mark);

/* SPACE is what is mapped now. Later mappings go to stretch_code_map(). */
MUST_CHECK struct bkt_error *journal_begin(struct journal *journal, uint64_t pc,
					   const struct space *space);
MUST_CHECK struct bkt_error *journal_add_trace(struct journal *journal, const uint8_t *bytes,
					       size_t size, bool follows_on,
					       const struct fragment_label *label);
/* CAUSE is a constant. */
MUST_CHECK struct bkt_error *journal_add_loss(struct journal *journal, const char *cause);
MUST_CHECK struct bkt_error *journal_end(struct journal *journal, enum stretch_end end,
					 uint64_t pc);

/* Newer trace has overwritten some: all so far is dropped, and the history will restart. */
void journal_overflow(struct journal *journal);

/* How much it holds, in bytes. */
uint64_t journal_size(const struct journal *journal);

/* Whether the history must restart before what the journal holds. It answers true once. */
bool journal_take_overflow(struct journal *journal);

/* Appends all that it holds to the history. */
MUST_CHECK struct bkt_error *journal_decode(struct journal *journal);

#endif

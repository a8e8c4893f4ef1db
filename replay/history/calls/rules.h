/*
 * The default rules for how one run follows another. They are part of the .trail format and can
 * never change: wherever the resolver decides otherwise, the chunk holds a correction.
 */
#ifndef BACKTRAIL_HISTORY_CALLS_RULES_H
#define BACKTRAIL_HISTORY_CALLS_RULES_H

#include "replay/history/run_private.h"
#include "replay/history/segment.h"

enum {
	MAX_TAIL_CALLS = 32, /* In a row on the stack. One more replaces the newest. */
	NO_SEGMENT = 0xff,   /* In place of an enum segment_entry. */
};

/* These values are saved in .trail files. */
enum activation_kind {
	ACTIVATION_BOTTOM, /* Always, and only, at depth 0. */
	ACTIVATION_CALL,
	ACTIVATION_TAIL_CALL,
	ACTIVATION_INTERRUPT, /* ID is the mark of a signal, an exception or a debugger's call. */
	ACTIVATION_GAP,       /* Takes no level. ID is the low half of the level before the gap. */
	ACTIVATION_CONTEXT,   /* What lies above is a coroutine. */
	ACTIVATION_AMBIGUOUS_CONTEXT,
	ACTIVATION_KIND_COUNT,
};

/* One item of the call stack that is rebuilt from a history: how an invocation was entered. */
struct activation {
	run_id id; /* The run that made the call. */
	uint8_t kind;
	uint8_t tail_calls; /* How many tail calls in a row end here. */
	/* Only the resolver reads these. */
	uint8_t deferred_entry; /* Of the empty segment that an interrupt cut off. */
	uint8_t called_setjmp;  /* The invocation above did. */
};

typedef VECTOR(struct activation) activation_vector;

enum rule {
	RULE_CONTINUE,
	RULE_SWITCH,
	RULE_CALL,
	RULE_TAIL_CALL,
	RULE_RETURN, /* Pops the tail calls on top, and the call below them. */
};

static inline bool is_same_symbol(const struct run_summary *a, const struct run_summary *b)
{
	return a->function == b->function || (a->flags & b->flags & RUN_UNNAMED);
}

/* Between two runs. Before and after a mark the rule is RULE_CONTINUE. */
static inline enum rule default_rule(const struct run_summary *from, const struct run_summary *to)
{
	if (from->last == INSN_RETURN)
		return RULE_RETURN;
	if (from->last == INSN_CALL || from->last == INSN_CALL_INDIRECT) {
		if (from->end != to->start)
			return RULE_CALL;
	} else if (from->last == INSN_JUMP || from->last == INSN_JUMP_INDIRECT) {
		if (to->flags & RUN_UNNAMED ? !(from->flags & RUN_UNNAMED)
					    : to->flags & RUN_STARTS_FUNCTION)
			return RULE_TAIL_CALL;
	}
	return is_same_symbol(from, to) ? RULE_CONTINUE : RULE_SWITCH;
}

/* Whether a jump goes from nameless code into the middle of a function with a name. */
static inline bool may_leave_moved_part(const struct run_summary *from,
					const struct run_summary *to)
{
	return (from->flags & RUN_UNNAMED) && !(to->flags & (RUN_UNNAMED | RUN_STARTS_FUNCTION));
}

static inline bool step_is_watched(const struct run_summary *from, const struct run_summary *to)
{
	return (from->flags & RUN_WATCH_EXIT) || (to->flags & RUN_WATCH_ENTRY);
}

/* Whether the default rules may not be enough for a step, whatever is on the stack. */
static inline bool step_needs_resolver(const struct run_summary *from, const struct run_summary *to)
{
	if (step_is_watched(from, to))
		return true;
	if (from->function == to->function)
		return false;
	/* It may be a longjmp, a catch, or the end of a handler. */
	if (from->last == INSN_JUMP_INDIRECT)
		return !(to->flags & RUN_STARTS_FUNCTION);
	if (from->last == INSN_JUMP || from->last == INSN_CONDITIONAL)
		return may_leave_moved_part(from, to);
	return from->last == INSN_SYSCALL;
}

/* Whether ACTIVATION is a call that returns to TO. */
static inline bool activation_returns_to(const struct run_summary *summaries,
					 const struct activation *activation,
					 const struct run_summary *to)
{
	return activation->kind == ACTIVATION_CALL && summaries[activation->id].end == to->start;
}

/* ACTIVATION as it is once pushed on top of BELOW. */
static inline struct activation activation_above(const struct activation *below,
						 struct activation activation)
{
	activation.tail_calls = activation.kind == ACTIVATION_TAIL_CALL ? below->tail_calls + 1 : 0;
	return activation;
}

#endif

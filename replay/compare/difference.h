/* What comparing two traces finds. Whatever comes in pairs is indexed by side. */
#ifndef BACKTRAIL_COMPARE_DIFFERENCE_H
#define BACKTRAIL_COMPARE_DIFFERENCE_H

#include "replay/trace.h"

enum {
	SIDES = 2,
};

enum difference_kind {
	DIFFERENCE_BRANCH,
	/* System code was entered here, and led to other code of the program's in each run. */
	DIFFERENCE_LIBRARY,
	DIFFERENCE_SIGNAL, /* A handler in one run did not return. */
	DIFFERENCE_END,    /* A thread ended in one run only, or in another way. */
};

struct difference_side {
	struct trace_thread *thread;
	uint64_t number;
	uint64_t next;     /* Its next own instruction, or 0 if it has none. */
	uint64_t rejoined; /* Where the runs meet again, or 0 if they never do. */
	/* A signal that was handled, or how it ended. Its kind is MARK_NOTE if there is neither. */
	struct mark event;
};

struct difference {
	enum difference_kind kind;
	struct difference_side sides[SIDES];
};

/* A function, or a line of one, that only one of the runs reached. */
struct reached_code {
	const char *function;
	const char *file; /* NULL without debug information. */
	uint32_t line;    /* For a function, the lowest that ran. */
};

typedef VECTOR(struct reached_code) reached_code_vector;

/* All zeros is empty. Its names last as long as the traces. */
struct comparison {
	VECTOR(struct difference) differences; /* Thread by thread, in order. */
	reached_code_vector only_functions[SIDES];
	reached_code_vector only_lines[SIDES]; /* By file and line. */
	size_t unpaired_threads;
	bool is_partial;      /* Something could not be compared, or the limit was reached. */
	VECTOR(char *) notes; /* Sentences that say what, and whatever else is worth knowing. */
};

#endif

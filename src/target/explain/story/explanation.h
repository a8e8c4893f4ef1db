/* Why a program failed, as sentences that lead from the symptom back to the cause. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_EXPLANATION_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_EXPLANATION_H

#include "replay/base/vector.h"
#include "replay/image/common/names.h"

/* Texts may hold names and messages from the program, unescaped. */
struct explanation_step {
	const char *what;
	uint32_t thread;      /* 0 for a remark about no instruction; the rest is then empty. */
	uint64_t instruction; /* For `record goto`. */
	const char *function; /* The innermost of the program's own, if there is one. */
	const char *file;     /* NULL without debug information. */
	const char *path;     /* Where to look for its text. */
	uint32_t line;
};

/* It needs the trace's image, for the names. */
struct explanation {
	VECTOR(struct explanation_step) steps; /* The first is the symptom. */
	const char *conclusion;                /* The cause in one sentence, or NULL. */
	bool has_failed;
	struct names texts;
};

static inline void explanation_deinit(struct explanation *explanation)
{
	vector_deinit(&explanation->steps);
	names_deinit(&explanation->texts);
}

#endif

/*
 * The kinds of failure. Each function tells the whole story if the failure is of its kind, and
 * otherwise nothing. It tells the symptom before it asks for what may be lost.
 */
#ifndef BACKTRAIL_TARGET_EXPLAIN_KINDS_H
#define BACKTRAIL_TARGET_EXPLAIN_KINDS_H

#include "src/target/explain/story/story.h"

typedef struct bkt_error *explainer(struct story *story);

MUST_CHECK explainer explain_assertion;
MUST_CHECK explainer explain_bad_access;
MUST_CHECK explainer explain_bad_branch;
MUST_CHECK explainer explain_bad_length;
MUST_CHECK explainer explain_canary;
MUST_CHECK explainer explain_deadlock;
MUST_CHECK explainer explain_division;
MUST_CHECK explainer explain_exception;
MUST_CHECK explainer explain_heap;
MUST_CHECK explainer explain_panic;
MUST_CHECK explainer explain_recursion;
MUST_CHECK explainer explain_return;

/* For any ending at all. */
MUST_CHECK explainer explain_ending;

#endif

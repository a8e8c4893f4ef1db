/* Where an instruction is in the source, and which line of the program's own code led to it. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_SITE_H
#define BACKTRAIL_TARGET_DATAFLOW_SITE_H

#include "replay/trace.h"

struct source_place {
	const char *function; /* The innermost, if calls are inlined. "??" if it has no name. */
	const char *file;     /* NULL without debug information. */
	const char *path;     /* Where to look for the text. */
	uint32_t line;
};

struct source_site {
	struct source_place place;
	/*
	 * The innermost frame, real or inlined, in the program's own code: not a system library, a
	 * system header or Rust's standard library. It is PLACE itself if CALLEE is NULL.
	 */
	struct source_place own;
	const char *callee; /* What OWN called, as "memset" or "operator new". */
	bool has_own;       /* Otherwise the history shows no such frame, and OWN is PLACE. */
	/*
	 * What tells a reader most: OWN and CALLEE if that has a line, else whatever called the C
	 * library, else PLACE with no callee.
	 */
	struct source_place shown;
	const char *shown_callee;
};

/* Of instruction NUMBER of THREAD. It needs only the history. The names belong to the image. */
MUST_CHECK struct bkt_error *site_at(struct trace *trace, uint32_t thread, uint64_t number,
				     struct source_site *ret);

#endif

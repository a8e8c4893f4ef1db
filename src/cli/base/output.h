/*
 * Where commands print. Every %s argument is escaped, so that a name from a traced program cannot
 * control the terminal or forge a line: newlines and tabs belong in the format.
 */
#ifndef BACKTRAIL_CLI_BASE_OUTPUT_H
#define BACKTRAIL_CLI_BASE_OUTPUT_H

#include <stdio.h>

#include "replay/base/observer.h"

enum style {
	STYLE_PLAIN,
	STYLE_ADDRESS,
	STYLE_FUNCTION,
	STYLE_FILE,
	STYLE_DIM,
	STYLE_TITLE,
	STYLE_ALERT,
};

/* It must stay where it was initialised. */
struct output {
	FILE *results;
	FILE *notices;
	bool color; /* Of the results. */
	/* Prints notices, shows progress on a terminal, and stops the work after Ctrl-C. */
	struct observer observer;

	int errnum; /* Of the first write of results that failed. */
	bool shows_progress;
	bool progress_visible;
	int64_t next_progress_ms;
	char *buffer;
	size_t buffer_size;
};

/* Results go to RESULTS, and the rest to standard error. */
void output_init(struct output *output, FILE *results);

/* Everything goes to memory, in order and without colour. */
MUST_CHECK struct bkt_error *output_init_buffer(struct output *output);
void output_deinit(struct output *output);

/* What a buffer holds so far. It lasts until the next call on OUTPUT. */
const char *output_text(struct output *output);

/* Conversions: d, u, o, x, c, s, f and g, with the usual flags, widths and sizes. */
PRINTF_LIKE(2) void output_printf(struct output *output, const char *format, ...);
PRINTF_LIKE(3) void output_styled(struct output *output, enum style style, const char *format, ...);

/* "FUNCTION at FILE:LINE". FILE may be NULL. */
void output_place(struct output *output, const char *function, const char *file, uint32_t line);

/* Adds the newline. */
PRINTF_LIKE(2) void output_notice(struct output *output, const char *format, ...);

/* Prints ERROR as a notice, and frees it. */
void output_error(struct output *output, struct bkt_error *error);

/* Call between pieces of work: clears any progress line, and starts its delay again. */
void output_flush(struct output *output);

/* BKT_ERROR_INTERRUPTED after Ctrl-C, or an error if results are being lost. For long listings. */
MUST_CHECK struct bkt_error *output_check(struct output *output);

#endif

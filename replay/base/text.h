/* Text from a traced program or a trace file, made safe for where it is written. */
#ifndef BACKTRAIL_BASE_TEXT_H
#define BACKTRAIL_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#include "replay/base/error.h"

/* Valid, printable UTF-8 is kept in all of these. None adds quotes around the text. */
enum text_syntax {
	TEXT_TERMINAL, /* Controls, direction overrides and invalid bytes become \ooo. */
	TEXT_JSON,     /* The inside of a string. Invalid bytes become U+FFFD. */
	TEXT_XML,      /* Content or an attribute. What XML cannot hold becomes \ooo. */
};

/* A failure to write shows in ferror(STREAM). */
void text_write(FILE *stream, enum text_syntax syntax, const char *text);
void text_write_bytes(FILE *stream, enum text_syntax syntax, const char *text, size_t size);

/* The same as a new string, which the caller frees; NULL if memory ran out. */
char *text_escape(enum text_syntax syntax, const char *text);

/* Cuts a byte-order mark, and white space with CR and LF, from the ends of LINE, in place. */
char *text_trim(char *line);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* What follows the last slash. */
const char *text_base_name(const char *path);

/* Like asprintf, but returns the string, or NULL. */
PRINTF_LIKE(1) char *text_format(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *text_vformat(const char *format, va_list arguments);

#endif

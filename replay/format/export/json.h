/* Pieces of JSON that the exports and `backtrail info` share. */
#ifndef BACKTRAIL_FORMAT_EXPORT_JSON_H
#define BACKTRAIL_FORMAT_EXPORT_JSON_H

#include <stdio.h>

#include "replay/history/run.h"

/* With its quotes; NULL is null. */
void json_write_string(FILE *stream, const char *text);

/* "signal", "exit" and so on; for a gap, its reason: "lost", "unknown-code". */
const char *json_mark_name(const struct mark *mark);

/* The members that MARK has of "value", "address" and "text", each after a comma. */
void json_write_mark_details(FILE *stream, const struct mark *mark);

#endif

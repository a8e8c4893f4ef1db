/* GDB's `origin`, `writes` and `last`, which turn an expression into a place for the server. */
#ifndef BACKTRAIL_CLI_SERVE_GDB_DATAFLOW_H
#define BACKTRAIL_CLI_SERVE_GDB_DATAFLOW_H

#include <stdio.h>

/* For a GDB without Python, so they must come before any of that. */
void gdb_write_plain_dataflow_commands(FILE *script);

/* These replace them. Only Python can find out which register holds a variable. */
void gdb_write_dataflow_commands(FILE *script);

#endif

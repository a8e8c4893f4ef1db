/* The commands with which `backtrail gdb` sets up the user's GDB. */
#ifndef BACKTRAIL_CLI_SUBCOMMANDS_GDB_SCRIPTS_H
#define BACKTRAIL_CLI_SUBCOMMANDS_GDB_SCRIPTS_H

#include "src/target/target.h"

/* Writes them to FD, which is the file at PATH. TARGET is NULL if GDB is to start the program. */
MUST_CHECK struct bkt_error *gdb_script_write(int fd, const char *path,
					      const struct target *target);

#endif

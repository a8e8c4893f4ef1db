/* The commands that `backtrail gdb` gives GDB, to fit it to our server. */
#ifndef BACKTRAIL_CLI_SERVE_GDB_SCRIPTS_H
#define BACKTRAIL_CLI_SERVE_GDB_SCRIPTS_H

#include "src/cli/serve/launcher.h"

/* GDB runs the first before it connects, and the second afterwards. */
script_writer gdb_write_first_script, gdb_write_script;

#endif

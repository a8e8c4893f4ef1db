/* Numbers as people type them: decimal, or hexadecimal after 0x. */
#ifndef BACKTRAIL_CLI_BASE_NUMBER_H
#define BACKTRAIL_CLI_BASE_NUMBER_H

#include <stdint.h>
#include <sys/types.h>

#include "replay/base/error.h"
#include "replay/format/input_options.h"
#include "src/source/settings.h"

/* Reads the number at the start of *TEXT, and moves past it. */
MUST_CHECK struct bkt_error *number_read(const char **text, uint64_t *ret);

/* In these, the number is all of TEXT. */
MUST_CHECK struct bkt_error *number_parse(const char *text, uint64_t *ret);
MUST_CHECK struct bkt_error *number_parse_pid(const char *text, pid_t *ret);

/* Bytes, with an optional unit: 64k, 4M, 1GiB. Units are powers of 1024. */
MUST_CHECK struct bkt_error *number_parse_size(const char *text, uint64_t *ret);

/* FAMILY/MODEL[/STEPPING]. */
MUST_CHECK struct bkt_error *number_parse_cpu(const char *text, struct cpu_model *ret);

/* Turns chaos on, with the seed in TEXT unless that is NULL. */
MUST_CHECK struct bkt_error *number_parse_chaos(const char *text, struct chaos_settings *ret);

#endif

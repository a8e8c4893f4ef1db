/* The GDB server as `serve` and `gdb` run it, with the prompt's commands behind `monitor`. */
#ifndef BACKTRAIL_CLI_SERVE_SERVING_H
#define BACKTRAIL_CLI_SERVE_SERVING_H

#include "src/cli/prompt/session.h"
#include "src/remote/server.h"

/* It must stay where it was started. It is the context of the functions in the options. */
struct serving {
	struct output *output;
	struct server *server;
	struct listener listener;
	struct session *monitor;
	struct output *monitor_output; /* While a `monitor` command runs. */
	struct observer observer;
};

/* Fills in what OPTIONS leave out, and catches the signals that would end us. */
MUST_CHECK struct bkt_error *serving_start(struct serving *serving, struct server_options options,
					   struct output *output);
void serving_end(struct serving *serving);

MUST_CHECK struct bkt_error *serving_open_trace(struct serving *serving, const char *path,
						const struct input_options *input,
						struct target **ret);

#endif

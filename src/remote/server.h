/* A server of GDB's remote protocol, for live processes or for a saved trace. */
#ifndef BACKTRAIL_REMOTE_SERVER_H
#define BACKTRAIL_REMOTE_SERVER_H

#include "src/remote/protocol/listener.h"
#include "src/target/target.h"

struct server;

/* Whoever runs the server must catch SIGPIPE. */
struct server_options {
	const char *source; /* What to record with; NULL for the best that works. */
	bool once;          /* Serve one connection only. */
	bool multi;         /* Go on when there is no process. */
	/* The terminal signals both the client and the program. Only the client should act. */
	bool shares_terminal;
	bool records_new_runs; /* What the client starts is recorded from its first instruction. */
	bool records_values;   /* Every process gets a full recording. */
	struct chaos_settings chaos;
	const struct observer *observer;

	void *context;
	bool (*must_end)(void *context); /* Asked at least ten times a second. */
	/* As in struct launch_options. It may be NULL. */
	int (*prepare_program)(void *context);
	/* Runs a command of ours, and writes what it prints to REPLY. It may be NULL. */
	struct bkt_error *(*monitor)(void *context, struct target *target, const char *line,
				     FILE *reply);
};

MUST_CHECK struct bkt_error *server_create(const struct server_options *options,
					   struct server **ret);

/* Kills the processes that it launched, and detaches from the others. */
void server_destroy(struct server *server);

/* Each gives the server something to show. *RET lasts until it serves. */
MUST_CHECK struct bkt_error *server_launch(struct server *server, char *const *argv,
					   struct target **ret);
MUST_CHECK struct bkt_error *server_attach(struct server *server, pid_t pid, struct target **ret);

/* Takes TRACE over, even if it fails. Its clients can then run nothing, and write no file. */
MUST_CHECK struct bkt_error *server_show_trace(struct server *server, struct trace *trace,
					       struct target **ret);

/* Serves one client after another, until there is nothing left to serve or it is told to end. */
MUST_CHECK struct bkt_error *server_run(struct server *server, const struct listener *listener);

/* Serves one client. The descriptors stay the caller's. */
MUST_CHECK struct bkt_error *server_converse(struct server *server, int in_fd, int out_fd);

bool server_has_client(const struct server *server);

/* Whether the client reads histories without values, and replays them itself, as most GDBs do. */
bool server_client_replays(const struct server *server);

/* Whether a client is waiting for a program that we launched, and so would hear of its SIGINT. */
bool server_is_running_program(const struct server *server);

#endif

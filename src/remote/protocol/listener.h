/* Where clients come from: a TCP port, a Unix socket, or our standard input and output. */
#ifndef BACKTRAIL_REMOTE_PROTOCOL_LISTENER_H
#define BACKTRAIL_REMOTE_PROTOCOL_LISTENER_H

#include <stdbool.h>

#include "replay/base/error.h"

enum listener_kind {
	LISTEN_STDIO,
	LISTEN_TCP,
	LISTEN_UNIX,
};

struct listener {
	enum listener_kind kind;
	int fd;     /* For LISTEN_STDIO, what was standard input, */
	int out_fd; /* and what was standard output. */
	unsigned port;
	bool is_exposed; /* Other machines may be able to connect. */
	char *path;
};

/*
 * COMM is "-", "stdio", [HOST]:PORT, PORT, or the path of a socket to create. The first two move
 * standard input and output out of reach: /dev/null and standard error take their places.
 */
MUST_CHECK struct bkt_error *listener_open(const char *comm, struct listener *ret);
void listener_close(struct listener *listener);

/* A connection that does not block, or -1. */
int listener_accept(const struct listener *listener);

#endif

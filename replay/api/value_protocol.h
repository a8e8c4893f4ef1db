/*
 * How the library asks the program `backtrail` for values. The replayer needs SIGCHLD, all wait
 * statuses and one fixed thread for ptrace, which a library cannot take from its host.
 *
 * The server has the recording as its standard input, and a socket as its standard output. It
 * answers each request with any number of warnings and then one other reply.
 */
#ifndef BACKTRAIL_API_VALUE_PROTOCOL_H
#define BACKTRAIL_API_VALUE_PROTOCOL_H

#include "replay/base/util.h"
#include "replay/base/vector.h"

/* Change the number with the structs below, so that a program of another release refuses. */
#define VALUE_SERVER_OPTION "--serve-library-1"

enum {
	VALUE_NAME_SIZE = 16,
	MAX_VALUE_BYTES = 1024 * 1024, /* In one reply. */
	MAX_WRITTEN_BYTES = 4096,      /* That come with a write. */
	VALUE_TEXT_SIZE = 512,
};

enum value_request_kind {
	REQUEST_REGISTER,
	REQUEST_MEMORY,
	REQUEST_WRITE,
};

struct value_request {
	uint32_t kind;
	int32_t direction; /* Of a search. */
	uint64_t time;
	uint64_t address;
	uint64_t size;
	uint64_t thread;
	char name[VALUE_NAME_SIZE];
};

enum value_reply_kind {
	REPLY_WARNING,
	REPLY_ERROR,
	REPLY_VALUE, /* TEXT, unless it is empty, says why bytes are missing. */
	REPLY_WRITE, /* It comes with a value. */
	REPLY_LOSS,
	REPLY_NO_WRITE,
};

/* SIZE bytes follow it. */
struct value_reply {
	uint32_t kind;
	uint32_t error_code;
	uint64_t size;
	/* Where a search ended, and the times just before and after what it found. */
	uint64_t thread;
	uint64_t number;
	uint64_t before;
	uint64_t after;
	uint64_t address;
	char text[VALUE_TEXT_SIZE];
};

/* Both are false if the other end has gone. Neither raises SIGPIPE. */
bool value_send(int socket, const void *bytes, size_t size);
bool value_receive(int socket, void *buffer, size_t size);

#endif

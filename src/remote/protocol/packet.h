/* The content of packets: reading a request, and writing a reply. */
#ifndef BACKTRAIL_REMOTE_PROTOCOL_PACKET_H
#define BACKTRAIL_REMOTE_PROTOCOL_PACKET_H

#include <stdbool.h>

#include "replay/base/vector.h"

enum {
	MAX_PACKET_SIZE = 128 * 1024,
	/* Data that fits into a reply even when each byte takes two. */
	MAX_REPLY_DATA = MAX_PACKET_SIZE / 2 - 32,
};

/* The first mistake is remembered, and later reads give zeros: read all, then request_end(). */
struct request {
	const char *next;
	const char *end;
	bool failed;
};

/* -1 if DIGIT is none. */
int hex_digit_value(int digit);

bool request_is_empty(const struct request *request);

/* Moves past TEXT if that comes next. */
bool request_accept(struct request *request, const char *text);
void request_expect(struct request *request, const char *text);

uint64_t request_number(struct request *request);

/* What comes before the next SEPARATOR, or all that is left. REQUEST moves past both. */
struct request request_field(struct request *request, char separator);

/* Whether exactly TEXT is left. */
bool request_is(struct request request, const char *text);

/* Each adds to BYTES: as many pairs of hex digits as there are, or all the rest, unescaped. */
MUST_CHECK struct bkt_error *request_hex(struct request *request, byte_vector *bytes);
MUST_CHECK struct bkt_error *request_binary(struct request *request, byte_vector *bytes);

/* A string in hex. The caller frees it. */
MUST_CHECK struct bkt_error *request_string(struct request *request, char **ret);

/* An error if there was a mistake, or if something is left. */
MUST_CHECK struct bkt_error *request_end(const struct request *request);

/* Text that grows in memory. It must stay where it was initialised. */
struct message {
	FILE *stream;
	char *text;
	size_t size;
};

MUST_CHECK struct bkt_error *message_init(struct message *message);
void message_deinit(struct message *message);
void message_clear(struct message *message);

/* Brings TEXT and SIZE up to date with what has been written to STREAM. */
MUST_CHECK struct bkt_error *message_finish(struct message *message);

void packet_write_hex(FILE *stream, const void *bytes, size_t size);
void packet_write_binary(FILE *stream, const void *bytes, size_t size);

#endif

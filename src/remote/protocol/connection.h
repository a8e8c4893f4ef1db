/* One connection to a client: frames, checksums and acknowledgements. */
#ifndef BACKTRAIL_REMOTE_PROTOCOL_CONNECTION_H
#define BACKTRAIL_REMOTE_PROTOCOL_CONNECTION_H

#include "src/remote/protocol/packet.h"

enum {
	CONNECTION_READ_SIZE = 16 * 1024
};

enum frame_state {
	BEFORE_FIRST_BYTE,
	BETWEEN_FRAMES,
	IN_PAYLOAD,
	IN_FIRST_DIGIT,
	IN_SECOND_DIGIT,
};

enum connection_input {
	INPUT_NOTHING, /* Until there is more to read. */
	INPUT_PACKET,
	INPUT_INTERRUPT,
	INPUT_DAMAGED, /* Too long, or with a wrong checksum. It needs an error in reply. */
};

struct connection {
	int in_fd;
	int out_fd;
	bool is_open;
	bool acknowledges;
	bool (*must_end)(void *context); /* Asked while the client is slow to read. */
	void *context;

	char input[CONNECTION_READ_SIZE];
	size_t input_position;
	size_t input_size;

	enum frame_state state;
	char payload[MAX_PACKET_SIZE];
	size_t payload_size;
	bool is_too_long;
	uint8_t sum;
	int first_digit;

	byte_vector last_frame;
};

/* The descriptors stay the caller's. Any failure of the connection just clears IS_OPEN. */
void connection_open(struct connection *connection, int in_fd, int out_fd);
void connection_close(struct connection *connection);

/* Reads once. Call it when connection_next() has given INPUT_NOTHING, and IN_FD is readable. */
void connection_read(struct connection *connection);

/* A packet lasts until the next call. */
enum connection_input connection_next(struct connection *connection, struct request *ret);

/* For long work: whether the client has since sent an interrupt, or has gone. It never blocks. */
bool connection_take_interrupt(struct connection *connection);

void connection_send(struct connection *connection, const char *payload, size_t size);
void connection_notify(struct connection *connection, const char *payload, size_t size);

#endif

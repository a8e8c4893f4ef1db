/* One connection to a client: frames, checksums and acknowledgements. */
#ifndef BACKTRAIL_REMOTE_PROTOCOL_CONNECTION_H
#define BACKTRAIL_REMOTE_PROTOCOL_CONNECTION_H

#include "src/remote/protocol/packet.h"

enum {
	LINK_READ_SIZE = 16 * 1024
};

enum frame_state {
	BEFORE_FIRST_BYTE,
	BETWEEN_FRAMES,
	IN_PAYLOAD,
	IN_FIRST_DIGIT,
	IN_SECOND_DIGIT,
};

enum link_input {
	INPUT_NOTHING, /* Until there is more to read. */
	INPUT_PACKET,
	INPUT_INTERRUPT,
	INPUT_DAMAGED, /* Too long, or with a wrong checksum. It needs an error in reply. */
};

struct link {
	int in_fd;
	int out_fd;
	bool is_open;
	bool acknowledges;
	bool (*must_end)(void *context); /* Asked while the client is slow to read. */
	void *context;

	char input[LINK_READ_SIZE];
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
void link_open(struct link *link, int in_fd, int out_fd);
void link_close(struct link *link);

/* Reads once. Call it when link_next() has given INPUT_NOTHING, and IN_FD is readable. */
void link_read(struct link *link);

/* A packet lasts until the next call. */
enum link_input link_next(struct link *link, struct request *ret);

void link_send(struct link *link, const char *payload, size_t size);
void link_notify(struct link *link, const char *payload, size_t size);

#endif

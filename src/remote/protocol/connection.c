#include "src/remote/protocol/connection.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>

#include "replay/base/log.h"

enum {
	CONTROL_C = 3,
	DIGIT_BITS = 4,
	WRITE_PATIENCE_MS = 100,
};

void connection_open(struct connection *connection, int in_fd, int out_fd)
{
	connection->in_fd = in_fd;
	connection->out_fd = out_fd;
	connection->is_open = true;
	connection->acknowledges = true;
	connection->input_position = 0;
	connection->input_size = 0;
	connection->state = BEFORE_FIRST_BYTE;
}

void connection_close(struct connection *connection)
{
	connection->is_open = false;
	vector_deinit(&connection->last_frame);
}

static bool may_try_again(ssize_t result)
{
	return result < 0 && (errno == EINTR || errno == EAGAIN);
}

void connection_read(struct connection *connection)
{
	ssize_t count = read(connection->in_fd, connection->input, sizeof(connection->input));

	connection->input_position = 0;
	connection->input_size = MAX(count, 0);
	if (count <= 0 && !may_try_again(count))
		connection->is_open = false;
}

bool connection_take_interrupt(struct connection *connection)
{
	struct pollfd input = { .fd = connection->in_fd, .events = POLLIN };

	if (connection->input_position == connection->input_size && poll(&input, 1, 0) > 0)
		connection_read(connection);
	while (connection->input_position < connection->input_size &&
	       connection->input[connection->input_position] == '+')
		connection->input_position++;

	bool is_interrupt = connection->input_position < connection->input_size &&
			    connection->input[connection->input_position] == CONTROL_C;
	connection->input_position += is_interrupt;
	return is_interrupt || !connection->is_open;
}

static void write_all(struct connection *connection, const void *bytes, size_t size)
{
	struct pollfd writable = { .fd = connection->out_fd, .events = POLLOUT };

	for (size_t done = 0; connection->is_open && done < size;) {
		ssize_t count = write(connection->out_fd, (const char *)bytes + done, size - done);

		if (count > 0)
			done += count;
		else if (!may_try_again(count) || connection->must_end(connection->context))
			connection->is_open = false;
		else
			poll(&writable, 1, WRITE_PATIENCE_MS);
	}
}

static struct bkt_error *build_frame(byte_vector *frame, char lead, const char *payload,
				     size_t size)
{
	char tail[sizeof("#ff")];
	uint8_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += payload[i];
	snprintf(tail, sizeof(tail), "#%02x", sum);

	frame->count = 0;
	TRY(vector_push(frame, lead));
	TRY(vector_append(frame, payload, size));
	return vector_append(frame, tail, strlen(tail));
}

static void send_frame(struct connection *connection, byte_vector *frame, char lead,
		       const char *payload, size_t size)
{
	struct bkt_error *error = build_frame(frame, lead, payload, size);

	LOG(LOG_REMOTE, "-> %c%.*s", lead, (int)size, payload);
	connection->is_open &= !error;
	error_free(error);
	write_all(connection, frame->items, frame->count);
}

void connection_send(struct connection *connection, const char *payload, size_t size)
{
	send_frame(connection, &connection->last_frame, '$', payload, size);
}

void connection_notify(struct connection *connection, const char *payload, size_t size)
{
	AUTO_VECTOR byte_vector frame = { 0 };

	send_frame(connection, &frame, '%', payload, size);
}

static enum connection_input finish_frame(struct connection *connection, int second_digit)
{
	bool is_intact = connection->first_digit >= 0 && second_digit >= 0 &&
			 (connection->first_digit << DIGIT_BITS | second_digit) == connection->sum;

	LOG(LOG_REMOTE, "<- $%.*s", (int)connection->payload_size, connection->payload);
	connection->state = BETWEEN_FRAMES;
	if (connection->acknowledges)
		write_all(connection, is_intact ? "+" : "-", 1);
	if (!is_intact && connection->acknowledges)
		return INPUT_NOTHING;
	return is_intact && !connection->is_too_long ? INPUT_PACKET : INPUT_DAMAGED;
}

static void add_to_payload(struct connection *connection, char byte)
{
	connection->sum += byte;
	if (connection->payload_size < sizeof(connection->payload))
		connection->payload[connection->payload_size++] = byte;
	else
		connection->is_too_long = true;
}

static enum connection_input take_byte(struct connection *connection, char byte)
{
	/* No payload holds a bare '$': whatever came before it was cut short. */
	if (byte == '$') {
		connection->state = IN_PAYLOAD;
		connection->payload_size = 0;
		connection->is_too_long = false;
		connection->sum = 0;
		return INPUT_NOTHING;
	}

	switch (connection->state) {
	case BEFORE_FIRST_BYTE:
		/* A web page can make a browser post packets to a loopback port. */
		connection->is_open = !isupper((unsigned char)byte);
		connection->state = BETWEEN_FRAMES;
		break;
	case BETWEEN_FRAMES:
		if (byte == '-' && connection->acknowledges)
			write_all(connection, connection->last_frame.items,
				  connection->last_frame.count);
		return byte == CONTROL_C ? INPUT_INTERRUPT : INPUT_NOTHING;
	case IN_PAYLOAD:
		if (byte == '#')
			connection->state = IN_FIRST_DIGIT;
		else
			add_to_payload(connection, byte);
		break;
	case IN_FIRST_DIGIT:
		connection->first_digit = hex_digit_value(byte);
		connection->state = IN_SECOND_DIGIT;
		break;
	case IN_SECOND_DIGIT:
		return finish_frame(connection, hex_digit_value(byte));
	}
	return INPUT_NOTHING;
}

enum connection_input connection_next(struct connection *connection, struct request *ret)
{
	enum connection_input input = INPUT_NOTHING;

	while (input == INPUT_NOTHING && connection->is_open &&
	       connection->input_position < connection->input_size)
		input = take_byte(connection, connection->input[connection->input_position++]);
	*ret = (struct request){ connection->payload,
				 connection->payload + connection->payload_size };
	return input;
}

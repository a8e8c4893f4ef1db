#include "src/remote/protocol/connection.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>

enum {
	CONTROL_C = 3,
	DIGIT_BITS = 4,
	WRITE_PATIENCE_MS = 100,
};

void link_open(struct link *link, int in_fd, int out_fd)
{
	link->in_fd = in_fd;
	link->out_fd = out_fd;
	link->is_open = true;
	link->acknowledges = true;
	link->input_position = 0;
	link->input_size = 0;
	link->state = BEFORE_FIRST_BYTE;
}

void link_close(struct link *link)
{
	link->is_open = false;
	vector_deinit(&link->last_frame);
}

static bool may_try_again(ssize_t result)
{
	return result < 0 && (errno == EINTR || errno == EAGAIN);
}

void link_read(struct link *link)
{
	ssize_t count = read(link->in_fd, link->input, sizeof(link->input));

	link->input_position = 0;
	link->input_size = MAX(count, 0);
	if (count <= 0 && !may_try_again(count))
		link->is_open = false;
}

static void write_all(struct link *link, const void *bytes, size_t size)
{
	struct pollfd writable = { .fd = link->out_fd, .events = POLLOUT };

	for (size_t done = 0; link->is_open && done < size;) {
		ssize_t count = write(link->out_fd, (const char *)bytes + done, size - done);

		if (count > 0)
			done += count;
		else if (!may_try_again(count) || link->must_end(link->context))
			link->is_open = false;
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

static void send_frame(struct link *link, byte_vector *frame, char lead, const char *payload,
		       size_t size)
{
	struct bkt_error *error = build_frame(frame, lead, payload, size);

	link->is_open &= !error;
	error_free(error);
	write_all(link, frame->items, frame->count);
}

void link_send(struct link *link, const char *payload, size_t size)
{
	send_frame(link, &link->last_frame, '$', payload, size);
}

void link_notify(struct link *link, const char *payload, size_t size)
{
	AUTO_VECTOR byte_vector frame = { 0 };

	send_frame(link, &frame, '%', payload, size);
}

static enum link_input finish_frame(struct link *link, int second_digit)
{
	bool is_intact = link->first_digit >= 0 && second_digit >= 0 &&
			 (link->first_digit << DIGIT_BITS | second_digit) == link->sum;

	link->state = BETWEEN_FRAMES;
	if (link->acknowledges)
		write_all(link, is_intact ? "+" : "-", 1);
	if (!is_intact && link->acknowledges)
		return INPUT_NOTHING;
	return is_intact && !link->is_too_long ? INPUT_PACKET : INPUT_DAMAGED;
}

static void add_to_payload(struct link *link, char byte)
{
	link->sum += byte;
	if (link->payload_size < sizeof(link->payload))
		link->payload[link->payload_size++] = byte;
	else
		link->is_too_long = true;
}

static enum link_input take_byte(struct link *link, char byte)
{
	/* No payload holds a bare '$': whatever came before it was cut short. */
	if (byte == '$') {
		link->state = IN_PAYLOAD;
		link->payload_size = 0;
		link->is_too_long = false;
		link->sum = 0;
		return INPUT_NOTHING;
	}

	switch (link->state) {
	case BEFORE_FIRST_BYTE:
		/* A web page can make a browser post packets to a loopback port. */
		link->is_open = !isupper((unsigned char)byte);
		link->state = BETWEEN_FRAMES;
		break;
	case BETWEEN_FRAMES:
		if (byte == '-' && link->acknowledges)
			write_all(link, link->last_frame.items, link->last_frame.count);
		return byte == CONTROL_C ? INPUT_INTERRUPT : INPUT_NOTHING;
	case IN_PAYLOAD:
		if (byte == '#')
			link->state = IN_FIRST_DIGIT;
		else
			add_to_payload(link, byte);
		break;
	case IN_FIRST_DIGIT:
		link->first_digit = hex_digit_value(byte);
		link->state = IN_SECOND_DIGIT;
		break;
	case IN_SECOND_DIGIT:
		return finish_frame(link, hex_digit_value(byte));
	}
	return INPUT_NOTHING;
}

enum link_input link_next(struct link *link, struct request *ret)
{
	enum link_input input = INPUT_NOTHING;

	while (input == INPUT_NOTHING && link->is_open && link->input_position < link->input_size)
		input = take_byte(link, link->input[link->input_position++]);
	*ret = (struct request){ link->payload, link->payload + link->payload_size };
	return input;
}

#include "src/remote/protocol/packet.h"

#include <ctype.h>

enum {
	DIGIT_BITS = 4,
	DIGIT_MASK = 0xf,
	ESCAPE = '}',
	ESCAPE_FLIP = 0x20,
};

static const char hex_digits[] = "0123456789abcdef";

int hex_digit_value(int digit)
{
	const char *found = memchr(hex_digits, tolower((unsigned char)digit), DIGIT_MASK + 1);

	return found ? (int)(found - hex_digits) : -1;
}

static size_t remaining(const struct request *request)
{
	return request->failed ? 0 : request->end - request->next;
}

bool request_is_empty(const struct request *request)
{
	return remaining(request) == 0;
}

bool request_accept(struct request *request, const char *text)
{
	size_t length = strlen(text);

	if (length > remaining(request) || memcmp(request->next, text, length) != 0)
		return false;
	request->next += length;
	return true;
}

void request_expect(struct request *request, const char *text)
{
	request->failed |= !request_accept(request, text);
}

static bool has_digit(const struct request *request)
{
	return remaining(request) && hex_digit_value(*request->next) >= 0;
}

static unsigned take_digit(struct request *request)
{
	request->failed |= !has_digit(request);
	return request->failed ? 0 : hex_digit_value(*request->next++);
}

uint64_t request_number(struct request *request)
{
	uint64_t number = take_digit(request);

	while (has_digit(request)) {
		request->failed |= number > UINT64_MAX >> DIGIT_BITS;
		number = number << DIGIT_BITS | take_digit(request);
	}
	return request->failed ? 0 : number;
}

struct request request_field(struct request *request, char separator)
{
	struct request field = *request;
	const char *found = memchr(request->next, separator, remaining(request));

	field.end = found ?: request->end;
	request->next = found ? found + 1 : request->end;
	return field;
}

bool request_is(struct request request, const char *text)
{
	return request_accept(&request, text) && request_is_empty(&request);
}

struct bkt_error *request_hex(struct request *request, byte_vector *bytes)
{
	while (has_digit(request)) {
		unsigned high = take_digit(request);

		TRY(vector_push(bytes, high << DIGIT_BITS | take_digit(request)));
	}
	return NULL;
}

struct bkt_error *request_binary(struct request *request, byte_vector *bytes)
{
	while (remaining(request)) {
		uint8_t byte = *request->next++;

		if (byte == ESCAPE && !remaining(request))
			request->failed = true;
		else if (byte == ESCAPE)
			byte = *request->next++ ^ ESCAPE_FLIP;
		TRY(vector_push(bytes, byte));
	}
	return NULL;
}

struct bkt_error *request_string(struct request *request, char **ret)
{
	AUTO_VECTOR byte_vector bytes = { 0 };

	TRY(request_hex(request, &bytes));
	TRY(vector_push(&bytes, 0));
	request->failed |= strlen((const char *)bytes.items) != bytes.count - 1;
	*ret = (char *)TAKE(bytes.items);
	return NULL;
}

struct bkt_error *request_end(const struct request *request)
{
	if (request->failed || remaining(request))
		return error_new(BKT_ERROR_INVALID, "Malformed packet.");
	return NULL;
}

struct bkt_error *message_init(struct message *message)
{
	*message = (struct message){ 0 };
	message->stream = open_memstream(&message->text, &message->size);
	return message->stream ? NULL : error_no_memory();
}

void message_deinit(struct message *message)
{
	fclose_at_exit(&message->stream);
	free(message->text);
	*message = (struct message){ 0 };
}

void message_clear(struct message *message)
{
	rewind(message->stream);
	message->size = 0;
}

struct bkt_error *message_finish(struct message *message)
{
	return fflush(message->stream) != 0 || ferror(message->stream) ? error_no_memory() : NULL;
}

void packet_write_hex(FILE *stream, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		uint8_t byte = ((const uint8_t *)bytes)[i];

		putc_unlocked(hex_digits[byte >> DIGIT_BITS], stream);
		putc_unlocked(hex_digits[byte & DIGIT_MASK], stream);
	}
}

void packet_write_binary(FILE *stream, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		uint8_t byte = ((const uint8_t *)bytes)[i];

		if (byte == '$' || byte == '#' || byte == '*' || byte == ESCAPE) {
			putc_unlocked(ESCAPE, stream);
			byte ^= ESCAPE_FLIP;
		}
		putc_unlocked(byte, stream);
	}
}

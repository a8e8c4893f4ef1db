#include "src/target/explain/story/message.h"

#include "replay/base/text.h"
#include "src/target/explain/story/x86.h"

enum {
	MESSAGE_SIZE = 1024,
	LONGEST_LINE = 200,
	MOST_PIECES = 32,
	/* A message comes at once. What follows it may be a backtrace, which is slow to replay. */
	MESSAGE_INSTRUCTIONS = 4 << 20,
};

struct message {
	char text[MESSAGE_SIZE];
	size_t size;
};

struct piece {
	uint64_t address;
	uint64_t size;
};

static struct bkt_error *add_piece(struct story *story, uint64_t time, struct piece piece,
				   struct message *message)
{
	size_t size = MIN(piece.size, sizeof(message->text) - 1 - message->size);

	if (size)
		TRY(dataflow_read(story->dataflow, time, piece.address,
				  message->text + message->size, size));
	message->size += size;
	return NULL;
}

static struct bkt_error *add_output(struct story *story, uint64_t time,
				    const struct syscall_event *call, struct message *message)
{
	struct piece pieces[MOST_PIECES] = { { call->args[1], call->args[2] } };
	size_t count = 1;

	if ((call->number != X86_SYS_WRITE && call->number != X86_SYS_WRITEV) ||
	    (int)call->args[0] != STDERR_FILENO)
		return NULL;
	if (call->number == X86_SYS_WRITEV) {
		count = MIN(call->args[2], MOST_PIECES);
		TRY(dataflow_read(story->dataflow, time, call->args[1], pieces,
				  count * sizeof(*pieces)));
	}
	for (size_t i = 0; i < count; i++)
		TRY(add_piece(story, time, pieces[i], message));
	return NULL;
}

static struct bkt_error *read_output(struct story *story, struct instant from,
				     struct message *message)
{
	CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;
	struct values *values = story->trace->values;
	size_t checkpoint = values_checkpoint_before(values, from.time);
	uint64_t end = UINT64_MAX;

	error_free(values_time_of(values, from.thread, from.number + MESSAGE_INSTRUCTIONS, &end));
	TRY(event_reader_create(values, values_checkpoint_position(values, checkpoint), &reader));
	while (message->size < sizeof(message->text) - 1) {
		uint64_t time = event_reader_position(reader).time;
		struct replay_event event;
		bool found;

		TRY(event_reader_next(reader, &event, &found));
		if (!found || time > end)
			break;
		if (event.kind == EVENT_SYSCALL && event.thread == from.thread && time > from.time)
			TRY(add_output(story, time, &event.syscall, message));
	}
	return NULL;
}

const char *message_after(struct story *story, struct instant from)
{
	struct message message = { 0 };
	struct bkt_error *error = story->dataflow ? read_output(story, from, &message) : NULL;

	/* An explanation can do without it. */
	if (error && error->code == BKT_ERROR_INTERRUPTED)
		story->error = error_first(story->error, error);
	else
		error_free(error);
	return story_text(story, "%.*s", (int)message.size, message.text);
}

const char *message_of_failure(struct story *story)
{
	const instant_vector *calls = &story->failure.calls;

	if (!story->message && calls->count)
		story->message = message_after(
			story, *(calls_find_own(story->trace->image, calls) ?: vector_last(calls)));
	return story->message ?: "";
}

const char *message_line_after(struct story *story, const char *message, const char *marker)
{
	const char *start = strstr(message, marker);

	if (!start)
		return NULL;
	start += strlen(marker);
	start += strspn(start, " \n");

	size_t length = strcspn(start, "\n");
	if (!length)
		return NULL;
	return story_text(story, "%.*s%s", (int)MIN(length, LONGEST_LINE), start,
			  length > LONGEST_LINE ? "..." : "");
}

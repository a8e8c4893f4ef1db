#include "src/cli/value_server.h"

#include <elf.h>
#include <inttypes.h>
#include <poll.h>

#include "replay/api/value_protocol.h"
#include "replay/base/text.h"
#include "src/remote/tdesc/layout.h"
#include "src/target/state/thread_state.h"
#include "src/target/values/search.h"

enum {
	SOCKET = STDOUT_FILENO,
};

struct value_server {
	struct target target;
	struct observer observer;
	bool is_open;
	char notice[VALUE_TEXT_SIZE]; /* The last one: why a search has stopped. */
	struct layout layout;
	bool has_layout;

	struct value_reply reply;
	uint8_t bytes[MAX_VALUE_BYTES];
};

static void set_text(char text[VALUE_TEXT_SIZE], const char *source)
{
	snprintf(text, VALUE_TEXT_SIZE, "%s", source);
}

/* The library has opened the trace too, and has the warnings from that. */
static void take_notice(void *context, const char *message)
{
	struct value_server *server = context;
	struct value_reply warning = { REPLY_WARNING };

	if (!text_starts_with(message, "warning: ")) {
		set_text(server->notice, message);
	} else if (server->is_open) {
		set_text(warning.text, message);
		value_send(SOCKET, &warning, sizeof(warning));
	}
}

/* The library sends nothing while it waits, so anything to read means that it has gone. */
static bool is_still_wanted(void *context, const char *activity, uint64_t done, uint64_t total)
{
	const struct value_server *server = context;

	return !server->is_open || poll(&(struct pollfd){ SOCKET, POLLIN }, 1, 0) <= 0;
}

/* *HAS_VALUES is false, and the reply says why, where they are lost. */
static struct bkt_error *go_to(struct value_server *server, uint64_t time, bool *has_values)
{
	struct timeline *timeline = &server->target.timeline;
	const char *loss;

	timeline_go(timeline, time);
	TRY(timeline_look_at(timeline, timeline_now(timeline), &loss));
	*has_values = !loss;
	if (loss)
		set_text(server->reply.text, loss);
	return NULL;
}

static const struct register_info *find_register_info(const struct layout *layout, const char *name)
{
	for (size_t i = 0; i < layout->count; i++) {
		if (strncmp(layout->registers[i].name, name, VALUE_NAME_SIZE) == 0)
			return &layout->registers[i];
	}
	return NULL;
}

static struct bkt_error *answer_register(struct value_server *server,
					 const struct value_request *request)
{
	uint8_t set[MAX_SET_SIZE];
	size_t size = sizeof(set);
	bool has_values;

	TRY(go_to(server, request->time, &has_values));
	if (!has_values)
		return NULL;

	struct thread_state state = target_thread_state(&server->target, request->thread);
	if (!server->has_layout) {
		TRY(state_get_regset(state, NT_X86_XSTATE, set, &size));
		TRY(layout_init_recorded(&server->layout, set, size));
		server->has_layout = true;
	}

	const struct register_info *info = find_register_info(&server->layout, request->name);
	if (!info)
		return error_new(BKT_ERROR_INVALID, "there is no register %.*s", VALUE_NAME_SIZE,
				 request->name);
	size = sizeof(set);
	TRY(state_get_regset(state, info->set, set, &size));
	if (info->offset + info->stored_size > size || strcmp(info->name, "orig_rax") == 0) {
		set_text(server->reply.text, "the recording does not keep that register");
		return NULL;
	}
	memset(server->bytes, 0, MAX_REGISTER_SIZE);
	if (info->decode)
		info->decode(set, server->bytes);
	else
		memcpy(server->bytes, set + info->offset, info->stored_size);
	server->reply.size = info->size;
	return NULL;
}

static struct bkt_error *read_memory(struct value_server *server, uint64_t time, uint64_t address,
				     size_t size)
{
	struct value_reply *reply = &server->reply;
	uint32_t thread;
	bool has_values;

	TRY(go_to(server, time, &has_values));
	if (!has_values)
		return NULL;
	TRY(timeline_running_thread(&server->target.timeline, &thread));

	struct thread_state state = target_thread_state(&server->target, thread);
	reply->size = state_read_memory(state, address, server->bytes, size);
	address += reply->size;
	if (reply->size < size)
		snprintf(reply->text, sizeof(reply->text), "the memory at 0x%" PRIx64 " %s",
			 address,
			 state_is_unrecorded(state, address) ? "is not in the recording"
							     : "was not mapped, or not readable");
	return NULL;
}

static struct bkt_error *describe_write(struct value_server *server,
					const struct value_request *request,
					const struct search_result *result)
{
	struct value_reply *reply = &server->reply;
	enum presence presence;

	reply->kind = REPLY_WRITE;
	reply->thread = result->thread;
	reply->address = MAX(result->address, request->address);
	reply->before = result->time - (request->direction == FORWARD);
	reply->after = reply->before + 1;
	TRY(read_memory(server, reply->after, request->address,
			MIN(request->size, (uint64_t)MAX_WRITTEN_BYTES)));
	TRY(timeline_position(&server->target.timeline, result->thread, &presence, &reply->number));
	reply->number--;
	return NULL;
}

static struct bkt_error *describe_loss(struct value_server *server, uint64_t time)
{
	struct timeline *timeline = &server->target.timeline;
	struct value_reply *reply = &server->reply;
	enum presence presence;
	uint32_t thread;

	reply->kind = REPLY_LOSS;
	reply->before = reply->after = time;
	set_text(reply->text, server->notice);
	timeline_go(timeline, time);
	TRY(timeline_running_thread(timeline, &thread));
	reply->thread = thread;
	return timeline_position(timeline, thread, &presence, &reply->number);
}

static struct bkt_error *answer_write(struct value_server *server,
				      const struct value_request *request)
{
	struct timeline *timeline = &server->target.timeline;
	bool passed_signals[NSIG];
	struct search_result result;
	struct search search = {
		.direction = request->direction,
		.from = MIN(request->time, timeline_end(timeline)),
		.to = request->direction == FORWARD ? timeline_end(timeline)
						    : timeline_start(timeline),
		.watches = &(struct watchpoint){ WATCH_WRITE, request->address, request->size },
		.watch_count = 1,
		.passed_signals = passed_signals,
	};

	memset(passed_signals, true, sizeof(passed_signals));
	TRY(timeline_search(timeline, &search, &result));
	if (result.end == SEARCH_WATCHPOINT)
		return describe_write(server, request, &result);
	if (result.end == SEARCH_LOSS)
		return describe_loss(server, result.time);
	server->reply.kind = REPLY_NO_WRITE;
	return NULL;
}

static struct bkt_error *answer(struct value_server *server, const struct value_request *request)
{
	if (!server->is_open)
		TRY(target_open(&server->target, "-", NULL));
	server->is_open = true;
	if (!target_has_values(&server->target))
		return error_new(BKT_ERROR_BAD_DATA, "the recording has lost its values");

	switch (request->kind) {
	case REQUEST_REGISTER:
		return answer_register(server, request);
	case REQUEST_MEMORY:
		return read_memory(server, request->time, request->address,
				   MIN(request->size, sizeof(server->bytes)));
	case REQUEST_WRITE:
		return answer_write(server, request);
	default:
		return error_new(BKT_ERROR_INVALID, "there is no request %" PRIu32, request->kind);
	}
}

static bool serve_request(struct value_server *server)
{
	struct value_reply *reply = &server->reply;
	struct value_request request;

	if (!value_receive(SOCKET, &request, sizeof(request)))
		return false;
	*reply = (struct value_reply){ REPLY_VALUE };

	struct bkt_error *error = answer(server, &request);
	if (error) {
		*reply = (struct value_reply){ REPLY_ERROR, error->code };
		set_text(reply->text, error->message);
	}
	error_free(error);
	return value_send(SOCKET, reply, sizeof(*reply)) &&
	       value_send(SOCKET, server->bytes, reply->size);
}

int value_server_run(void)
{
	AUTO_FREE struct value_server *server = calloc(1, sizeof(*server));

	if (!server)
		return EXIT_FAILURE;
	/* The host's pipes must reach their end when it closes them. */
	closefrom(STDERR_FILENO + 1);
	server->observer = (struct observer){ take_notice, is_still_wanted, server };
	target_init(&server->target, &server->observer);
	while (serve_request(server))
		continue;
	target_deinit(&server->target);
	layout_deinit(&server->layout);
	return EXIT_SUCCESS;
}

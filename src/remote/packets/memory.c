/* Reading and writing memory. */
#include "src/remote/server_private.h"

#include <inttypes.h>

struct bkt_error *server_need_state(struct server *server, struct thread_state *ret)
{
	struct inferior *inferior;

	TRY(server_need_inferior(server, ANY_ID, &inferior));
	if (!inferior->threads.count)
		return error_new(BKT_ERROR_INVALID, "The program is not being run.");

	struct thread_pattern selected = { inferior->pid, server->client.general.tid };
	*ret = remote_thread_state(server_find_thread(server, selected)
					   ?: inferior->threads.items[0]);
	return NULL;
}

/* The protocol has no way to say that memory was there, but is not known. */
static void explain_unreadable(struct server *server, struct thread_state state, uint64_t address)
{
	uint64_t page = align_down(address, RECORDED_PAGE_SIZE);

	if (page == server->client.explained_page || server->client.awaits_stop ||
	    !state_is_unrecorded(state, address))
		return;
	server->client.explained_page = page;
	observer_notice(server->options.observer,
			"The memory at 0x%" PRIx64
			" is unavailable: it was mapped, but the recording "
			"holds no page that the program never touched, or that others could write.",
			address);
}

struct bkt_error *handle_read_memory(struct server *server, struct request *request)
{
	uint64_t address = request_number(request);
	request_expect(request, ",");
	uint64_t wanted = request_number(request);
	uint8_t bytes[MAX_REPLY_DATA];
	struct thread_state state;

	TRY(request_end(request));
	TRY(server_need_state(server, &state));
	replay_note_memory_read(server, address, wanted);

	size_t size = state_read_memory(state, address, bytes, MIN(wanted, sizeof(bytes)));
	if (!size && wanted)
		explain_unreadable(server, state, address);
	if (!size)
		return error_new(BKT_ERROR_INVALID, "Cannot access memory at address 0x%" PRIx64,
				 address);
	packet_write_hex(server->reply.stream, bytes, size);
	return NULL;
}

static struct bkt_error *write_memory(struct server *server, struct request *request,
				      struct bkt_error *(*decode)(struct request *, byte_vector *))
{
	AUTO_VECTOR byte_vector bytes = { 0 };
	struct thread_state state;

	uint64_t address = request_number(request);
	request_expect(request, ",");
	uint64_t size = request_number(request);
	request_expect(request, ":");
	TRY(decode(request, &bytes));
	request->failed |= bytes.count != size;
	TRY(request_end(request));

	TRY(server_need_state(server, &state));
	TRY(call_note_memory_write(server, state, address));
	TRY(state_write_memory(state, address, bytes.items, size));
	return reply_ok(server);
}

struct bkt_error *handle_write_hex(struct server *server, struct request *request)
{
	return write_memory(server, request, request_hex);
}

struct bkt_error *handle_write_binary(struct server *server, struct request *request)
{
	return write_memory(server, request, request_binary);
}

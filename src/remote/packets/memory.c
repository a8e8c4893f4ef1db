/* Memory, breakpoints and watchpoints. */
#include "src/remote/server_private.h"

#include <inttypes.h>

struct bkt_error *handle_read_memory(struct server *server, struct request *request)
{
	uint64_t address = request_number(request);
	request_expect(request, ",");
	uint64_t wanted = request_number(request);
	uint8_t bytes[MAX_REPLY_DATA];
	struct inferior *inferior;

	TRY(request_end(request));
	TRY(server_need_inferior(server, ANY_ID, &inferior));

	size_t size = inferior_read_memory(inferior, address, bytes, MIN(wanted, sizeof(bytes)));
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
	struct inferior *inferior;

	uint64_t address = request_number(request);
	request_expect(request, ",");
	uint64_t size = request_number(request);
	request_expect(request, ":");
	TRY(decode(request, &bytes));
	request->failed |= bytes.count != size;
	TRY(request_end(request));

	TRY(server_need_process(server, ANY_ID, &inferior));
	if (size)
		TRY(live_write_memory(inferior->target.live, address, bytes.items, size));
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

static bool site_is_watchpoint(const struct client_site *site)
{
	return site->kind >= SITE_WRITE;
}

const struct client_site *inferior_site_at(const struct inferior *inferior, uint64_t address,
					   bool is_watchpoint)
{
	vector_for_each(site, &inferior->sites) {
		if (site_is_watchpoint(site) == is_watchpoint &&
		    address - site->address < (is_watchpoint ? site->size : 1))
			return site;
	}
	return NULL;
}

/* In a saved trace GDB finds its breakpoints by itself, and only wants to hear "OK". */
static struct bkt_error *apply(struct inferior *inferior, const struct client_site *site,
			       bool inserts)
{
	struct live *live = inferior_live(inferior);
	struct watchpoint watch = { site->kind == SITE_WRITE ? WATCH_WRITE : WATCH_ACCESS,
				    site->address, site->size };

	if (!live)
		return NULL;
	if (site_is_watchpoint(site))
		return inserts ? live_insert_watchpoint(live, watch)
			       : live_remove_watchpoint(live, watch);
	return inserts ? live_insert_breakpoint(live, site->address)
		       : live_remove_breakpoint(live, site->address);
}

void inferior_remove_sites(struct inferior *inferior)
{
	vector_for_each(site, &inferior->sites)
		error_free(apply(inferior, site, false));
	inferior->sites.count = 0;
}

static size_t find_site(const struct inferior *inferior, const struct client_site *wanted)
{
	for (size_t i = 0; i < inferior->sites.count; i++) {
		const struct client_site *site = &inferior->sites.items[i];

		if (site->kind == wanted->kind && site->address == wanted->address &&
		    (site->size == wanted->size || !site_is_watchpoint(site)))
			return i;
	}
	return inferior->sites.count;
}

/* The protocol lets a client repeat either packet. */
static struct bkt_error *change_site(struct server *server, struct request *request, bool inserts)
{
	struct client_site site;
	struct inferior *inferior;

	uint64_t kind = request_number(request);
	request_expect(request, ",");
	site.address = request_number(request);
	request_expect(request, ",");
	site.size = request_number(request);
	TRY(request_end(request));
	/* With no watchpoint for reads alone, GDB uses one for accesses and compares values. */
	if (kind > SITE_ACCESS || kind == SITE_READ)
		return NULL;
	site.kind = (enum site_kind)kind;
	TRY(server_need_inferior(server, ANY_ID, &inferior));

	size_t index = find_site(inferior, &site);
	if (inserts && index == inferior->sites.count) {
		TRY(vector_reserve(&inferior->sites, index + 1));
		TRY(apply(inferior, &site, true));
		TRY(vector_push(&inferior->sites, site));
	} else if (!inserts && index < inferior->sites.count) {
		vector_remove(&inferior->sites, index, 1);
		TRY(apply(inferior, &site, false));
	}
	return reply_ok(server);
}

struct bkt_error *handle_insert_site(struct server *server, struct request *request)
{
	return change_site(server, request, true);
}

struct bkt_error *handle_remove_site(struct server *server, struct request *request)
{
	return change_site(server, request, false);
}

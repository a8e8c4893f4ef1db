/* Z and z: the client's breakpoints and watchpoints, which go into the target's table. */
#include "src/remote/server_private.h"

/* The protocol's numbers. */
enum breakpoint_type {
	TYPE_SOFTWARE,
	TYPE_HARDWARE,
	TYPE_WRITE,
	TYPE_READ,
	TYPE_ACCESS,
};

static const enum raw_breakpoint_kind raw_kinds[] = {
	[TYPE_SOFTWARE] = RAW_SOFTWARE_BREAKPOINT, [TYPE_HARDWARE] = RAW_HARDWARE_BREAKPOINT,
	[TYPE_WRITE] = RAW_WRITE_WATCHPOINT,       [TYPE_READ] = RAW_READ_WATCHPOINT,
	[TYPE_ACCESS] = RAW_ACCESS_WATCHPOINT,
};

static void warn_of_watchpoint(struct server *server, const struct target *target)
{
	if (!target->is_saved || target_has_values(target) || server->client.knows_of_no_values)
		return;
	server->client.knows_of_no_values = true;
	observer_notice(server->options.observer,
			"This trace has no values, so no watchpoint can stop in it: that needs "
			"\"backtrail record --full\".");
}

static struct bkt_error *change_breakpoint(struct server *server, struct request *request,
					   bool inserts)
{
	struct raw_breakpoint raw = { .owner = OWNER_CLIENT };
	struct inferior *inferior;

	uint64_t type = request_number(request);
	request_expect(request, ",");
	raw.address = request_number(request);
	request_expect(request, ",");
	raw.size = request_number(request);
	TRY(request_end(request));
	/* A process has none for reads alone, so GDB uses one for accesses and compares values. */
	if (type > TYPE_ACCESS ||
	    (type == TYPE_READ && !target_has_values(&server_default_inferior(server)->target)))
		return NULL;

	raw.kind = raw_kinds[type];
	TRY(server_need_inferior(server, ANY_ID, &inferior));
	if (inserts && raw_is_watchpoint(&raw))
		warn_of_watchpoint(server, &inferior->target);
	TRY(inserts ? target_insert_breakpoint(&inferior->target, raw)
		    : target_remove_breakpoint(&inferior->target, raw));
	return reply_ok(server);
}

struct bkt_error *handle_insert_breakpoint(struct server *server, struct request *request)
{
	return change_breakpoint(server, request, true);
}

struct bkt_error *handle_remove_breakpoint(struct server *server, struct request *request)
{
	return change_breakpoint(server, request, false);
}

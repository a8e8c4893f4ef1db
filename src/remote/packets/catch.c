/* Forks and system calls. Catchpoints, and which process to follow, are the client's business. */
#include "src/remote/server_private.h"

#include "src/target/execution/catch.h"

void server_choose_fork_events(struct server *server)
{
	const struct client *client = &server->client;

	vector_for_each(inferior, &server->inferiors)
		target_catch_forks(&(*inferior)->target,
				   client->has_multiprocess && client->has_fork_events,
				   client->has_multiprocess && client->has_vfork_events);
}

void server_forget_catches(struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		target_catch_forks(&(*inferior)->target, false, false);
		error_free(target_catch_syscalls(&(*inferior)->target, false, &(u32_vector){ 0 }));
	}
}

struct bkt_error *handle_catch_syscalls(struct server *server, struct request *request)
{
	AUTO_VECTOR u32_vector numbers = { 0 };
	bool is_on = request_accept(request, "1");
	struct inferior *inferior;

	if (!is_on)
		request_expect(request, "0");
	while (is_on && !request->failed && request_accept(request, ";")) {
		uint64_t number = request_number(request);

		request->failed |= number > INT32_MAX;
		TRY(vector_push(&numbers, (uint32_t)number));
	}
	TRY(request_end(request));
	TRY(server_need_inferior(server, ANY_ID, &inferior));
	TRY(target_catch_syscalls(&inferior->target, is_on && !numbers.count, &numbers));
	return reply_ok(server);
}

static struct bkt_error *set_up_child(struct server *server, struct remote_thread *parent,
				      struct inferior *child)
{
	const struct target *from = &parent->inferior->target;

	if (!target_take_child(&parent->inferior->target, &child->target))
		return error_new(BKT_ERROR_SYSTEM, "the new process is gone");
	memcpy(child->target.signals, from->signals, sizeof(from->signals));
	memcpy(child->target.passed_signals, from->passed_signals, sizeof(from->passed_signals));
	child->forked_by = pattern_of(parent);
	TRY(inferior_sync_threads(child));
	TRY(layout_init(&child->layout, child->target.trace->isa, true));
	return vector_push(&server->inferiors, child);
}

struct bkt_error *server_add_child(struct server *server, struct remote_thread *parent)
{
	struct inferior *child;

	TRY(inferior_create(&server->observer, &child));

	struct bkt_error *error = set_up_child(server, parent, child);
	if (error) {
		error_free(target_detach(&child->target));
		inferior_destroy(child);
	}
	return error;
}

bool server_hides_child(const struct server *server, const struct inferior *child)
{
	const struct remote_thread *parent =
		child->forked_by.pid ? server_find_thread(server, child->forked_by) : NULL;

	return parent && has_queued_stop(server, parent);
}

void server_drop_unused_child(struct server *server, struct inferior *child)
{
	for (size_t i = 0; i < server->inferiors.count; i++) {
		if (server->inferiors.items[i] == child && child->forked_by.pid) {
			vector_remove(&server->inferiors, i, 1);
			inferior_destroy(child);
			return;
		}
	}
}

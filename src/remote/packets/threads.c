/* Naming, choosing and listing threads. */
#include "src/remote/server_private.h"

#include <inttypes.h>

#include "replay/base/text.h"

enum {
	THREADS_PER_REPLY = 1000
};

static int64_t request_id(struct request *request)
{
	if (request_accept(request, "-1"))
		return ALL_IDS;

	uint64_t id = request_number(request);
	request->failed |= id > INT32_MAX;
	return (int64_t)id;
}

struct thread_pattern request_thread(struct request *request)
{
	if (!request_accept(request, "p"))
		return (struct thread_pattern){ ANY_ID, request_id(request) };

	int64_t pid = request_id(request);
	return (struct thread_pattern){ pid, request_accept(request, ".") ? request_id(request)
									  : ALL_IDS };
}

static bool id_matches(int64_t wanted, int32_t id)
{
	return wanted == ALL_IDS || wanted == ANY_ID || wanted == id;
}

bool pattern_matches(struct thread_pattern pattern, const struct remote_thread *thread)
{
	return id_matches(pattern.pid, thread->inferior->pid) &&
	       id_matches(pattern.tid, thread->tid);
}

struct thread_pattern pattern_of(const struct remote_thread *thread)
{
	return (struct thread_pattern){ thread->inferior->pid, thread->tid };
}

void write_thread_id(const struct server *server, FILE *stream, int32_t pid, int32_t tid)
{
	if (server->client.has_multiprocess)
		fprintf(stream, "p%x.", pid);
	fprintf(stream, "%x", tid);
}

struct bkt_error *server_sync_threads(struct server *server)
{
	vector_for_each(inferior, &server->inferiors)
		TRY(inferior_sync_threads(*inferior));
	return NULL;
}

struct remote_thread *server_find_thread(const struct server *server, struct thread_pattern pattern)
{
	vector_for_each(inferior, &server->inferiors) {
		vector_for_each(thread, &(*inferior)->threads) {
			if (pattern_matches(pattern, *thread))
				return *thread;
		}
	}
	return NULL;
}

struct bkt_error *server_need_thread(struct server *server, struct remote_thread **ret)
{
	*ret = server_find_thread(server, server->client.general);
	return *ret ? NULL : error_new(BKT_ERROR_INVALID, "Must select a single thread.");
}

struct bkt_error *server_need_inferior(struct server *server, int64_t pid, struct inferior **ret)
{
	pid = pid == ANY_ID ? server->client.general.pid : pid;
	vector_for_each(inferior, &server->inferiors) {
		if (!(*inferior)->has_ended && id_matches(pid, (*inferior)->pid)) {
			*ret = *inferior;
			return NULL;
		}
	}
	return error_new(BKT_ERROR_INVALID, "The program is not being run.");
}

struct bkt_error *handle_select_thread(struct server *server, struct request *request)
{
	bool is_for_resuming = request_accept(request, "c");

	if (!is_for_resuming)
		request_expect(request, "g");
	struct thread_pattern pattern = request_thread(request);
	TRY(request_end(request));

	/* "Any thread" leaves the choice as it is, if that still exists. */
	const struct remote_thread *thread = server_find_thread(server, server->client.general);
	if (!thread || !pattern_matches(pattern, thread))
		thread = server_find_thread(server, pattern);

	if (is_for_resuming)
		server->client.resumed = pattern;
	else
		server->client.general = thread ? pattern_of(thread) : pattern;
	if (!thread && pattern.tid > 0)
		return error_new(BKT_ERROR_NOT_FOUND, "No such thread.");
	return reply_ok(server);
}

struct bkt_error *handle_thread_alive(struct server *server, struct request *request)
{
	struct thread_pattern pattern = request_thread(request);

	TRY(request_end(request));
	if (!server_find_thread(server, pattern))
		return error_new(BKT_ERROR_NOT_FOUND, "No such thread.");
	return reply_ok(server);
}

struct bkt_error *handle_current_thread(struct server *server, struct request *request)
{
	struct remote_thread *thread;

	TRY(server_need_thread(server, &thread));
	fputs("QC", server->reply.stream);
	write_thread_id(server, server->reply.stream, thread->inferior->pid, thread->tid);
	return NULL;
}

struct bkt_error *handle_more_threads(struct server *server, struct request *request)
{
	size_t first = server->client.listed_threads;
	size_t index = 0;

	vector_for_each(inferior, &server->inferiors) {
		vector_for_each(thread, &(*inferior)->threads) {
			if (index >= first && index < first + THREADS_PER_REPLY) {
				fputc(index == first ? 'm' : ',', server->reply.stream);
				write_thread_id(server, server->reply.stream, (*inferior)->pid,
						(*thread)->tid);
				server->client.listed_threads++;
			}
			index++;
		}
	}
	return index > first ? NULL : reply(server, "l");
}

struct bkt_error *handle_first_threads(struct server *server, struct request *request)
{
	server->client.listed_threads = 0;
	return handle_more_threads(server, request);
}

struct bkt_error *handle_thread_local_address(struct server *server, struct request *request)
{
	uint64_t base;

	struct remote_thread *thread = server_find_thread(server, request_thread(request));
	request_expect(request, ",");
	uint64_t offset = request_number(request);
	request_expect(request, ",");
	uint64_t link_map = request_number(request);
	TRY(request_end(request));
	if (!thread)
		return error_new(BKT_ERROR_NOT_FOUND, "No such thread.");
	TRY(state_thread_local_base(remote_thread_state(thread), link_map, &base));
	return reply(server, "%" PRIx64, base + offset);
}

/* GDB prints a name as it gets it, so it is made safe for a terminal first. */
static struct bkt_error *describe_thread(struct server *server, const struct remote_thread *thread)
{
	FILE *xml = server->document.stream;
	struct thread_info info;

	target_thread_info(&thread->inferior->target, thread->id, &info);
	AUTO_FREE char *name = text_escape(TEXT_TERMINAL, info.name);
	if (!name)
		return error_no_memory();

	fputs("<thread id=\"", xml);
	write_thread_id(server, xml, thread->inferior->pid, thread->tid);
	if (*name) {
		fputs("\" name=\"", xml);
		text_write(xml, TEXT_XML, name);
	}
	fputs("\"/>\n", xml);
	return NULL;
}

struct bkt_error *document_threads(struct server *server, struct request *annex)
{
	TRY(request_end(annex));
	fputs("<threads>\n", server->document.stream);
	vector_for_each(inferior, &server->inferiors) {
		vector_for_each(thread, &(*inferior)->threads)
			TRY(describe_thread(server, *thread));
	}
	fputs("</threads>\n", server->document.stream);
	return NULL;
}

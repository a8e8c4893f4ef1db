/* qXfer: documents that the client reads piece by piece. Each is made when offset 0 is read. */
#include "src/remote/server_private.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/target/program.h"
#include "src/target/state/link_map.h"

struct document_kind {
	const char *name;
	packet_handler *write;
};

static struct bkt_error *document_features(struct server *server, struct request *annex)
{
	const struct message *description = &server_default_inferior(server)->layout.description;

	request_expect(annex, "target.xml");
	TRY(request_end(annex));
	fwrite(description->text, 1, description->size, server->document.stream);
	return NULL;
}

static struct bkt_error *document_auxv(struct server *server, struct request *annex)
{
	struct inferior *inferior;

	TRY(request_end(annex));
	TRY(server_need_inferior(server, ANY_ID, &inferior));
	target_write_auxv(&inferior->target, server->document.stream);
	return NULL;
}

static void write_library(const struct trace *trace, const struct library *library, FILE *xml)
{
	struct mapping mapping = image_mapping(trace->image, library->mapping);

	fputs("<library name=\"", xml);
	text_write(xml, TEXT_XML, module_elf_path(mapping.module));
	fprintf(xml,
		"\" lmid=\"0x0\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIx64
		"\"/>\n",
		library->link_map, mapping.bias,
		mapping.bias + module_header(mapping.module).dynamic);
}

static struct bkt_error *document_libraries(struct server *server, struct request *annex)
{
	CLEANUP(library_list_deinit) struct library_list list = { 0 };
	FILE *xml = server->document.stream;
	struct thread_state state;

	TRY(request_end(annex));
	TRY(server_need_state(server, &state));
	TRY(inferior_libraries(state, &list));

	const struct trace *trace = state.target->trace;
	server->client.libraries_hash = library_list_hash(&list);
	fputs("<library-list-svr4 version=\"1.0\"", xml);
	if (list.program_link_map)
		fprintf(xml, " main-lm=\"0x%" PRIx64 "\"", list.program_link_map);
	fputs(">\n", xml);
	/* LLDB has no other way to ask for the program's file. */
	if (server->client.is_lldb && target_program_file(state.target))
		write_library(trace, &(struct library){ trace->program, list.program_link_map },
			      xml);
	vector_for_each(library, &list.libraries)
		write_library(trace, library, xml);
	fputs("</library-list-svr4>\n", xml);
	return NULL;
}

static struct bkt_error *document_program(struct server *server, struct request *annex)
{
	uint64_t pid = request_is_empty(annex) ? ANY_ID : request_number(annex);
	struct inferior *inferior;

	annex->failed |= pid > INT32_MAX;
	TRY(request_end(annex));
	TRY(server_need_inferior(server, (int64_t)pid, &inferior));

	const char *path = target_program_file(&inferior->target);
	if (!path)
		return error_new(BKT_ERROR_NOT_FOUND, "The program's file is not known.");
	fputs(path, server->document.stream);
	return NULL;
}

static struct bkt_error *document_siginfo(struct server *server, struct request *annex)
{
	struct remote_thread *thread;
	siginfo_t info;

	TRY(request_end(annex));
	TRY(server_need_thread(server, &thread));
	TRY(state_get_siginfo(remote_thread_state(thread), &info));
	call_note_siginfo_read(server, remote_thread_state(thread));
	fwrite(&info, sizeof(info), 1, server->document.stream);
	return NULL;
}

static struct bkt_error *change_siginfo(struct server *server, struct request *request)
{
	AUTO_VECTOR byte_vector bytes = { 0 };
	uint64_t offset = request_number(request);
	struct remote_thread *thread;
	siginfo_t info;

	request_expect(request, ":");
	TRY(request_binary(request, &bytes));
	request->failed |=
		!bytes.count || offset > sizeof(info) || bytes.count > sizeof(info) - offset;
	TRY(request_end(request));
	TRY(server_need_thread(server, &thread));
	TRY(state_get_siginfo(remote_thread_state(thread), &info));
	memcpy((char *)&info + offset, bytes.items, bytes.count);
	if (!call_note_siginfo_write(server, remote_thread_state(thread), &info))
		TRY(state_set_siginfo(remote_thread_state(thread), &info));
	return reply(server, "%zx", bytes.count);
}

static const struct document_kind document_kinds[] = {
	{ "features", document_features }, { "threads", document_threads },
	{ "auxv", document_auxv },         { "libraries-svr4", document_libraries },
	{ "exec-file", document_program }, { "siginfo", document_siginfo },
	{ "btrace", document_btrace },     { "btrace-conf", document_btrace_configuration },
};

static struct bkt_error *read_piece(struct server *server, const struct document_kind *kind,
				    struct request *request)
{
	struct message *document = &server->document;
	struct request annex = request_field(request, ':');
	uint64_t offset = request_number(request);
	request_expect(request, ",");
	uint64_t wanted = request_number(request);

	TRY(request_end(request));
	/* GDB reads single members of the siginfo. */
	if (offset == 0 || server->document_kind != kind || kind->write == document_siginfo) {
		server->document_kind = NULL;
		message_deinit(document);
		TRY(message_init(document));
		TRY(kind->write(server, &annex));
		TRY(message_finish(document));
		server->document_kind = kind;
	}

	offset = MIN(offset, document->size);
	size_t size = MIN(MIN(wanted, MAX_REPLY_DATA), document->size - offset);
	fputc(offset + size < document->size ? 'm' : 'l', server->reply.stream);
	packet_write_binary(server->reply.stream, document->text + offset, size);
	return NULL;
}

struct bkt_error *handle_transfer(struct server *server, struct request *request)
{
	if (request_accept(request, "siginfo:write::"))
		return change_siginfo(server, request);

	struct request name = request_field(request, ':');
	if (!request_accept(request, "read:"))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(document_kinds); i++) {
		if (request_is(name, document_kinds[i].name))
			return read_piece(server, &document_kinds[i], request);
	}
	return NULL;
}

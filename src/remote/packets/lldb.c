/* LLDB's additions to the protocol, as far as it cannot do without them. */
#include "src/remote/server_private.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/target/program.h"

enum {
	HEXADECIMAL = 16,
};

static void write_hex_field(FILE *stream, const char *name, const char *text)
{
	if (!text || !*text)
		return;
	fprintf(stream, "%s:", name);
	packet_write_hex(stream, text, strlen(text));
	fputc(';', stream);
}

static void write_machine(struct server *server, const struct inferior *inferior)
{
	static const char *const triples[] = {
		[ISA_X86_64] = "x86_64-unknown-linux-gnu", [ISA_X86_32] = "i386-unknown-linux-gnu",
		[ISA_A64] = "aarch64-unknown-linux-gnu",   [ISA_A32] = "arm-unknown-linux-gnueabi",
		[ISA_T32] = "arm-unknown-linux-gnueabi",
	};
	enum isa isa = inferior_isa(inferior);
	FILE *stream = server->reply.stream;

	write_hex_field(stream, "triple", triples[isa]);
	fprintf(stream, "ostype:linux;endian:little;ptrsize:%u;",
		(unsigned)arch_of(isa)->pointer_size);
}

struct bkt_error *handle_host_info(struct server *server, struct request *request)
{
	server->client.is_lldb = true;
	write_machine(server, server_default_inferior(server));
	/* A read of memory may have to wait for a replay. */
	return reply(server, "default_packet_timeout:600;");
}

struct bkt_error *handle_process_info(struct server *server, struct request *request)
{
	struct inferior *inferior;

	TRY(server_need_inferior(server, ANY_ID, &inferior));
	TRY(reply(server, "pid:%x;", inferior->pid));
	write_machine(server, inferior);
	return NULL;
}

/*
 * LLDB cannot follow the dynamic linker's own list backwards, and a history lacks it. Given an
 * address that cannot be read, it relies on our stop replies to say when the libraries change.
 */
struct bkt_error *handle_rendezvous(struct server *server, struct request *request)
{
	return server->shows_trace ? reply(server, "0") : NULL;
}

/* The files that a saved trace's map names may be others by now. */
static const char *region_name(struct thread_state state, uint64_t start, const char *name)
{
	const struct image *image = state.target->trace->image;

	if (!state.target->is_saved || !name || *name == '[')
		return name;
	for (mapping_id id = 1; id < image_mapping_count(image); id++) {
		struct mapping mapping = image_mapping(image, id);

		if (mapping.module && strcmp(module_path(mapping.module), name) == 0 &&
		    mapping.bias + module_header(mapping.module).start == start)
			return module_elf_path(mapping.module);
	}
	return NULL;
}

/* LINE is from a memory map. False if it lies below ADDRESS; else its region, or the hole before.
 */
static bool write_region(FILE *stream, struct thread_state state, char *line, uint64_t address)
{
	char *rest;
	uint64_t start = strtoull(line, &rest, HEXADECIMAL);
	uint64_t end = strtoull(rest + (*rest == '-'), &rest, HEXADECIMAL);

	if (end <= address)
		return false;
	if (address < start) {
		fprintf(stream, "start:%" PRIx64 ";size:%" PRIx64 ";", address, start - address);
		return true;
	}

	fprintf(stream, "start:%" PRIx64 ";size:%" PRIx64 ";permissions:", start, end - start);
	for (rest += strspn(rest, " "); *rest && *rest != ' '; rest++) {
		if (strchr("rwx", *rest))
			fputc(*rest, stream);
	}
	fputc(';', stream);
	write_hex_field(stream, "name", region_name(state, start, strpbrk(rest, "/[")));
	return true;
}

/* That is how LLDB finds the dynamic linker, in which it sets a breakpoint, and the vDSO. */
struct bkt_error *handle_memory_region(struct server *server, struct request *request)
{
	CLEANUP(message_deinit) struct message map = { 0 };
	uint64_t address = request_number(request);
	struct thread_state state;

	TRY(request_end(request));
	TRY(server_need_state(server, &state));
	/* Without values, only the regions of code are known. */
	if (server->shows_trace && !target_has_values(state.target))
		return NULL;
	TRY(message_init(&map));

	AUTO_FREE char *path = text_format("/proc/%d/maps", inferior_of(state.target)->pid);
	if (!path || !target_write_memory_map(state.target, path, map.stream))
		return error_new(BKT_ERROR_NOT_FOUND, "The memory map cannot be read.");
	TRY(message_finish(&map));
	for (char *rest = map.text, *line; (line = strsep(&rest, "\n"));) {
		if (write_region(server->reply.stream, state, line, address))
			return NULL;
	}
	return reply(server, "start:%" PRIx64 ";size:%" PRIx64 ";", address, UINT64_MAX - address);
}

static bool is_crash(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT;
}

/* LLDB refuses to go backwards while it has a signal to deliver, but not after an exception. */
static void write_exception(FILE *stream, struct remote_thread *thread, int signal)
{
	const struct target *target = &thread->inferior->target;

	if (!signal || signal == SIGTRAP || signal == SIGINT)
		return;
	/* It only mentions these, but stops for every exception. */
	if (signal == SIGCHLD || signal == SIGCONT)
		return;
	if (target_resumes_live(target, thread->id, FORWARD)) {
		if (!is_crash(signal) || !target_record_source(target))
			return;
		thread->owed_signal = signal;
		thread->owed_at = state_pc(remote_thread_state(thread));
	}

	AUTO_FREE char *description = text_format("signal %s", signal_text(signal).name);
	fputs("reason:exception;", stream);
	write_hex_field(stream, "description", description);
}

struct bkt_error *write_lldb_stop(struct server *server, FILE *stream, struct remote_thread *thread,
				  struct stop stop)
{
	CLEANUP(library_list_deinit) struct library_list list = { 0 };
	struct thread_info info;

	target_thread_info(&thread->inferior->target, thread->id, &info);
	AUTO_FREE char *name = text_escape(TEXT_TERMINAL, info.name);
	write_hex_field(stream, "hexname", name);
	write_exception(stream, thread, stop.signal);
	if (stop.reason == REASON_EXEC)
		fputs("reason:exec;", stream);
	else if (stop.reason == REASON_VFORK_DONE)
		fputs("reason:vforkdone;", stream);
	if (!server->shows_trace)
		return NULL;

	TRY(inferior_libraries(remote_thread_state(thread), &list));
	if (library_list_hash(&list) != server->client.libraries_hash)
		fputs("library:;", stream);
	return NULL;
}

/* Unless it is told that a thread has no reason to stop, LLDB takes it past a breakpoint unseen. */
struct bkt_error *handle_thread_stop(struct server *server, struct request *request)
{
	struct remote_thread *thread = server_find_thread(server, request_thread(request));

	TRY(request_end(request));
	if (!thread)
		return error_new(BKT_ERROR_NOT_FOUND, "No such thread.");

	bool is_reported = pattern_matches(server->last_stopped, thread);
	return describe_stop(server, server->reply.stream, thread,
			     is_reported ? server->last_stop : (struct stop){ 0 });
}

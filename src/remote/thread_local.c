/* Thread-local variables, such as errno. Only the C library knows where they are. */
#include "src/remote/server_private.h"

#include <elf.h>
#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/image/lookup.h"

/*
 * glibc exports a description of each field that a debugger needs. Reading those, unlike loading
 * libthread_db, works whichever version the program runs with.
 */
struct field_description {
	uint32_t bits;
	uint32_t count;
	uint32_t offset;
};

enum {
	/* An entry of the dynamic thread vector. Entry -1 counts them, and 0 holds a generation. */
	VECTOR_ENTRY_SIZE = 16,
	PROGRAM_MODULE_NUMBER = 1,
};

static struct bkt_error *read_exactly(struct inferior *inferior, uint64_t address, void *buffer,
				      size_t size)
{
	if (inferior_read_memory(inferior, address, buffer, size) == size)
		return NULL;
	return error_new(BKT_ERROR_INVALID, "Cannot access memory at address 0x%" PRIx64, address);
}

static struct bkt_error *read_word(struct inferior *inferior, uint64_t address, uint64_t *ret)
{
	return read_exactly(inferior, address, ret, sizeof(*ret));
}

static bool may_describe_fields(const struct module *module)
{
	const char *name = text_base_name(module_path(module));

	return text_starts_with(name, "libc.so") || text_starts_with(name, "libpthread");
}

static struct bkt_error *find_field(struct inferior *inferior, const char *name, uint64_t *ret)
{
	const struct trace *trace = inferior->target.trace;
	AUTO_VECTOR symbol_vector symbols = { 0 };
	struct field_description field;

	TRY(live_update_space(inferior->target.live));
	vector_for_each(range, &trace->space.ranges) {
		if (range->executable &&
		    may_describe_fields(image_mapping(trace->image, range->mapping).module))
			TRY(image_find_symbols(trace->image, range->mapping, name, &symbols));
	}
	if (!symbols.count)
		return error_new(BKT_ERROR_NOT_FOUND, "The C library has no %s.", name);
	TRY(read_exactly(inferior, symbols.items[0].address, &field, sizeof(field)));
	*ret = field.offset;
	return NULL;
}

static struct bkt_error *find_module_number(struct inferior *inferior, uint64_t link_map,
					    uint64_t *ret)
{
	uint64_t offset;

	*ret = PROGRAM_MODULE_NUMBER;
	if (!link_map)
		return NULL;
	TRY(find_field(inferior, "_thread_db_link_map_l_tls_modid", &offset));
	return read_word(inferior, link_map + offset, ret);
}

/* The ABI keeps the vector's address in the thread's control block. */
static struct bkt_error *find_vector(struct remote_thread *thread, uint64_t *ret)
{
	struct live *live = thread->inferior->target.live;
	struct live_thread *stopped = remote_thread_live(thread);
	const struct arch *arch = arch_of(thread->inferior->target.trace->isa);
	struct registers registers;
	uint64_t block = 0;
	size_t size = sizeof(block);

	TRY(remote_thread_registers(thread, &registers));
	for (unsigned i = 0; i < arch->register_count; i++) {
		if (strcmp(arch->register_names[i], "fs_base") == 0)
			return read_word(thread->inferior, registers.values[i] + sizeof(block),
					 ret);
	}
	TRY(live_get_regset(live, stopped, NT_ARM_TLS, &block, &size));
	return read_word(thread->inferior, block, ret);
}

struct bkt_error *handle_thread_local_address(struct server *server, struct request *request)
{
	uint64_t number, vector, count, block;

	struct remote_thread *thread = server_find_thread(server, request_thread(request));
	request_expect(request, ",");
	uint64_t offset = request_number(request);
	request_expect(request, ",");
	uint64_t link_map = request_number(request);
	TRY(request_end(request));
	if (!thread || !remote_thread_live(thread))
		return error_new(BKT_ERROR_NOT_FOUND, "No such thread.");

	struct inferior *inferior = thread->inferior;
	TRY(find_module_number(inferior, link_map, &number));
	TRY(find_vector(thread, &vector));
	TRY(read_word(inferior, vector - VECTOR_ENTRY_SIZE, &count));
	TRY(read_word(inferior, vector + number * VECTOR_ENTRY_SIZE, &block));
	if (!number || number > count || !block || block == UINT64_MAX)
		return error_new(BKT_ERROR_NOT_FOUND, "The thread has not used this storage yet.");
	return reply(server, "%" PRIx64, block + offset);
}

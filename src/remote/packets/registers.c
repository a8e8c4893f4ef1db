/* Reading and writing registers. What the target does not know is sent as unavailable. */
#include "src/remote/server_private.h"

#include "replay/base/text.h"

/* A thread's registers, with the kernel's set that was used last. */
struct access {
	struct remote_thread *thread;
	struct thread_state state;
	const struct layout *layout;
	bool needs_numbers; /* The client would show "xx" as the number 0xcc. */
	struct registers general;

	unsigned set;
	uint8_t bytes[MAX_SET_SIZE];
	size_t size;
	bool is_changed;
};

static struct bkt_error *access_init(struct access *access, struct server *server)
{
	access->set = 0;
	access->size = 0;
	access->is_changed = false;
	TRY(server_need_thread(server, &access->thread));
	access->layout = &access->thread->inferior->layout;
	access->needs_numbers = server->client.is_lldb;
	access->state = remote_thread_state(access->thread);
	return state_get_registers(access->state, &access->general);
}

static struct bkt_error *store_set(struct access *access)
{
	if (!access->is_changed)
		return NULL;

	access->is_changed = false;
	if (access->layout->prepare_set)
		access->layout->prepare_set(access->set, access->bytes);
	return state_set_regset(access->state, access->set, access->bytes, access->size);
}

/* Leaves the size at 0 if the thread has no such set. */
static struct bkt_error *load_set(struct access *access, unsigned set)
{
	if (access->set == set)
		return NULL;
	TRY(store_set(access));

	access->set = set;
	access->size = sizeof(access->bytes);
	struct bkt_error *error =
		state_get_regset(access->state, set, access->bytes, &access->size);
	if (error)
		access->size = 0;
	error_free(error);
	return NULL;
}

static bool find_general(const struct inferior *inferior, const struct registers *general,
			 const char *name, uint64_t *ret)
{
	const struct arch *arch = arch_of(inferior->target.trace->isa);

	for (unsigned i = 0; i < arch->register_count; i++) {
		if (strcmp(arch->register_names[i], name) == 0) {
			*ret = general->values[i];
			return general->known >> i & 1;
		}
	}
	return false;
}

static struct bkt_error *get(struct access *access, const struct register_info *info,
			     uint8_t value[MAX_REGISTER_SIZE], bool *is_known)
{
	const struct inferior *inferior = access->thread->inferior;
	uint64_t word = 0;

	memset(value, 0, MAX_REGISTER_SIZE);
	TRY(load_set(access, info->set));
	/* A history has no register sets, but knows some of the general registers. */
	if (!access->size) {
		*is_known = find_general(inferior, &access->general, info->name, &word);
		memcpy(value, &word, sizeof(word));
		return NULL;
	}

	*is_known = info->offset + info->stored_size <= access->size;
	if (*is_known && info->decode)
		info->decode(access->bytes, value);
	else if (*is_known)
		memcpy(value, access->bytes + info->offset, info->stored_size);
	return NULL;
}

static struct bkt_error *put(struct access *access, const struct register_info *info,
			     const uint8_t *value)
{
	uint8_t old[MAX_REGISTER_SIZE];
	bool is_known;

	TRY(get(access, info, old, &is_known));
	if (!is_known || !access->size)
		return error_new(BKT_ERROR_INVALID, "Cannot write register %s.", info->name);
	if (memcmp(old, value, info->size) == 0)
		return NULL;

	access->is_changed = true;
	if (info->encode)
		info->encode(access->bytes, value);
	else
		memcpy(access->bytes + info->offset, value, info->stored_size);
	return NULL;
}

static struct bkt_error *write_value(struct access *access, const struct register_info *info,
				     FILE *stream)
{
	uint8_t value[MAX_REGISTER_SIZE];
	bool is_known;

	TRY(get(access, info, value, &is_known));
	if (!is_known && access->needs_numbers)
		return error_new(BKT_ERROR_NOT_FOUND, "Register %s is unavailable.", info->name);
	if (is_known)
		packet_write_hex(stream, value, info->size);
	for (unsigned i = 0; !is_known && i < info->size; i++)
		fputs("xx", stream);
	return NULL;
}

/* A GDB that cannot read our description takes no more than these. Others ask for the rest. */
struct bkt_error *handle_read_registers(struct server *server, struct request *request)
{
	struct access access;

	TRY(request_end(request));
	TRY(access_init(&access, server));
	for (size_t i = 0; i < access.layout->default_count; i++)
		TRY(write_value(&access, &access.layout->registers[i], server->reply.stream));
	return NULL;
}

struct bkt_error *handle_read_register(struct server *server, struct request *request)
{
	uint64_t number = request_number(request);
	struct access access;

	TRY(access_init(&access, server));
	request->failed |= number >= access.layout->count;
	TRY(request_end(request));
	/* LLDB's first read only tries the packet. After an error it would never use it again. */
	access.needs_numbers &= server->client.has_read_register;
	server->client.has_read_register = true;
	return write_value(&access, &access.layout->registers[number], server->reply.stream);
}

/* The rest of REQUEST holds exactly the registers from FIRST up to END. */
static struct bkt_error *put_values(struct access *access, struct request *request, size_t first,
				    size_t end)
{
	const struct register_info *registers = access->layout->registers;
	AUTO_VECTOR byte_vector values = { 0 };
	size_t size = 0;

	for (size_t i = first; i < end; i++)
		size += registers[i].size;
	TRY(request_hex(request, &values));
	request->failed |= values.count != size;
	TRY(request_end(request));

	for (size_t i = first, offset = 0; i < end; offset += registers[i++].size)
		TRY(put(access, &registers[i], values.items + offset));
	return store_set(access);
}

struct bkt_error *handle_write_registers(struct server *server, struct request *request)
{
	struct access access;

	TRY(access_init(&access, server));
	TRY(put_values(&access, request, 0, access.layout->default_count));
	return reply_ok(server);
}

struct bkt_error *handle_write_register(struct server *server, struct request *request)
{
	uint64_t number = request_number(request);
	struct access access;

	request_expect(request, "=");
	TRY(access_init(&access, server));
	if (number >= access.layout->count)
		return error_new(BKT_ERROR_INVALID, "No such register.");
	TRY(put_values(&access, request, number, number + 1));
	return reply_ok(server);
}

struct bkt_error *write_expedited_registers(FILE *stream, struct remote_thread *thread)
{
	const struct layout *layout = &thread->inferior->layout;
	struct registers general;

	TRY(state_get_registers(remote_thread_state(thread), &general));
	for (size_t i = 0; i < layout->count; i++) {
		const struct register_info *info = &layout->registers[i];
		uint64_t value;

		if (!text_ends_with(info->type, "_ptr") ||
		    !find_general(thread->inferior, &general, info->name, &value))
			continue;
		fprintf(stream, "%02zx:", i);
		packet_write_hex(stream, &value, info->size);
		fputc(';', stream);
	}
	return NULL;
}

/* Thread-local variables, such as errno. Only the C library knows where they are. */
#include "src/target/state/thread_state.h"

#include <elf.h>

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

static struct bkt_error *read_word(struct thread_state state, uint64_t address, uint64_t *ret)
{
	return state_read_exactly(state, address, ret, sizeof(*ret));
}

static bool may_describe_fields(const struct module *module)
{
	const char *name = text_base_name(module_path(module));

	return text_starts_with(name, "libc.so") || text_starts_with(name, "libpthread");
}

static struct bkt_error *find_field(struct thread_state state, const char *name, uint64_t *ret)
{
	const struct trace *trace = state.target->trace;
	AUTO_VECTOR symbol_vector symbols = { 0 };
	struct field_description field;

	TRY(target_update_space(state.target));

	const struct space *space = state_space(state);
	vector_for_each(range, &space->ranges) {
		if (range->executable &&
		    may_describe_fields(image_mapping(trace->image, range->mapping).module))
			TRY(image_find_symbols(trace->image, range->mapping, name, &symbols));
	}
	if (!symbols.count)
		return error_new(BKT_ERROR_NOT_FOUND, "The C library has no %s.", name);
	TRY(state_read_exactly(state, symbols.items[0].address, &field, sizeof(field)));
	*ret = field.offset;
	return NULL;
}

static struct bkt_error *find_module_number(struct thread_state state, uint64_t link_map,
					    uint64_t *ret)
{
	uint64_t offset;

	*ret = PROGRAM_MODULE_NUMBER;
	if (!link_map)
		return NULL;
	TRY(find_field(state, "_thread_db_link_map_l_tls_modid", &offset));
	return read_word(state, link_map + offset, ret);
}

/* The ABI keeps the vector's address in the thread's control block. */
static struct bkt_error *find_vector(struct thread_state state, uint64_t *ret)
{
	const struct arch *arch = arch_of(state.target->trace->isa);
	struct registers registers;
	uint64_t control_block = 0;
	size_t size = sizeof(control_block);

	TRY(state_get_registers(state, &registers));
	for (unsigned i = 0; i < arch->register_count; i++) {
		if (strcmp(arch->register_names[i], "fs_base") == 0)
			return read_word(state, registers.values[i] + sizeof(control_block), ret);
	}
	TRY(state_get_regset(state, NT_ARM_TLS, &control_block, &size));
	return read_word(state, control_block, ret);
}

struct bkt_error *state_thread_local_base(struct thread_state state, uint64_t link_map,
					  uint64_t *ret)
{
	uint64_t number, vector, count;

	TRY(find_module_number(state, link_map, &number));
	TRY(find_vector(state, &vector));
	TRY(read_word(state, vector - VECTOR_ENTRY_SIZE, &count));
	TRY(read_word(state, vector + number * VECTOR_ENTRY_SIZE, ret));
	if (!number || number > count || !*ret || *ret == UINT64_MAX)
		return error_new(BKT_ERROR_NOT_FOUND, "The thread has not used this storage yet.");
	return NULL;
}

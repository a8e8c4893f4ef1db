#include "src/target/state/link_map.h"

#include <elf.h>

enum {
	/* The memory is the program's, and its lists may have no end. */
	MAX_DYNAMIC_ENTRIES = 1024,
	MAX_LIBRARIES = 64 * 1024,
};

/* The beginnings of struct r_debug and struct link_map in a 64-bit program. */
struct rendezvous {
	uint64_t version;
	uint64_t first;
};

struct link_entry {
	uint64_t bias;
	uint64_t name;
	uint64_t dynamic;
	uint64_t next;
};

static bool read_all(struct thread_state state, uint64_t address, void *buffer, size_t size)
{
	return address && state_read_memory(state, address, buffer, size) == size;
}

static uint64_t find_first_entry(struct thread_state state)
{
	const struct trace *trace = state.target->trace;
	struct mapping program = image_mapping(trace->image, trace->program);
	uint64_t dynamic = program.module ? module_header(program.module).dynamic : 0;
	struct rendezvous rendezvous;
	Elf64_Dyn entry;

	for (size_t i = 0; dynamic && i < MAX_DYNAMIC_ENTRIES; i++) {
		if (!read_all(state, program.bias + dynamic + i * sizeof(entry), &entry,
			      sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == DT_DEBUG &&
		    read_all(state, entry.d_un.d_ptr, &rendezvous, sizeof(rendezvous)))
			return rendezvous.first;
	}
	return 0;
}

static struct bkt_error *add_library(const struct trace *trace, struct library library,
				     struct library_list *list)
{
	struct module *module = image_mapping(trace->image, library.mapping).module;

	if (library.mapping == trace->program || !module || !module_elf_path(module))
		return NULL;
	return vector_push(&list->libraries, library);
}

static struct bkt_error *list_linked(struct thread_state state, struct library_list *list)
{
	const struct space *space = state_space(state);
	uint64_t address = list->program_link_map = find_first_entry(state);
	struct link_entry entry;

	for (size_t i = 0; i < MAX_LIBRARIES && read_all(state, address, &entry, sizeof(entry));
	     i++, address = entry.next) {
		struct library library = { space_mapping_at(space, entry.dynamic), address };

		TRY(add_library(state.target->trace, library, list));
	}
	return NULL;
}

static struct bkt_error *list_mapped(struct thread_state state, struct library_list *list)
{
	CLEANUP(hash_map_deinit) struct hash_map listed = { 0 };
	const struct space *space = state_space(state);

	vector_for_each(range, &space->ranges) {
		if (hash_map_get(&listed, range->mapping))
			continue;
		TRY(hash_map_put(&listed, range->mapping, true));
		TRY(add_library(state.target->trace,
				(struct library){ range->mapping, range->mapping }, list));
	}
	return NULL;
}

struct bkt_error *state_libraries(struct thread_state state, struct library_list *ret)
{
	if (state_has_values(state))
		TRY(list_linked(state, ret));
	return ret->libraries.count ? NULL : list_mapped(state, ret);
}

static bool can_add(struct thread_state state, const struct library_list *list, mapping_id id)
{
	struct mapping mapping = image_mapping(state.target->trace->image, id);
	struct module_header header = module_header(mapping.module);
	const struct space *space = state_space(state);

	vector_for_each(library, &list->libraries) {
		if (library->mapping == id)
			return false;
	}

	size_t next = space_index_from(space, mapping.bias + header.start);
	return next == space->ranges.count || space->ranges.items[next].mapping == id ||
	       space->ranges.items[next].start >= mapping.bias + header.end;
}

struct bkt_error *state_add_later_libraries(struct thread_state state,
					    const struct library_list *later,
					    struct library_list *list)
{
	vector_for_each(library, &later->libraries) {
		if (can_add(state, list, library->mapping))
			TRY(vector_push(&list->libraries, *library));
	}
	list->program_link_map = list->program_link_map ?: later->program_link_map;
	return NULL;
}

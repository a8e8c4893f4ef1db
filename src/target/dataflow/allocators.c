#include "src/target/dataflow/allocators.h"

#include <fnmatch.h>

#include "replay/image/readable/short_name.h"
#include "replay/image/scan.h"
#include "src/target/dataflow/x86/operands.h"

enum {
	MAX_TAIL_CALLS = 6, /* In a row. */
	ADDRESS_BITS = 64,
};

/* Rust's symbols are plain in older releases, and mangled in newer ones. */
static const struct allocator known_allocators[] = {
	{ "malloc", "malloc", .size = 1 },
	{ "calloc", "calloc", .count = 1, .size = 2 },
	{ "realloc", "realloc", .freed = 1, .size = 2, .is_wrapper = true },
	{ "reallocarray", "reallocarray", .freed = 1, .count = 2, .size = 3, .is_wrapper = true },
	{ "aligned_alloc", "aligned_alloc", .size = 2 },
	{ "memalign", "memalign", .size = 2 },
	{ "posix_memalign", "posix_memalign", .out = 1, .size = 3 },
	{ "valloc", "valloc", .size = 1 },
	{ "pvalloc", "pvalloc", .size = 1 },
	{ "free", "free", .freed = 1 },
	{ "_Znwm", "operator new", .size = 1 },
	{ "_Znwm[RS][Kt]*_t", "operator new", .size = 1 },
	{ "_Znam", "operator new[]", .size = 1 },
	{ "_Znam[RS][Kt]*_t", "operator new[]", .size = 1 },
	{ "_ZdlPv", "operator delete", .freed = 1, .is_wrapper = true },
	{ "_ZdlPvm", "operator delete", .freed = 1, .is_wrapper = true },
	{ "_ZdlPv*St11align_val_t", "operator delete", .freed = 1, .is_wrapper = true },
	{ "_ZdaPv", "operator delete[]", .freed = 1, .is_wrapper = true },
	{ "_ZdaPvm", "operator delete[]", .freed = 1, .is_wrapper = true },
	{ "_ZdaPv*St11align_val_t", "operator delete[]", .freed = 1, .is_wrapper = true },
	{ "_*_rust_alloc", "__rust_alloc", .size = 1 },
	{ "_*_rust_alloc_zeroed", "__rust_alloc_zeroed", .size = 1 },
	{ "_*_rust_realloc", "__rust_realloc", .freed = 1, .size = 4, .is_wrapper = true },
	{ "_*_rust_dealloc", "__rust_dealloc", .freed = 1, .is_wrapper = true },
};

/* The encodings of rax, for no argument, and of rdi, rsi, rdx and rcx. */
static const uint8_t argument_registers[] = { 0, 7, 6, 2, 1 };

struct search {
	struct trace *trace;
	struct allocators *found;
	mapping_id mapping;
	/* The functions that return for an allocator, with that. */
	struct hash_map returning;
};

void allocators_deinit(struct allocators *allocators)
{
	vector_deinit(&allocators->probes);
	vector_deinit(&allocators->meanings);
	hash_map_deinit(&allocators->indices);
}

const struct allocator_probe *allocators_probe_at(const struct allocators *allocators,
						  uint64_t address)
{
	uint64_t index = hash_map_get(&allocators->indices, address);

	return index ? &allocators->meanings.items[index - 1] : NULL;
}

static struct bkt_error *add_probe(struct allocators *allocators, struct probe probe,
				   struct allocator_probe meaning)
{
	if (hash_map_get(&allocators->indices, probe.address))
		return NULL;
	TRY(vector_push(&allocators->probes, probe));
	TRY(vector_push(&allocators->meanings, meaning));
	return hash_map_put(&allocators->indices, probe.address, allocators->probes.count);
}

static struct bkt_error *add_returning(struct search *search, mapping_id mapping, uint64_t address,
				       const struct allocator *allocator)
{
	struct image *image = search->trace->image;
	function_id function;
	uint64_t limit;

	TRY(image_function_at(image, mapping, address, &function, &limit));
	if (!image_function(image, function).start || hash_map_get(&search->returning, function))
		return NULL;
	return hash_map_put(&search->returning, function, (uintptr_t)allocator);
}

/* Most names differ at once, and fnmatch() is slow to find that out. */
static bool may_match(const char *pattern, const char *name)
{
	if (pattern[1] == '*')
		return *name == '_' && name[1] != 'Z';
	return name[0] == pattern[0] && name[1] == pattern[1] && name[2] == pattern[2];
}

static struct bkt_error *visit_function(void *context, const char *name, uint64_t address)
{
	struct search *search = context;

	for (size_t i = 0; i < ARRAY_SIZE(known_allocators); i++) {
		const struct allocator *allocator = &known_allocators[i];

		if (!may_match(allocator->pattern, name) ||
		    fnmatch(allocator->pattern, name, 0) != 0)
			continue;

		struct probe probe = {
			address + image_mapping(search->trace->image, search->mapping).bias,
			{ argument_registers[allocator->freed ?: allocator->out],
			  argument_registers[allocator->size],
			  argument_registers[allocator->count] },
		};
		TRY(add_probe(search->found, probe,
			      (struct allocator_probe){ PROBE_ENTRY, allocator }));
		if (!allocator->size)
			return NULL;
		return add_returning(search, search->mapping, probe.address, allocator);
	}
	return NULL;
}

/* calloc() ends by jumping to memset(), which returns its first argument. */
static struct bkt_error *look_at_jump(struct search *search, mapping_id mapping,
				      const struct decoded_insn *insn,
				      const struct allocator *allocator)
{
	uint64_t target = insn->pc + insn->info.length + insn->operands[0].imm.value.u;
	struct image *image = search->trace->image;
	function_id function;
	uint64_t limit;

	TRY(image_function_at(image, mapping, target, &function, &limit));
	if (insn->info.mnemonic == ZYDIS_MNEMONIC_JMP &&
	    strstr(image_callee_short_name(image, function), "memset"))
		return add_probe(search->found,
				 (struct probe){ insn->pc, { argument_registers[1] } },
				 (struct allocator_probe){ PROBE_RETURN, allocator });
	return add_returning(search, mapping, target, allocator);
}

static struct bkt_error *look_at_insn(struct search *search, mapping_id mapping,
				      const struct decoded_insn *insn,
				      const struct allocator *allocator)
{
	const ZydisDecodedOperand *to = &insn->operands[0];
	const ZydisDecodedOperand *from = &insn->operands[1];
	ZydisInstructionCategory category = insn->info.meta.category;

	if (insn->info.mnemonic == ZYDIS_MNEMONIC_RET)
		return add_probe(search->found, (struct probe){ insn->pc },
				 (struct allocator_probe){ PROBE_RETURN, allocator });
	if ((category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR) &&
	    to->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return look_at_jump(search, mapping, insn, allocator);
	if (!allocator->out || insn->info.mnemonic != ZYDIS_MNEMONIC_MOV ||
	    !operand_is_memory(to) || to->size != ADDRESS_BITS || to->mem.index ||
	    !zydis_register_place(to->mem.base).kind || from->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return NULL;

	struct probe probe = {
		insn->pc, { ZydisRegisterGetId(from->reg.value), ZydisRegisterGetId(to->mem.base) }
	};
	return add_probe(search->found, probe,
			 (struct allocator_probe){ PROBE_STORE, allocator, to->mem.disp.value });
}

/* Only code that ran matters, and the history has all of that. */
static struct bkt_error *look_at_runs(struct search *search)
{
	const struct run_table *runs = search->trace->runs;

	for (run_id id = 1; id < run_table_end(runs); id++) {
		uintptr_t allocator =
			hash_map_get(&search->returning, run_table_function(runs, id));

		if (!allocator || run_table_is_mark(runs, id))
			continue;

		struct run run = run_table_run(runs, id);
		for (size_t i = 0, offset = 0; i < run.count; offset += run.sizes[i++]) {
			struct decoded_insn insn;

			if (decode_insn(run.code + offset, run.sizes[i], run.address + offset,
					&insn))
				TRY(look_at_insn(search, run.mapping, &insn,
						 (const struct allocator *)allocator));
		}
	}
	return NULL;
}

static struct bkt_error *find_all(struct search *search)
{
	struct trace *trace = search->trace;

	vector_for_each(range, &trace->space.ranges) {
		struct module *module = image_mapping(trace->image, range->mapping).module;

		if (!range->executable || !module || range->mapping == search->mapping)
			continue;
		search->mapping = range->mapping;
		TRY(module_scan_functions(module, visit_function, search));
	}
	for (size_t round = 0, known = 0; round < MAX_TAIL_CALLS && known < search->returning.count;
	     round++) {
		known = search->returning.count;
		TRY(look_at_runs(search));
	}
	return NULL;
}

struct bkt_error *allocators_find(struct trace *trace, struct allocators *ret)
{
	struct search search = { trace, ret };
	struct bkt_error *error = find_all(&search);

	hash_map_deinit(&search.returning);
	return error;
}

#include "replay/compare/compared_code.h"

#include <limits.h>

#include "replay/base/text.h"
#include "replay/image/readable/short_name.h"

enum {
	/* A position has the address at the bottom, and leaves a byte at the top for a count. */
	ADDRESS_BITS = 40,
	BUILD_BITS = 16,
	MAX_BUILDS = (1 << BUILD_BITS) - 1,
	PROGRAM_BUILD = 1,
};

typedef VECTOR(const struct module *) module_vector;

static const struct module *module_of(const struct compared_code *code, mapping_id mapping)
{
	return image_mapping(code->trace->image, mapping).module;
}

static const char *file_name(const struct module *module)
{
	return text_base_name(module_path(module));
}

/* Without build IDs this is only a first test: check_same_bytes() follows. */
static bool is_same_build(const struct module *one, const struct module *other)
{
	struct build_id ids[] = { module_build_id(one), module_build_id(other) };
	struct module_header headers[] = { module_header(one), module_header(other) };

	if (ids[0].size || ids[1].size)
		return ids[0].size == ids[1].size &&
		       memcmp(ids[0].bytes, ids[1].bytes, ids[0].size) == 0;
	return headers[0].entry == headers[1].entry && headers[0].start == headers[1].start &&
	       headers[0].end == headers[1].end;
}

static struct bkt_error *other_build(const struct compared_code sides[SIDES],
				     const struct module *one, const struct module *other)
{
	return error_new(BKT_ERROR_INVALID, "%s in %s and %s in %s are not the same build",
			 module_path(one), sides[0].name, module_path(other), sides[1].name);
}

static uint32_t find_build(const module_vector *builds, const struct module *module)
{
	for (size_t i = 0; i < builds->count; i++) {
		const struct module *known = builds->items[i];

		if (known && is_same_build(known, module) &&
		    (module_build_id(module).size ||
		     strcmp(file_name(known), file_name(module)) == 0))
			return i + 1;
	}
	return 0;
}

static struct bkt_error *number_builds(struct compared_code *code, module_vector *builds)
{
	const struct module *program = module_of(code, code->trace->program);

	for (mapping_id id = 0; id < image_mapping_count(code->trace->image); id++) {
		const struct module *module = module_of(code, id);
		uint32_t build = 0;

		if (module && module_kind(module) != MODULE_GENERATED) {
			build = module == program ? PROGRAM_BUILD : find_build(builds, module);
			if (!build && builds->count < MAX_BUILDS) {
				TRY(vector_push(builds, module));
				build = builds->count;
			}
		}
		TRY(vector_push(&code->builds, build));
	}
	return NULL;
}

code_position compared_position(const struct compared_code *code, mapping_id mapping,
				uint64_t address)
{
	uint64_t build = mapping < code->builds.count ? code->builds.items[mapping] : 0;
	uint64_t own_address = address - image_mapping(code->trace->image, mapping).bias;

	if (!build)
		return code->side;
	return build << ADDRESS_BITS | (own_address & (((uint64_t)1 << ADDRESS_BITS) - 1));
}

/* KNOWN has the keys that both sides have given out. Those below SIDES match nothing. */
static struct bkt_error *key_runs(struct compared_code *code, struct hash_map *known)
{
	const struct run_table *runs = code->trace->runs;

	for (run_id id = 0; id < run_table_end(runs); id++) {
		code_position position = code->side;
		uint32_t key = code->side;

		if (!run_table_is_mark(runs, id)) {
			struct run run = run_table_run(runs, id);
			position = compared_position(code, run.mapping, run.address);

			uint64_t content = position | (uint64_t)run.count
							      << (ADDRESS_BITS + BUILD_BITS);

			if (position >= SIDES && run.count) {
				key = hash_map_get(known, content) ?: known->count + SIDES;
				TRY(hash_map_put(known, content, key));
			}
		}
		TRY(vector_push(&code->keys, key));
		TRY(vector_push(&code->positions, position));
		TRY(vector_push(&code->ownership, OWNERSHIP_UNKNOWN));
	}
	return NULL;
}

/* BYTES has a hash of each instruction of the first side, by position, for the second to check. */
static struct bkt_error *check_run_bytes(const struct compared_code sides[SIDES], size_t side,
					 struct run run, struct hash_map *bytes)
{
	const struct module *module = module_of(&sides[side], run.mapping);
	code_position position = compared_position(&sides[side], run.mapping, run.address);

	if (position < SIDES || module_build_id(module).size || module_kind(module) != MODULE_FILE)
		return NULL;
	for (uint32_t i = 0; i < run.count; position += run.sizes[i], run.code += run.sizes[i++]) {
		uint64_t hash = hash_bytes(run.code, run.sizes[i], 0) | 1;

		if (side == 0)
			TRY(hash_map_put(bytes, position, hash));
		else if ((hash_map_get(bytes, position) ?: hash) != hash)
			return other_build(sides, module, module);
	}
	return NULL;
}

static struct bkt_error *check_same_bytes(const struct compared_code sides[SIDES])
{
	CLEANUP(hash_map_deinit) struct hash_map bytes = { 0 };

	for (size_t side = 0; side < SIDES; side++) {
		const struct run_table *runs = sides[side].trace->runs;

		for (run_id id = 1; id < run_table_end(runs); id++) {
			if (!run_table_is_mark(runs, id))
				TRY(check_run_bytes(sides, side, run_table_run(runs, id), &bytes));
		}
	}
	return NULL;
}

static bool has_own_code(const struct compared_code *code, mapping_id mapping)
{
	const struct run_table *runs = code->trace->runs;

	for (run_id id = 1; id < run_table_end(runs); id++) {
		if (!run_table_is_mark(runs, id) && run_table_run(runs, id).mapping == mapping &&
		    compared_is_own(code, mapping, run_table_run(runs, id).address))
			return true;
	}
	return false;
}

static bool has_build(const struct compared_code *code, uint32_t build)
{
	vector_for_each(known, &code->builds) {
		if (*known == build)
			return true;
	}
	return false;
}

/* A library that is compared must not have been replaced by another of its name. */
static struct bkt_error *check_libraries(const struct compared_code sides[SIDES])
{
	for (mapping_id first = 0; first < sides[0].builds.count; first++) {
		uint32_t build = sides[0].builds.items[first];

		if (!build || has_build(&sides[1], build))
			continue;
		for (mapping_id second = 0; second < sides[1].builds.count; second++) {
			const struct module *one = module_of(&sides[0], first);
			const struct module *other = module_of(&sides[1], second);

			if (other && strcmp(file_name(one), file_name(other)) == 0 &&
			    has_own_code(&sides[0], first))
				return other_build(sides, one, other);
		}
	}
	return NULL;
}

struct bkt_error *compared_code_init(struct compared_code sides[SIDES])
{
	const struct module *one = module_of(&sides[0], sides[0].trace->program);
	const struct module *other = module_of(&sides[1], sides[1].trace->program);
	CLEANUP(hash_map_deinit) struct hash_map keys = { 0 };
	AUTO_VECTOR module_vector builds = { 0 };

	if (!one || !other)
		return error_new(BKT_ERROR_INVALID, "%s does not say which program it is of",
				 sides[one != NULL].name);
	if (!is_same_build(one, other))
		return other_build(sides, one, other);
	TRY(vector_push(&builds, one));
	for (size_t side = 0; side < SIDES; side++) {
		TRY(number_builds(&sides[side], &builds));
		TRY(key_runs(&sides[side], &keys));
	}
	TRY(check_same_bytes(sides));
	return check_libraries(sides);
}

void compared_code_deinit(struct compared_code *code)
{
	vector_deinit(&code->builds);
	vector_deinit(&code->keys);
	vector_deinit(&code->positions);
	vector_deinit(&code->ownership);
	hash_map_deinit(&code->own_insns);
}

bool compared_line_at(const struct compared_code *code, mapping_id mapping, uint64_t address,
		      struct own_line *ret)
{
	struct image *image = code->trace->image;
	function_id function = 0;
	uint64_t limit;

	if (compared_position(code, mapping, address) < SIDES)
		return false;
	if (!code->owns_libraries)
		return image_own_line_at(image, mapping, address, ret);

	error_free(image_function_at(image, mapping, address, &function, &limit));
	ret->function = image_function_short_name(image, function);
	if (!image_line_at(image, mapping, address, &ret->source))
		ret->source = (struct source_line){ 0 };
	return true;
}

bool compared_is_own(const struct compared_code *code, mapping_id mapping, uint64_t address)
{
	struct source_line innermost;
	struct own_line own;

	if (code->owns_libraries)
		return compared_position(code, mapping, address) >= SIDES;
	return compared_line_at(code, mapping, address, &own) &&
	       (!image_line_at(code->trace->image, mapping, address, &innermost) ||
		(innermost.line == own.source.line && innermost.path == own.source.path));
}

static uint64_t insn_key(run_id id, uint32_t index)
{
	return (uint64_t)id << CHAR_BIT | index;
}

struct bkt_error *compared_ownership(struct compared_code *code, run_id id, enum ownership *ret)
{
	*ret = code->ownership.items[id];
	if (*ret != OWNERSHIP_UNKNOWN)
		return NULL;

	struct run run = run_table_run(code->trace->runs, id);
	bool is_own[UINT8_MAX + 1];
	uint32_t owned = 0;

	for (uint32_t i = 0; i < run.count; run.address += run.sizes[i++]) {
		is_own[i] = compared_is_own(code, run.mapping, run.address);
		owned += is_own[i];
	}
	*ret = !owned ? OWNERSHIP_NONE : owned == run.count ? OWNERSHIP_ALL : OWNERSHIP_SOME;
	for (uint32_t i = 0; *ret == OWNERSHIP_SOME && i < run.count; i++) {
		if (is_own[i])
			TRY(hash_map_put(&code->own_insns, insn_key(id, i), true));
	}
	code->ownership.items[id] = *ret;
	return NULL;
}

bool compared_owns_insn(const struct compared_code *code, run_id id, uint32_t index)
{
	if (code->ownership.items[id] == OWNERSHIP_SOME)
		return hash_map_get(&code->own_insns, insn_key(id, index));
	return code->ownership.items[id] == OWNERSHIP_ALL;
}

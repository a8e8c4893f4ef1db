#include "replay/decode/block_cache.h"

enum {
	/* No compiler makes as much code without a branch; damaged trace may claim it. */
	MAX_BLOCK_BYTES = 16 << 20,
	READ_AHEAD = 256,
};

/* A block's instructions, as they are read into the cache's CODE and SIZES. */
struct reading {
	struct block_cache *cache;
	const struct space *space;
	const struct block *block;
	size_t size;
	enum insn_kind last;
	enum block_fault fault;
};

void block_cache_deinit(struct block_cache *cache)
{
	vector_deinit(&cache->blocks);
	vector_deinit(&cache->ids);
	hash_map_deinit(&cache->index);
	vector_deinit(&cache->code);
	vector_deinit(&cache->sizes);
}

size_t space_read_code(struct image *image, const struct space *space, uint64_t address,
		       void *buffer, size_t size)
{
	size_t done = 0;

	while (done < size) {
		const struct space_range *range = space_find(space, address + done);
		if (!range)
			break;

		size_t wanted = MIN(size - done, range->end - (address + done));
		size_t got = image_read(image, range->mapping, address + done,
					(uint8_t *)buffer + done, wanted);
		if (!got)
			break;
		done += got;
	}
	return done;
}

static bool is_complete(const struct reading *reading)
{
	const struct block *block = reading->block;

	if (block->count)
		return reading->cache->sizes.count == block->count;
	return reading->size >= block->end - block->address + block->branches_at_end;
}

/* On x86, these never go on to the next instruction. */
static bool always_leaves(enum insn_kind kind)
{
	return kind >= INSN_JUMP && kind <= INSN_RETURN;
}

static struct bkt_error *read_insn(struct reading *reading)
{
	const struct block *block = reading->block;
	byte_vector *code = &reading->cache->code;
	struct insn insn;

	if (code->count - reading->size < MAX_INSN_SIZE) {
		TRY(vector_reserve(code, code->count + READ_AHEAD));
		code->count += space_read_code(reading->cache->trace->image, reading->space,
					       block->address + code->count,
					       code->items + code->count, READ_AHEAD);
	}

	size_t available = code->count - reading->size;
	if (reading->size > MAX_BLOCK_BYTES ||
	    (isa_is_x86(block->isa) && always_leaves(reading->last))) {
		reading->fault = BLOCK_MISFIT;
	} else if (!insn_decode(block->isa, block->address + reading->size,
				code->items + reading->size, available, &insn)) {
		reading->fault = available ? BLOCK_BAD_INSN : BLOCK_NO_CODE;
	} else {
		reading->size += insn.size;
		reading->last = insn.kind;
		return vector_push(&reading->cache->sizes, insn.size);
	}
	return NULL;
}

static bool ends_as_told(const struct reading *reading)
{
	const struct block *block = reading->block;
	uint64_t end = block->address + reading->size;

	if (block->count)
		return true;
	if (!block->branches_at_end)
		return end == block->end;
	return end - *vector_last(&reading->cache->sizes) == block->end &&
	       reading->last != INSN_PLAIN;
}

static struct bkt_error *read_block(struct reading *reading)
{
	const struct block *block = reading->block;

	reading->cache->code.count = 0;
	reading->cache->sizes.count = 0;
	if (!block->count && block->end - block->address > MAX_BLOCK_BYTES)
		reading->fault = BLOCK_MISFIT;
	while (!reading->fault && !is_complete(reading))
		TRY(read_insn(reading));
	if (!reading->fault && !ends_as_told(reading))
		reading->fault = BLOCK_MISFIT;

	/* Nothing vouches for any part of a block that does not fit. */
	if (reading->fault == BLOCK_MISFIT) {
		reading->cache->sizes.count = 0;
		reading->size = 0;
	}
	return NULL;
}

static enum insn_kind kind_as_run(enum insn_kind kind, bool taken)
{
	return taken || kind == INSN_CONDITIONAL ? kind : INSN_PLAIN;
}

/* A run ends at a system call, and where one mapping gives way to another. */
static struct bkt_error *add_runs(const struct reading *reading)
{
	struct block_cache *cache = reading->cache;
	const struct block *block = reading->block;
	struct run run = { .isa = block->isa, .speculative = block->speculative };
	size_t offset = 0;

	for (size_t i = 0; i < cache->sizes.count; i++) {
		uint8_t size = cache->sizes.items[i];
		bool is_last = i + 1 == cache->sizes.count;
		struct insn insn = { 0 };

		if (!run.count++) {
			run.address = block->address + offset;
			run.code = cache->code.items + offset;
			run.sizes = &cache->sizes.items[i];
			run.mapping = space_mapping_at(reading->space, run.address);
		}
		insn_decode(block->isa, block->address + offset, cache->code.items + offset, size,
			    &insn);
		offset += size;
		if (!is_last && insn.kind != INSN_SYSCALL &&
		    space_mapping_at(reading->space, block->address + offset) == run.mapping)
			continue;

		bool taken = is_last ? !block->not_taken : insn.kind == INSN_SYSCALL;
		run.last = kind_as_run(insn.kind, taken);
		TRY(run_table_add_run(cache->trace->runs, &run, &cache->ids));
		run.count = 0;
	}
	return NULL;
}

static struct bkt_error *add_block(struct block_cache *cache, const struct space *space,
				   mapping_id mapping, const struct block *block)
{
	struct reading reading = { .cache = cache, .space = space, .block = block };
	size_t first_id = cache->ids.count;

	TRY(read_block(&reading));
	TRY(add_runs(&reading));
	if (cache->ids.count >= RUN_ID_LIMIT || cache->blocks.count >= RUN_ID_LIMIT)
		return error_new(BKT_ERROR_BAD_DATA, "the trace has too many different blocks");

	struct cached_block cached = {
		.key = block_key_of(block),
		.mapping = mapping,
		.size = (uint32_t)reading.size,
		.first_id = (uint32_t)first_id,
		.id_count = (uint32_t)(cache->ids.count - first_id),
		.last_size = cache->sizes.count ? *vector_last(&cache->sizes) : 0,
		.last = reading.last,
		.fault = reading.fault,
	};
	return vector_push(&cache->blocks, cached);
}

struct bkt_error *block_cache_find(struct block_cache *cache, const struct space *space,
				   mapping_id mapping, const struct block *block,
				   const struct cached_block **ret)
{
	struct block_key key = block_key_of(block);
	uint64_t hash = hash_bytes(&key, sizeof(key), mapping);
	uint64_t number;

	while ((number = hash_map_get(&cache->index, hash)) &&
	       !block_has_key(&cache->blocks.items[number - 1], key, mapping))
		hash++;
	if (!number) {
		TRY(add_block(cache, space, mapping, block));
		number = cache->blocks.count;
	}
	*ret = &cache->blocks.items[number - 1];

	/* What lies beyond the mapping may be different next time. */
	const struct space_range *range = space_find(space, block->address);
	if (range && block->address + (*ret)->size + ((*ret)->fault != BLOCK_SOUND) > range->end)
		return NULL;
	cache->recent[block_recent_slot(key)] = (uint32_t)number;
	return hash_map_put(&cache->index, hash, number);
}

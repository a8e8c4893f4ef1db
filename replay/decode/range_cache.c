#include "replay/decode/range_cache.h"

#include <inttypes.h>

#include "replay/base/log.h"

enum {
	/* No compiler makes as much code without a branch; damaged trace may claim it. */
	MAX_RANGE_BYTES = 16 << 20,
	READ_AHEAD = 256,
};

/* A range's instructions, as they are read into the cache's CODE and SIZES. */
struct reading {
	struct range_cache *cache;
	const struct space *space;
	const struct insn_range *range;
	size_t size;
	enum insn_kind last;
	enum range_fault fault;
};

void range_cache_deinit(struct range_cache *cache)
{
	vector_deinit(&cache->ranges);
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
		const struct space_range *mapped = space_find(space, address + done);
		if (!mapped)
			break;

		size_t wanted = MIN(size - done, mapped->end - (address + done));
		size_t got = image_read(image, mapped->mapping, address + done,
					(uint8_t *)buffer + done, wanted);
		if (!got)
			break;
		done += got;
	}
	return done;
}

static bool is_complete(const struct reading *reading)
{
	const struct insn_range *range = reading->range;

	if (range->count)
		return reading->cache->sizes.count == range->count;
	return reading->size >= range->end - range->address + range->branches_at_end;
}

/* On x86, these never go on to the next instruction. */
static bool always_leaves(enum insn_kind kind)
{
	return kind >= INSN_JUMP && kind <= INSN_RETURN;
}

static struct bkt_error *read_insn(struct reading *reading)
{
	const struct insn_range *range = reading->range;
	byte_vector *code = &reading->cache->code;
	struct insn insn;

	if (code->count - reading->size < MAX_INSN_SIZE) {
		TRY(vector_reserve(code, code->count + READ_AHEAD));
		code->count += space_read_code(reading->cache->trace->image, reading->space,
					       range->address + code->count,
					       code->items + code->count, READ_AHEAD);
	}

	size_t available = code->count - reading->size;
	if (reading->size > MAX_RANGE_BYTES ||
	    (isa_is_x86(range->isa) && always_leaves(reading->last))) {
		reading->fault = RANGE_MISMATCH;
	} else if (!insn_decode(range->isa, range->address + reading->size,
				code->items + reading->size, available, &insn)) {
		reading->fault = available ? RANGE_BAD_INSN : RANGE_NO_CODE;
	} else {
		reading->size += insn.size;
		reading->last = insn.kind;
		return vector_push(&reading->cache->sizes, insn.size);
	}
	return NULL;
}

static bool ends_as_told(const struct reading *reading)
{
	const struct insn_range *range = reading->range;
	uint64_t end = range->address + reading->size;

	if (range->count)
		return true;
	if (!range->branches_at_end)
		return end == range->end;
	return end - *vector_last(&reading->cache->sizes) == range->end &&
	       reading->last != INSN_PLAIN;
}

static struct bkt_error *read_range(struct reading *reading)
{
	const struct insn_range *range = reading->range;

	reading->cache->code.count = 0;
	reading->cache->sizes.count = 0;
	if (!range->count && range->end - range->address > MAX_RANGE_BYTES)
		reading->fault = RANGE_MISMATCH;
	while (!reading->fault && !is_complete(reading))
		TRY(read_insn(reading));
	if (!reading->fault && !ends_as_told(reading))
		reading->fault = RANGE_MISMATCH;

	/* If the code does not match the trace, no part of the range can be trusted. */
	if (reading->fault == RANGE_MISMATCH) {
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
	struct range_cache *cache = reading->cache;
	const struct insn_range *range = reading->range;
	struct run run = { .isa = range->isa, .speculative = range->speculative };
	size_t offset = 0;

	for (size_t i = 0; i < cache->sizes.count; i++) {
		uint8_t size = cache->sizes.items[i];
		bool is_last = i + 1 == cache->sizes.count;
		struct insn insn = { 0 };

		if (!run.count++) {
			run.address = range->address + offset;
			run.code = cache->code.items + offset;
			run.sizes = &cache->sizes.items[i];
			run.mapping = space_mapping_at(reading->space, run.address);
		}
		insn_decode(range->isa, range->address + offset, cache->code.items + offset, size,
			    &insn);
		offset += size;
		if (!is_last && insn.kind != INSN_SYSCALL &&
		    space_mapping_at(reading->space, range->address + offset) == run.mapping)
			continue;

		bool taken = is_last ? !range->not_taken : insn.kind == INSN_SYSCALL;
		run.last = kind_as_run(insn.kind, taken);
		TRY(run_table_add_run(cache->trace->runs, &run, &cache->ids));
		run.count = 0;
	}
	return NULL;
}

static struct bkt_error *add_range(struct range_cache *cache, const struct space *space,
				   mapping_id mapping, const struct insn_range *range)
{
	struct reading reading = { .cache = cache, .space = space, .range = range };
	size_t first_id = cache->ids.count;

	TRY(read_range(&reading));
	TRY(add_runs(&reading));
	if (cache->ids.count >= RUN_ID_LIMIT || cache->ranges.count >= RUN_ID_LIMIT)
		return error_new(BKT_ERROR_BAD_DATA,
				 "the trace has too many different ranges of instructions");

	struct cached_range cached = {
		.key = range_key_of(range),
		.mapping = mapping,
		.size = (uint32_t)reading.size,
		.first_id = (uint32_t)first_id,
		.id_count = (uint32_t)(cache->ids.count - first_id),
		.last_size = cache->sizes.count ? *vector_last(&cache->sizes) : 0,
		.last = reading.last,
		.fault = reading.fault,
	};
	LOG(LOG_DECODE, "new range at %#" PRIx64 ": %zu instructions in mapping %u%s",
	    range->address, cache->sizes.count, mapping, reading.fault ? ", then a fault" : "");
	return vector_push(&cache->ranges, cached);
}

struct bkt_error *range_cache_find(struct range_cache *cache, const struct space *space,
				   mapping_id mapping, const struct insn_range *range,
				   const struct cached_range **ret)
{
	struct range_key key = range_key_of(range);
	uint64_t hash = hash_bytes(&key, sizeof(key), mapping);
	uint64_t number;

	while ((number = hash_map_get(&cache->index, hash)) &&
	       !range_has_key(&cache->ranges.items[number - 1], key, mapping))
		hash++;
	if (!number) {
		TRY(add_range(cache, space, mapping, range));
		number = cache->ranges.count;
	}
	*ret = &cache->ranges.items[number - 1];

	/*
	 * A range that crosses the end of its mapping is not cached: the next mapping may change.
	 */
	const struct space_range *mapped = space_find(space, range->address);
	if (mapped && range->address + (*ret)->size + ((*ret)->fault != RANGE_OK) > mapped->end)
		return NULL;
	cache->recent[range_recent_index(key)] = (uint32_t)number;
	return hash_map_put(&cache->index, hash, number);
}

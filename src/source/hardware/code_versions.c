#include "src/source/hardware/code_versions.h"

#include "replay/base/hash_map.h"

enum {
	/*
	 * The PT decoder may reread from the last sync point, which is fewer than this many
	 * intervals old.
	 */
	REVISITED_INTERVALS = 1024,
};

struct bkt_error *code_versions_init(struct code_versions *code, struct image *image,
				     struct module *unknown_code)
{
	*code = (struct code_versions){ 0 };
	TRY(image_map_with_bias(image, unknown_code, 0, &code->unknown));
	return vector_push(&code->versions, (struct code_version){ .hash = 1 });
}

void code_versions_deinit(struct code_versions *code)
{
	vector_for_each(version, &code->versions)
		space_deinit(&version->space);
	vector_deinit(&code->versions);
}

static uint64_t hash_of(const struct space *space)
{
	uint64_t hash = 0;

	vector_for_each(range, &space->ranges) {
		uint64_t words[] = { range->start, range->end, range->mapping };

		hash = hash_bytes(words, sizeof(words), hash);
	}
	return hash | 1;
}

/* Takes SPACE over, as the code of the latest interval. */
static struct bkt_error *adopt(struct code_versions *code, struct space *space)
{
	struct code_version version = { code->interval, hash_of(space), *space };
	struct code_version *last = vector_last(&code->versions);

	if (version.hash == last->hash)
		return NULL;
	if (last->first_interval == code->interval) {
		space_deinit(&last->space);
		*last = version;
	} else {
		TRY(vector_push(&code->versions, version));
	}
	*space = (struct space){ 0 };
	return NULL;
}

static struct space_range as_decoded(const struct code_versions *code, struct space_range range)
{
	if (range.changing)
		range.mapping = code->unknown;
	return range;
}

struct bkt_error *code_versions_begin(struct code_versions *code, const struct space *space)
{
	CLEANUP(space_deinit) struct space executable = { 0 };

	code->interval++;
	vector_for_each(range, &space->ranges) {
		if (range->executable)
			TRY(vector_push(&executable.ranges, as_decoded(code, *range)));
	}
	return adopt(code, &executable);
}

struct bkt_error *code_versions_map(struct code_versions *code, struct space_range range)
{
	const struct space *old = &vector_last(&code->versions)->space;
	const struct space_range *holder = space_find(old, range.start);

	range = as_decoded(code, range);
	if (holder && holder->end >= range.end && holder->mapping == range.mapping)
		return NULL;

	CLEANUP(space_deinit) struct space space = { 0 };
	TRY(space_copy(&space, old));
	TRY(space_insert(&space, range));
	for (size_t i = space_index_from(old, range.start);
	     i < old->ranges.count && old->ranges.items[i].start < range.end; i++) {
		struct space_range both = old->ranges.items[i];

		if (both.mapping == range.mapping)
			continue;
		both.start = MAX(both.start, range.start);
		both.end = MIN(both.end, range.end);
		both.mapping = code->unknown;
		TRY(space_insert(&space, both));
	}
	return adopt(code, &space);
}

static size_t version_at(const struct code_versions *code, uint64_t interval)
{
	size_t begun = vector_partition(each, &code->versions, each->first_interval <= interval);

	return MAX(begun, 1) - 1;
}

void code_versions_locate(const struct code_versions *code, uint64_t interval,
			  struct destination *destination)
{
	const struct code_version *version = &code->versions.items[version_at(code, interval)];

	destination->space = &version->space;
	destination->version = version->hash;
	destination->until = interval + 1;
}

void code_versions_forget(struct code_versions *code, uint64_t interval)
{
	size_t old = version_at(code, interval - MIN(interval, REVISITED_INTERVALS));

	for (size_t i = 0; i < old; i++)
		space_deinit(&code->versions.items[i].space);
	vector_remove(&code->versions, 0, old);
}

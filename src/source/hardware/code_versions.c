#include "src/source/hardware/code_versions.h"

#include "replay/base/hash_map.h"

enum {
	/* The PT decoder goes back to the last sync point, which lies fewer stretches ago. */
	REVISITED_STRETCHES = 1024,
};

struct bkt_error *stretch_code_init(struct stretch_code *code, struct image *image,
				    struct module *unknown_code)
{
	*code = (struct stretch_code){ 0 };
	TRY(image_map_with_bias(image, unknown_code, 0, &code->unknown));
	return vector_push(&code->versions, (struct code_version){ .hash = 1 });
}

void stretch_code_deinit(struct stretch_code *code)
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

/* Takes SPACE over, as the code of the latest stretch. */
static struct bkt_error *adopt(struct stretch_code *code, struct space *space)
{
	struct code_version version = { code->stretch, hash_of(space), *space };
	struct code_version *last = vector_last(&code->versions);

	if (version.hash == last->hash)
		return NULL;
	if (last->first_stretch == code->stretch) {
		space_deinit(&last->space);
		*last = version;
	} else {
		TRY(vector_push(&code->versions, version));
	}
	*space = (struct space){ 0 };
	return NULL;
}

static struct space_range as_decoded(const struct stretch_code *code, struct space_range range)
{
	if (range.changing)
		range.mapping = code->unknown;
	return range;
}

struct bkt_error *stretch_code_begin(struct stretch_code *code, const struct space *space)
{
	CLEANUP(space_deinit) struct space executable = { 0 };

	code->stretch++;
	vector_for_each(range, &space->ranges) {
		if (range->executable)
			TRY(vector_push(&executable.ranges, as_decoded(code, *range)));
	}
	return adopt(code, &executable);
}

struct bkt_error *stretch_code_map(struct stretch_code *code, struct space_range range)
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

static size_t version_at(const struct stretch_code *code, uint64_t stretch)
{
	size_t begun = vector_partition(each, &code->versions, each->first_stretch <= stretch);

	return MAX(begun, 1) - 1;
}

void stretch_code_locate(const struct stretch_code *code, uint64_t stretch, struct place *place)
{
	const struct code_version *version = &code->versions.items[version_at(code, stretch)];

	place->space = &version->space;
	place->version = version->hash;
	place->until = stretch + 1;
}

void stretch_code_forget(struct stretch_code *code, uint64_t stretch)
{
	size_t old = version_at(code, stretch - MIN(stretch, REVISITED_STRETCHES));

	for (size_t i = 0; i < old; i++)
		space_deinit(&code->versions.items[i].space);
	vector_remove(&code->versions, 0, old);
}

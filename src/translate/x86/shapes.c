#include "src/translate/x86/shapes.h"

#include <limits.h>

#include "src/translate/x86/spares.h"

/* The last byte of a key is the length. */
enum {
	LONGEST_SHAPE = sizeof(uint64_t) - 1
};

void shapes_deinit(struct shapes *shapes)
{
	hash_map_deinit(&shapes->indices);
	vector_deinit(&shapes->list);
}

static struct spares spare_tables;

struct shapes *shapes_take(void)
{
	return spares_take(&spare_tables) ?: calloc(1, sizeof(struct shapes));
}

void shapes_give_back(struct shapes *shapes)
{
	if (!shapes || spares_put(&spare_tables, shapes))
		return;
	shapes_deinit(shapes);
	free(shapes);
}

static uint64_t key_of(uint64_t bytes, uint64_t length)
{
	return (bytes & (((uint64_t)1 << length * CHAR_BIT) - 1)) |
	       length << LONGEST_SHAPE * CHAR_BIT;
}

/* No shape begins with another, so the first that is found is right. */
static const struct insn_shape *find(const struct shapes *shapes, uint64_t bytes)
{
	for (unsigned lengths = shapes->lengths[(uint16_t)bytes]; lengths; lengths &= lengths - 1) {
		uint64_t index =
			hash_map_get(&shapes->indices, key_of(bytes, __builtin_ctz(lengths)));

		if (index)
			return &shapes->list.items[index - 1];
	}
	return NULL;
}

static struct bkt_error *remember(struct shapes *shapes, uint64_t bytes,
				  const struct insn_shape *shape)
{
	if (shape->length > LONGEST_SHAPE)
		return NULL;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it assumes a found item is NULL. */
	TRY(vector_push(&shapes->list, *shape));
	shapes->lengths[(uint16_t)bytes] |= 1U << shape->length;
	return hash_map_put(&shapes->indices, key_of(bytes, shape->length), shapes->list.count);
}

static int64_t read_signed(const uint8_t *code, size_t size)
{
	int32_t value;

	if (size == 1)
		return (int8_t)*code;
	memcpy(&value, code, sizeof(value));
	return value;
}

/* CODE holds MAX_INSN_SIZE bytes. */
static void fill_in(const struct insn_shape *shape, uint64_t address, const uint8_t *code,
		    struct guest_insn *ret)
{
	const uint8_t *operand = code + shape->length;

	*ret = shape->insn;
	ret->address = address;
	memcpy(ret->code, code, sizeof(ret->code));
	if (ret->is_pc_relative)
		ret->target = address + ret->size + read_signed(operand, sizeof(int32_t));
	else if (insn_is_direct(ret->kind))
		ret->target = address + ret->size + read_signed(operand, ret->size - shape->length);
	else if (ret->kind == INSN_RETURN && ret->size > shape->length)
		memcpy(&ret->popped, operand, sizeof(ret->popped));
}

enum step_reason shapes_decode(struct shapes *shapes, uint64_t address, const uint8_t *code,
			       size_t size, struct guest_insn *ret)
{
	uint8_t padded[MAX_INSN_SIZE] = { 0 };
	struct insn_shape decoded;
	uint64_t bytes;

	if (size < sizeof(padded))
		code = memcpy(padded, code, size);
	memcpy(&bytes, code, sizeof(bytes));

	const struct insn_shape *shape = find(shapes, bytes);
	if (!shape || shape->insn.size > size) {
		enum step_reason step_reason = guest_decode(code, size, &decoded);

		if (step_reason)
			return step_reason;
		error_free(remember(shapes, bytes, &decoded));
		shape = &decoded;
	}
	fill_in(shape, address, code, ret);
	return STEP_NONE;
}

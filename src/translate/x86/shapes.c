#include "src/translate/x86/shapes.h"

#include "src/translate/x86/spares.h"

enum {
	SHAPE_LEAF = 0x8000,
	MAX_NODES = 8192,
};

void shapes_deinit(struct shapes *shapes)
{
	vector_deinit(&shapes->nodes);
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

/* CODE holds MAX_INSN_SIZE bytes. No shape begins with another, so the first leaf is right. */
static const struct insn_shape *find(const struct shapes *shapes, const uint8_t *code)
{
	unsigned next = 0;

	if (!shapes->nodes.count)
		return NULL;
	do
		next = shapes->nodes.items[next].next[*code++];
	while (next && next < SHAPE_LEAF);
	return next ? &shapes->list.items[next - SHAPE_LEAF] : NULL;
}

static struct bkt_error *remember(struct shapes *shapes, const uint8_t *code,
				  const struct insn_shape *shape)
{
	size_t node = 0;

	if (shapes->list.count == SHAPE_LEAF || shapes->nodes.count + shape->length > MAX_NODES)
		return NULL;
	if (!shapes->nodes.count)
		TRY(vector_push(&shapes->nodes, (struct shape_node){ 0 }));
	for (size_t i = 0; i + 1 < shape->length; i++) {
		if (!shapes->nodes.items[node].next[code[i]]) {
			TRY(vector_push(&shapes->nodes, (struct shape_node){ 0 }));
			shapes->nodes.items[node].next[code[i]] = shapes->nodes.count - 1;
		}
		node = shapes->nodes.items[node].next[code[i]];
		if (node >= SHAPE_LEAF)
			return NULL;
	}
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it assumes a found item is NULL. */
	TRY(vector_push(&shapes->list, *shape));
	shapes->nodes.items[node].next[code[shape->length - 1]] =
		SHAPE_LEAF + shapes->list.count - 1;
	return NULL;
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

	if (size < sizeof(padded))
		code = memcpy(padded, code, size);

	const struct insn_shape *shape = find(shapes, code);
	if (!shape || shape->insn.size > size) {
		enum step_reason step_reason = guest_decode(code, size, &decoded);

		if (step_reason)
			return step_reason;
		error_free(remember(shapes, code, &decoded));
		shape = &decoded;
	}
	fill_in(shape, address, code, ret);
	return STEP_NONE;
}

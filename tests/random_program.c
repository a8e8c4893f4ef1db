#include "tests/random_program.h"

#include "tests/unit.h"

enum {
	NOP = 0x90,
};

size_t maze_below(struct maze *maze, size_t limit)
{
	return (size_t)rand_r(&maze->seed) % limit;
}

static void put_direct(uint8_t *code, size_t slot, size_t target, const char *opcode)
{
	int32_t distance = ((int32_t)target - (int32_t)slot - 1) * MAZE_SLOT_SIZE;
	uint8_t *field = code + (slot + 1) * MAZE_SLOT_SIZE - sizeof(distance);

	/* NOLINTNEXTLINE(bugprone-not-null-terminated-result): these are code bytes. */
	memcpy(field - strlen(opcode), opcode, strlen(opcode));
	memcpy(field, &distance, sizeof(distance));
}

/* Slots of NOPs that end in any kind of branch. No direct one goes to itself alone. */
static void make_code(struct maze *maze)
{
	static const char *const direct[] = { "\x0f\x84", "\x0f\x84", "\x0f\x84", "\xe8", "\xe9" };
	static const char *const other[] = { "\x90\xc3", "\x90\xc3", "\xff\xd0", "\xff\xe0",
					     "\x0f\x05" };
	const size_t other_size = 2;

	memset(maze->code, NOP, sizeof(maze->code));
	for (size_t slot = 0; slot < MAZE_SLOTS; slot++) {
		if (maze_below(maze, 3))
			put_direct(maze->code, slot, maze_below(maze, MAZE_SLOTS),
				   direct[maze_below(maze, ARRAY_SIZE(direct))]);
		else
			memcpy(maze->code + (slot + 1) * MAZE_SLOT_SIZE - other_size,
			       other[maze_below(maze, ARRAY_SIZE(other))], other_size);
	}
	put_direct(maze->code, MAZE_SLOTS, 0, "\xe9");
}

struct insn maze_insn(const struct maze *maze, uint64_t address)
{
	size_t offset = address - MAZE_BASE;
	struct insn insn;

	assert_true(insn_decode(ISA_X86_64, address, maze->code + offset,
				sizeof(maze->code) - offset, &insn));
	return insn;
}

static void make_path(struct maze *maze)
{
	AUTO_VECTOR u64_vector returns = { 0 };

	for (uint64_t address = MAZE_BASE; maze->path.count <= MAZE_PATH_LENGTH;) {
		struct insn insn = maze_insn(maze, address);

		assert_ok(vector_push(&maze->path, address));
		address += insn.size;
		if (insn.kind == INSN_CALL || insn.kind == INSN_CALL_INDIRECT)
			assert_ok(vector_push(&returns, address));
		if (insn.kind == INSN_RETURN && returns.count && maze_below(maze, 8))
			address = returns.items[--returns.count];
		else if (insn_is_direct(insn.kind))
			address = insn.kind != INSN_CONDITIONAL || maze_below(maze, 2) ? insn.target
										       : address;
		else if (insn.kind != INSN_PLAIN && insn.kind != INSN_SYSCALL)
			address = MAZE_BASE + maze_below(maze, MAZE_SLOTS) * MAZE_SLOT_SIZE;
	}
}

void maze_init(struct maze *maze, unsigned seed)
{
	*maze = (struct maze){ .seed = seed };
	make_code(maze);
	make_path(maze);
}

void maze_deinit(struct maze *maze)
{
	vector_deinit(&maze->path);
}

#ifdef HAVE_LIBIPT
void maze_write_pt(const struct maze *maze, size_t index, struct pt_writer *writer)
{
	uint64_t address = maze->path.items[index];
	struct insn insn = maze_insn(maze, address);

	pt_writer_arrive(writer, address, ISA_X86_64);
	pt_writer_execute(writer, address, &insn);
}
#endif

void maze_write_bts(const struct maze *maze, size_t index, struct writer *records)
{
	uint64_t address = maze->path.items[index];
	uint64_t next = maze->path.items[index + 1];
	struct insn insn = maze_insn(maze, address);

	if (next != address + insn.size || (insn.kind >= INSN_JUMP && insn.kind <= INSN_RETURN)) {
		writer_u64(records, address);
		writer_u64(records, next);
		writer_u64(records, 0);
	}
}

#include "tests/random_program.h"

#include "tests/unit.h"

enum {
	NOP = 0x90,
};

size_t random_program_below(struct random_program *program, size_t limit)
{
	return (size_t)rand_r(&program->seed) % limit;
}

static void put_direct(uint8_t *code, size_t index, size_t target, const char *opcode)
{
	int32_t distance = ((int32_t)target - (int32_t)index - 1) * RANDOM_GROUP_SIZE;
	uint8_t *field = code + (index + 1) * RANDOM_GROUP_SIZE - sizeof(distance);

	/* NOLINTNEXTLINE(bugprone-not-null-terminated-result): these are code bytes. */
	memcpy(field - strlen(opcode), opcode, strlen(opcode));
	memcpy(field, &distance, sizeof(distance));
}

/* Groups of NOPs that each end in any kind of branch. No direct branch is an empty loop. */
static void make_code(struct random_program *program)
{
	static const char *const direct[] = { "\x0f\x84", "\x0f\x84", "\x0f\x84", "\xe8", "\xe9" };
	static const char *const other[] = { "\x90\xc3", "\x90\xc3", "\xff\xd0", "\xff\xe0",
					     "\x0f\x05" };
	const size_t other_size = 2;

	memset(program->code, NOP, sizeof(program->code));
	for (size_t index = 0; index < RANDOM_GROUP_COUNT; index++) {
		if (random_program_below(program, 3)) {
			size_t choice = random_program_below(program, ARRAY_SIZE(direct));
			size_t target = random_program_below(program, RANDOM_GROUP_COUNT);

			put_direct(program->code, index, target, direct[choice]);
		} else {
			memcpy(program->code + (index + 1) * RANDOM_GROUP_SIZE - other_size,
			       other[random_program_below(program, ARRAY_SIZE(other))], other_size);
		}
	}
	put_direct(program->code, RANDOM_GROUP_COUNT, 0, "\xe9");
}

struct insn random_program_insn(const struct random_program *program, uint64_t address)
{
	size_t offset = address - RANDOM_PROGRAM_BASE;
	struct insn insn;

	assert_true(insn_decode(ISA_X86_64, address, program->code + offset,
				sizeof(program->code) - offset, &insn));
	return insn;
}

static void make_path(struct random_program *program)
{
	AUTO_VECTOR u64_vector returns = { 0 };

	for (uint64_t address = RANDOM_PROGRAM_BASE; program->path.count <= RANDOM_PATH_LENGTH;) {
		struct insn insn = random_program_insn(program, address);

		assert_ok(vector_push(&program->path, address));
		address += insn.size;
		if (insn.kind == INSN_CALL || insn.kind == INSN_CALL_INDIRECT)
			assert_ok(vector_push(&returns, address));
		if (insn.kind == INSN_RETURN && returns.count && random_program_below(program, 8))
			address = returns.items[--returns.count];
		else if (insn_is_direct(insn.kind))
			address = insn.kind != INSN_CONDITIONAL || random_program_below(program, 2)
					  ? insn.target
					  : address;
		else if (insn.kind != INSN_PLAIN && insn.kind != INSN_SYSCALL)
			address = RANDOM_PROGRAM_BASE +
				  random_program_below(program, RANDOM_GROUP_COUNT) *
					  RANDOM_GROUP_SIZE;
	}
}

void random_program_init(struct random_program *program, unsigned seed)
{
	*program = (struct random_program){ .seed = seed };
	make_code(program);
	make_path(program);
}

void random_program_deinit(struct random_program *program)
{
	vector_deinit(&program->path);
}

#ifdef HAVE_LIBIPT
void random_program_write_pt(const struct random_program *program, size_t index,
			     struct pt_writer *writer)
{
	uint64_t address = program->path.items[index];
	struct insn insn = random_program_insn(program, address);

	pt_writer_arrive(writer, address, ISA_X86_64);
	pt_writer_execute(writer, address, &insn);
}
#endif

void random_program_write_bts(const struct random_program *program, size_t index,
			      struct writer *records)
{
	uint64_t address = program->path.items[index];
	uint64_t next = program->path.items[index + 1];
	struct insn insn = random_program_insn(program, address);

	if (next != address + insn.size || (insn.kind >= INSN_JUMP && insn.kind <= INSN_RETURN)) {
		writer_u64(records, address);
		writer_u64(records, next);
		writer_u64(records, 0);
	}
}

/* The translator's decoder, against encodings from the processor's manual. */
#include "tests/unit.h"

#include "src/translate/x86/shapes.h"
#include "src/translate/x86/x86.h"

enum {
	ADDRESS = 0x1000,
	RANDOM_INSNS = 50000,
};

static struct shapes shapes;

#define DECODE(bytes, ret)                                                                         \
	shapes_decode(&shapes, ADDRESS, (const uint8_t *)(bytes), sizeof(bytes) - 1, ret)

#define assert_decodes(bytes, ret)                                                                 \
	do {                                                                                       \
		assert_int_equal(DECODE(bytes, ret), STEP_NONE);                                   \
		assert_int_equal((ret)->size, sizeof(bytes) - 1);                                  \
	} while (0)

static void targets_count_from_the_end_of_the_instruction(void **state)
{
	struct guest_insn insn;

	assert_decodes("\xe2\xfe", &insn); /* loop . */
	assert_int_equal(insn.kind, INSN_CONDITIONAL);
	assert_int_equal(insn.target, ADDRESS);
	assert_decodes("\xe8\x10\0\0\0", &insn); /* call .+0x15 */
	assert_int_equal(insn.kind, INSN_CALL);
	assert_int_equal(insn.target, ADDRESS + 0x15);
	assert_decodes("\xc7\x05\xf0\xff\xff\xff\1\2\3\4", &insn); /* movl $imm, -16(%rip) */
	assert_true(insn.is_pc_relative && insn.stores_outside_stack);
	assert_int_equal(insn.target, ADDRESS + 10 - 16);
	assert_decodes("\xc2\x08\x80", &insn); /* ret $0x8008 */
	assert_int_equal(insn.popped, 0x8008);
}

static void r11_is_seen_in_every_role(void **state)
{
	struct guest_insn insn;

	assert_decodes("\x41\xb3\x01", &insn); /* mov $1, %r11b */
	assert_true(insn.uses_r11);
	assert_decodes("\x4a\x8b\x04\x18", &insn); /* mov (%rax,%r11), %rax */
	assert_true(insn.uses_r11);
	assert_decodes("\xc4\xe2\xa0\xf2\xc0", &insn); /* andn %rax, %r11, %rax */
	assert_true(insn.uses_r11);
	assert_decodes("\x48\x89\xd8", &insn); /* mov %rbx, %rax */
	assert_int_equal(insn.registers, 1 << RAX | 1 << RBX);
}

static void some_instructions_are_left_to_the_stepper(void **state)
{
	struct guest_insn insn;

	assert_int_equal(DECODE("\x65\x48\x8b\x00", &insn), STEP_GS);     /* mov %gs:(%rax), %rax */
	assert_int_equal(DECODE("\xf3\x48\x0f\xae\xd8", &insn), STEP_GS); /* wrgsbase %rax */
	assert_int_equal(DECODE("\xcd\x80", &insn), STEP_FAR);            /* int $0x80 */
	assert_int_equal(DECODE("\xc7\xf8\0\0\0\0", &insn), STEP_TRANSACTION);
	assert_int_equal(DECODE("\x06", &insn), STEP_UNKNOWN); /* push %es */
	assert_decodes("\xe9\0\0\0\0", &insn);
	assert_int_equal(DECODE("\xe9\0\0\0", &insn), STEP_ORDINARY); /* Known, but cut short. */
}

static void a_remembered_shape_equals_a_fresh_decoding(void **state)
{
	unsigned short seed[3] = { 1 };
	size_t valid = 0;

	for (size_t i = 0; i < RANDOM_INSNS; i++) {
		uint8_t code[MAX_INSN_SIZE];
		struct insn_shape fresh;
		struct guest_insn insn;

		for (size_t j = 0; j < sizeof(code); j++)
			code[j] = nrand48(seed);

		enum step_reason reason = guest_decode(code, sizeof(code), &fresh);
		assert_int_equal(shapes_decode(&shapes, ADDRESS, code, sizeof(code), &insn),
				 reason);
		if (reason != STEP_NONE)
			continue;
		valid++;
		assert_int_equal(insn.size, fresh.insn.size);
		assert_int_equal(insn.kind, fresh.insn.kind);
		assert_int_equal(insn.registers, fresh.insn.registers);
		assert_int_equal(insn.is_pc_relative, fresh.insn.is_pc_relative);
		assert_int_equal(insn.stores_outside_stack, fresh.insn.stores_outside_stack);
	}
	/* Else too few were found among the remembered ones. */
	assert_true(shapes.list.count < valid - valid / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(targets_count_from_the_end_of_the_instruction),
		cmocka_unit_test(r11_is_seen_in_every_role),
		cmocka_unit_test(some_instructions_are_left_to_the_stepper),
		cmocka_unit_test(a_remembered_shape_equals_a_fresh_decoding),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	shapes_deinit(&shapes);
	return failed;
}

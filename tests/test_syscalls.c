/* The table of system calls. The scenarios in syscall/ compare it with what the kernel does. */
#include <linux/sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "tests/syscall/rig.h"

static enum syscall_handling handling_of(struct syscall call)
{
	struct syscall_plan plan = { call };

	return syscall_prepare(&plan, NULL, (struct extent){ 0 });
}

/* The build lists them. */
static void test_every_number_in_the_headers_has_its_row(void **state)
{
	FILE *list = fopen("tests/syscall-numbers", "r");
	char line[128];
	size_t count = 0;

	assert_non_null(list);
	for (; fgets(line, sizeof(line), list); count++) {
		char *name;
		long number = strtol(line, &name, 10);

		assert_string_equal(syscall_info(number)->name ?: "", strtok(name, " \n"));
	}
	fclose(list);
	assert_true(count > 300);
}

static void test_calls_that_cannot_be_described_are_unknown(void **state)
{
	struct clone_args spawning = { .flags = CLONE_VM | CLONE_VFORK };
	struct iovec own_buffer = { &own_buffer, sizeof(own_buffer) };
	const struct syscall calls[] = {
		{ -1 },
		{ 400 },
		{ SYSCALL_NUMBER_LIMIT },
		{ SYS_read | __X32_SYSCALL_BIT },
		{ SYS_bpf },
		{ SYS_vfork },
		{ SYS_restart_syscall },
		{ SYS_clone, { CLONE_VM } },
		{ SYS_clone, { CLONE_VFORK } },
		{ SYS_clone3, { (uint64_t)&spawning, sizeof(spawning) } },
		{ SYS_ioctl, { 0, _IOW('?', 1, int) } },
		{ SYS_fcntl, { 0, 9999 } },
		{ SYS_readv, { 0, (uint64_t)&own_buffer, 1 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		assert_int_equal(handling_of(calls[i]), HANDLING_UNKNOWN);
	assert_int_equal(handling_of((struct syscall){ SYS_clone, { CLONE_VM | CLONE_THREAD } }),
			 HANDLING_QUICK);
}

static void test_what_a_call_has_sent(void **state)
{
	struct syscall call = { SYS_write, { 1, 0x1000, 100 } };
	struct extent sent = syscall_sent(&call, 40);

	assert_int_equal(sent.start, 0x1000);
	assert_int_equal(sent.end, 0x1000 + 40);
	assert_int_equal(syscall_sent(&call, -EPIPE).end, 0);
	call.number = SYS_read;
	assert_int_equal(syscall_sent(&call, 40).end, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_number_in_the_headers_has_its_row),
		cmocka_unit_test(test_calls_that_cannot_be_described_are_unknown),
		cmocka_unit_test(test_what_a_call_has_sent),
	};
	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	failures += run_file_scenarios();
	failures += run_socket_scenarios();
	return failures + run_process_scenarios();
}

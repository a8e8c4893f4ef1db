/* Images of this program and of made-up code. testsuite/test_symbols.py compares with GDB. */
#include "tests/unit.h"

#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "replay/image/common/names.h"
#include "replay/image/lookup.h"
#include "replay/image/saved.h"
#include "replay/image/unwind.h"

enum {
	MAX_FRAMES = 64,
};

static struct image *image;
static struct space space;

static int set_up(void **state)
{
	assert_ok(image_create(NULL, &image));
	return 0;
}

static int tear_down(void **state)
{
	space_deinit(&space);
	image_destroy(image);
	return 0;
}

static int map_object(struct dl_phdr_info *object, size_t size, void *context)
{
	const char *path = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
	struct module *module;

	if (*path != '/')
		return 0;
	assert_ok(image_add_file(image, path, path, &module));
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uint64_t start = object->dlpi_addr + segment->p_vaddr;
		uint64_t page = (uint64_t)getpagesize();
		struct space_range range = { align_down(start, page), start + segment->p_memsz,
					     .executable = true };

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		assert_ok(image_map(image, module, range.start, align_down(segment->p_offset, page),
				    &range.mapping));
		assert_int_equal(image_mapping(image, range.mapping).bias, object->dlpi_addr);
		assert_ok(space_insert(&space, range));
	}
	return 0;
}

static function_id function_at(mapping_id mapping, uint64_t address)
{
	function_id id;
	uint64_t limit;

	assert_ok(image_function_at(image, mapping, address, &id, &limit));
	assert_true(limit > address);
	return id;
}

static const char *name_at(mapping_id mapping, uint64_t address)
{
	return image_function_name(image, function_at(mapping, address));
}

static void own_code_is_read_and_named(void **state)
{
	uint64_t address = (uintptr_t)map_object;
	uint8_t code[64];

	dl_iterate_phdr(map_object, NULL);

	size_t count = image_mapping_count(image);
	mapping_id mapping = space_mapping_at(&space, address);

	assert_int_equal(image_read(image, mapping, address, code, sizeof(code)), sizeof(code));
	assert_memory_equal(code, (const void *)address, sizeof(code));
	assert_string_equal(name_at(mapping, address + 1), "map_object");
	assert_int_equal(function_at(mapping, address), function_at(mapping, address + 1));
	assert_true(image_is_read_only(image, mapping, address));
	assert_false(image_is_read_only(image, mapping, (uintptr_t)&space));

	dl_iterate_phdr(map_object, NULL);
	assert_int_equal(image_mapping_count(image), count);
}

static void vdso_is_read_from_memory(void **state)
{
	const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);
	AUTO_VECTOR symbol_vector symbols = { 0 };
	struct module *module;
	mapping_id mapping;

	if (!header) {
		skip();
		return;
	}
	assert_ok(image_add_memory(image, "[vdso]", header,
				   header->e_shoff + header->e_shnum * sizeof(ElfW(Shdr)),
				   &module));
	assert_ok(image_map(image, module, (uintptr_t)header, 0, &mapping));
	assert_ok(image_find_symbols(image, mapping, "__vdso_clock_gettime", &symbols));
	assert_ok(image_find_symbols(image, mapping, "__kernel_clock_gettime", &symbols));
	assert_int_equal(symbols.count, 1);
	vector_for_each(symbol, &symbols)
		assert_non_null(strstr(name_at(mapping, symbol->address), "clock_gettime"));
}

static void raw_code_has_bytes_and_no_names(void **state)
{
	struct module *module;
	mapping_id mapping;
	char bytes[8];

	assert_ok(image_add_memory(image, "raw", "abcdef", 6, &module));
	assert_ok(image_map(image, module, 0x1000, 2, &mapping));
	assert_int_equal(image_read(image, mapping, 0x1001, bytes, sizeof(bytes)), 3);
	assert_memory_equal(bytes, "def", 3);
	assert_int_equal(image_read(image, mapping, 0x800, bytes, sizeof(bytes)), 0);
	assert_string_equal(name_at(mapping, 0x1001), "??");
	assert_int_not_equal(function_at(mapping, 0x1001), 0);
	assert_int_equal(function_at(0, 0x1001), 0);
	assert_fails(image_add_file(image, "null", "/dev/null", &module), BKT_ERROR_INVALID,
		     "not a regular file");
}

static void perf_map_is_followed_as_it_grows(void **state)
{
	char path[] = "/tmp/backtrail-test-XXXXXX";
	AUTO_CLOSE int fd = mkstemp(path);
	struct module *module;
	mapping_id mapping;

	assert_ok(image_add_generated(image, path, &module));
	assert_ok(image_map(image, module, 0x1000, 0, &mapping));
	assert_string_equal(name_at(mapping, 0x1010), "??");

	dprintf(fd, "\xef\xbb\xbf"
		    "1000 20 JS:*hot loop.js:1\r\nnonsense\n0x1040 0x10 sec");
	function_id hot = function_at(mapping, 0x1010);

	assert_string_equal(image_function_name(image, hot), "JS:*hot loop.js:1");
	assert_string_equal(name_at(mapping, 0x1040), "??");

	dprintf(fd, "ond\n1000 20 reused\n");
	assert_string_equal(name_at(mapping, 0x1040), "second");
	assert_string_equal(name_at(mapping, 0x1010), "reused");
	assert_string_equal(image_function_name(image, hot), "JS:*hot loop.js:1");
	unlink(path);
}

static void names_are_demangled_and_matched(void **state)
{
	CLEANUP(names_deinit) struct names names = { 0 };

	assert_string_equal(names_demangle(&names, "_Znwm@plt", NAME_FULL),
			    "operator new(unsigned long)@plt");
	assert_string_equal(names_demangle(&names, "_ZN4demo4main17h0123456789abcdefE", NAME_FULL),
			    "demo::main");
	assert_string_equal(names_demangle(&names, "_RNvCs1234_4demo4work", NAME_FULL),
			    "demo::work");
	assert_string_equal(names_demangle(&names, "_Zbroken", NAME_FULL), "_Zbroken");

	assert_true(name_matches("a::name[abi:cxx11](int) const", "name"));
	assert_true(name_matches("a<b::c>::d(int)", "a::d"));
	assert_true(name_matches("stat@@GLIBC_2.33", "stat"));
	assert_true(name_matches("<shop::Price<T> as core::fmt::Display>::fmt", "Price::fmt"));
	assert_true(name_matches("<shop::Price>::new", "shop::Price::new"));
	assert_true(name_matches("go/ast.walkList[go.shape.*go/ast.Ident]", "ast.walkList"));
	assert_true(name_matches("main.(*Queue[go.shape.int]).Push", "main.(*Queue).Push"));
	assert_false(name_matches("<shop::Price as core::fmt::Display>::fmt", "Cost::fmt"));
	assert_false(name_matches("runtime.main", "main"));
	assert_false(name_matches("a<b::c>::d(int)", "c"));
	assert_false(name_matches("a::d(int)", "::d"));
	assert_false(name_matches("f(int)::local::g()", "f"));
}

static void restored_module_uses_only_the_same_build(void **state)
{
	uint64_t address = (uintptr_t)map_object;

	dl_iterate_phdr(map_object, NULL);

	struct mapping own = image_mapping(image, space_mapping_at(&space, address));
	struct build_id build_id = module_build_id(own.module);
	const char *const expected[] = { "map_object", "??" };

	if (build_id.size == 0)
		skip();
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++, build_id.bytes[0]++) {
		struct module *module;
		mapping_id mapping;

		assert_ok(image_restore_module(image, "/proc/self/exe", MODULE_FILE, &build_id,
					       &module));
		assert_ok(image_restore_mapping(image, module, own.bias, &mapping));
		assert_string_equal(name_at(mapping, address), expected[i]);
	}
}

static bool read_own_memory(void *context, uint64_t address, void *buffer, size_t size)
{
	struct iovec local = { buffer, size };
	struct iovec remote = { (void *)(uintptr_t)address, size };

	return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static const struct unwind_memory own_memory = { read_own_memory };

static struct unwind_frame x86_64_frame(uint64_t pc, uint64_t sp, uint64_t rbp)
{
	const struct arch *arch = arch_of(ISA_X86_64);
	struct unwind_frame frame = { .registers.known = UINT64_MAX };

	frame.registers.values[arch->pc_register] = pc;
	frame.registers.values[arch->sp_register] = sp;
	frame.registers.values[arch->sp_register - 1] = rbp;
	return frame;
}

static uint64_t pc_of(const struct unwind_frame *frame)
{
	return frame->registers.values[arch_of(ISA_X86_64)->pc_register];
}

static enum unwind_status step_up(struct unwind_frame *frame, struct unwind_step *step)
{
	enum unwind_status status =
		unwind_step(image, &space, ISA_X86_64, &own_memory, frame, step);

	*frame = step->caller;
	return status;
}

static void wild_call_and_frame_pointers_are_unwound(void **state)
{
	uint64_t stack[] = { 0x1111, (uintptr_t)&stack[3], 0x2222, (uintptr_t)&stack[1], 0x3333 };
	struct unwind_frame frame = x86_64_frame(0, (uintptr_t)stack, (uintptr_t)&stack[1]);
	struct unwind_step step;

	for (uint64_t pc = 0x1111; pc <= 0x3333; pc += 0x1111) {
		assert_int_equal(step_up(&frame, &step), UNWIND_OK);
		assert_int_equal(pc_of(&frame), pc);
	}
	assert_int_equal(step_up(&frame, &step), UNWIND_NO_PROGRESS);

	frame = x86_64_frame(0, 0x41, 0);
	assert_int_equal(step_up(&frame, &step), UNWIND_BAD_MEMORY);
	assert_int_equal(step.bad_address, 0x41);
}

#ifdef __x86_64__
static bool has_compared;

static void compare_with_libgcc(int signal)
{
	void *expected[MAX_FRAMES];
	int count = backtrace(expected, MAX_FRAMES);
	u64_vector found = { 0 };
	unsigned signal_frames = 0;
	enum unwind_status status;
	struct unwind_step step;
	ucontext_t context;

	getcontext(&context);

	const greg_t *saved = context.uc_mcontext.gregs;
	struct unwind_frame frame = x86_64_frame(saved[REG_RIP], saved[REG_RSP], saved[REG_RBP]);

	frame.registers.values[1] = saved[REG_RBX];
	while ((status = step_up(&frame, &step)) == UNWIND_OK) {
		assert_ok(vector_push(&found, pc_of(&frame)));
		signal_frames += step.is_signal_frame;
	}
	assert_int_equal(status, UNWIND_OUTERMOST);
	assert_int_equal(signal_frames, 1);
	/* Its list begins with this function, and perhaps a sanitizer's wrapper. */
	assert_in_range(count - found.count, 1, 2);
	assert_memory_equal(found.items, expected + (count - found.count),
			    found.count * sizeof(void *));
	vector_deinit(&found);
	has_compared = true;
}

static int raise_from_library(const void *a, const void *b)
{
	return raise(SIGUSR1);
}

static void own_stack_is_unwound_through_a_signal(void **state)
{
	int items[2] = { 0 };

	dl_iterate_phdr(map_object, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = compare_with_libgcc }, NULL);
	qsort(items, ARRAY_SIZE(items), sizeof(*items), raise_from_library);
	assert_true(has_compared);
}
#endif

#define IMAGE_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IMAGE_TEST(own_code_is_read_and_named),
		IMAGE_TEST(vdso_is_read_from_memory),
		IMAGE_TEST(raw_code_has_bytes_and_no_names),
		IMAGE_TEST(perf_map_is_followed_as_it_grows),
		IMAGE_TEST(names_are_demangled_and_matched),
		IMAGE_TEST(restored_module_uses_only_the_same_build),
		IMAGE_TEST(wild_call_and_frame_pointers_are_unwound),
#ifdef __x86_64__
		IMAGE_TEST(own_stack_is_unwound_through_a_signal),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

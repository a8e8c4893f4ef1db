/*
 * Answers questions about one file, a line for a line, for the tests to compare with other tools.
 *
 *   image_probe [--restored] FILE
 *
 * With --restored the answers come from a copy made as a recording makes it, without the file.
 * Addresses are the file's own, in hex; the file is mapped elsewhere to show up a forgotten bias.
 */
#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/image/lookup.h"
#include "replay/image/saved.h"
#include "replay/image/unwind.h"

static const uint64_t bias = 0x7f1200000000;
static const mapping_id mapping = 1;

static uint64_t parse_address(const char *text)
{
	return strtoull(text, NULL, 16) + bias;
}

static struct bkt_error *show_function(struct image *image, char *argument)
{
	function_id id;
	uint64_t limit;

	TRY(image_function_at(image, mapping, parse_address(argument), &id, &limit));

	struct function function = image_function(image, id);

	if (function.end)
		printf("%" PRIx64 "\t%" PRIx64 "\t%s\t%s\t%s", function.start - bias,
		       function.end - bias, function.symbol ?: "??", image_function_name(image, id),
		       image_function_frame_name(image, id));
	return NULL;
}

static struct bkt_error *show_symbol(struct image *image, char *argument)
{
	uint64_t address = parse_address(argument);
	struct symbol symbol;

	if (image_symbol_at(image, mapping, address, &symbol))
		printf("%s\t%" PRId64, symbol.name, (int64_t)(address - symbol.address));
	return NULL;
}

static struct bkt_error *show_line(struct image *image, char *argument)
{
	struct source_line line;

	if (image_line_at(image, mapping, parse_address(argument), &line))
		printf("%s\t%u\t%" PRIx64 "\t%" PRIx64, line.file, line.line, line.start - bias,
		       line.end - bias);
	return NULL;
}

static struct bkt_error *show_inlined(struct image *image, char *argument)
{
	AUTO_VECTOR inlined_call_vector calls = { 0 };

	TRY(image_inlined_at(image, mapping, parse_address(argument), &calls));
	vector_for_each(call, &calls)
		printf("%s:%u\t", call->name, call->call_line);
	return NULL;
}

static struct bkt_error *show_break(struct image *image, char *argument)
{
	AUTO_VECTOR symbol_vector symbols = { 0 };

	TRY(image_find_symbols(image, mapping, argument, &symbols));
	vector_for_each(symbol, &symbols) {
		uint64_t address = symbol->kind == SYMBOL_FUNCTION
					   ? image_skip_prologue(image, mapping, symbol->address)
					   : symbol->address;

		printf("%" PRIx64 "\t", address - bias);
	}
	return NULL;
}

/* "LINE FILE" */
static struct bkt_error *show_places(struct image *image, char *argument)
{
	uint32_t line = strtoul(argument, &argument, 10);
	struct line_search search;

	TRY(image_find_line(image, mapping, text_trim(argument), line, &search));
	vector_for_each(location, &search.locations)
		printf("%" PRIx64 "\t", location->start - bias);
	vector_deinit(&search.locations);
	return NULL;
}

static bool read_own_address(void *context, uint64_t address, void *buffer, size_t size)
{
	memcpy(buffer, &address, MIN(size, sizeof(address)));
	return true;
}

/* The CFA and the caller's PC, where each word holds its address and register N holds N << 16. */
static struct bkt_error *show_caller(struct image *image, char *argument)
{
	const struct unwind_memory memory = { read_own_address };
	enum isa isa = module_header(image_mapping(image, mapping).module).isa;
	unsigned pc = arch_of(isa)->pc_register;
	CLEANUP(space_deinit) struct space space = { 0 };
	struct unwind_frame frame = { .registers.known = UINT64_MAX };
	struct unwind_step step;

	TRY(space_insert(&space, (struct space_range){ 0, UINT64_MAX, mapping, true }));
	for (uint64_t i = 0; i < MAX_REGISTERS; i++)
		frame.registers.values[i] = i << 16;
	frame.registers.values[pc] = parse_address(argument);
	unwind_step(image, &space, isa, &memory, &frame, &step);
	printf("%" PRIx64 "\t%" PRIx64, step.cfa, step.caller.registers.values[pc]);
	return NULL;
}

static const struct question {
	const char *word;
	struct bkt_error *(*answer)(struct image *image, char *argument);
} questions[] = {
	{ "function ", show_function }, { "symbol ", show_symbol }, { "line ", show_line },
	{ "inlined ", show_inlined },   { "break ", show_break },   { "places ", show_places },
	{ "caller ", show_caller },
};

static struct bkt_error *copy_function(struct image *from, function_id id, struct image *to)
{
	AUTO_VECTOR source_line_vector lines = { 0 };
	AUTO_VECTOR inlined_call_vector calls = { 0 };
	struct function_record record = image_function_record(from, id);
	function_id copy;

	TRY(image_restore_function(to, &record, &copy));
	if (copy != id)
		return error_new(BKT_ERROR_INVALID, "function %u came back as %u", id, copy);
	TRY(image_lines_in(from, mapping, record.function.start, record.function.end, &lines));
	TRY(image_inlined_in(from, id, &calls));
	vector_for_each(line, &lines)
		TRY(image_restore_line(to, mapping, line));
	vector_for_each(call, &calls)
		TRY(image_restore_inlined(to, mapping, call));
	return NULL;
}

static struct bkt_error *copy_image(struct image *from, struct image *to)
{
	struct module *module = image_mapping(from, mapping).module;
	struct module_header header = module_header(module);
	struct build_id build_id = module_build_id(module);
	mapping_id copy;
	function_id id;

	for (uint64_t address = header.start + bias; address < header.end + bias;)
		TRY(image_function_at(from, mapping, address, &id, &address));
	TRY(image_restore_module(to, "", MODULE_FILE, &build_id, &module));
	TRY(image_restore_mapping(to, module, bias, &copy));
	for (id = 1; id < image_function_count(from); id++)
		TRY(copy_function(from, id, to));
	return NULL;
}

static struct bkt_error *answer_all(struct image *image)
{
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	while (getline(&line, &capacity, stdin) > 0) {
		for (size_t i = 0; i < ARRAY_SIZE(questions); i++) {
			const char *word = questions[i].word;

			if (text_starts_with(line, word))
				TRY(questions[i].answer(image, text_trim(line + strlen(word))));
		}
		putchar('\n');
		fflush(stdout);
	}
	return NULL;
}

static void print_notice(void *context, const char *message)
{
	fprintf(stderr, "%s\n", message);
}

static void destroy_at_exit(struct image **image)
{
	image_destroy(*image);
}

static struct bkt_error *probe(const char *path, bool restored)
{
	static const struct observer observer = { .notice = print_notice };
	CLEANUP(destroy_at_exit) struct image *image = NULL;
	CLEANUP(destroy_at_exit) struct image *copy = NULL;
	struct module *module;
	mapping_id id;

	TRY(image_create(&observer, &image));
	TRY(image_add_file(image, path, path, &module));
	TRY(image_map_with_bias(image, module, bias, &id));
	if (!restored)
		return answer_all(image);
	TRY(image_create(&observer, &copy));
	TRY(copy_image(image, copy));
	image_destroy(TAKE(image));
	return answer_all(copy);
}

int main(int argc, char **argv)
{
	struct bkt_error *error = probe(argv[argc - 1], argc > 2);

	if (!error)
		return 0;
	print_notice(NULL, error->message);
	error_free(error);
	return 1;
}

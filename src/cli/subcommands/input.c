#include "src/cli/subcommands/input.h"

#include <ctype.h>

#include "src/cli/base/number.h"

void input_options_deinit(struct input_options *options)
{
	vector_for_each(file, &options->code_files)
		free((char *)file->path);
	vector_deinit(&options->code_files);
}

/* A file's own name may hold a colon. */
static struct bkt_error *add_code_file(struct input_options *input, const char *text, bool is_elf)
{
	const char *colon = strrchr(text, ':');
	struct code_file file = { .is_elf = is_elf };

	file.has_address = colon && isdigit((unsigned char)colon[1]) && access(text, F_OK) != 0;
	if (file.has_address)
		TRY(number_parse(colon + 1, &file.address));
	else if (!is_elf)
		return error_new(BKT_ERROR_INVALID,
				 "--raw needs FILE:ADDRESS, such as code.bin:0x400000");

	TRY(vector_reserve(&input->code_files, input->code_files.count + 1));
	file.path = file.has_address ? strndup(text, colon - text) : strdup(text);
	if (!file.path)
		return error_no_memory();
	return vector_push(&input->code_files, file);
}

static struct bkt_error *parse_newest_size(const char *text, uint64_t *ret)
{
	TRY(number_parse_size(text, ret));
	return *ret ? NULL : error_new(BKT_ERROR_INVALID, "--newest needs a size, such as 16M");
}

int input_next_option(const struct subcommand *subcommand, int argc, char **argv,
		      const struct option *options, enum option_style style,
		      struct input_options *input)
{
	struct bkt_error *error = NULL;

	while (!error) {
		int option = subcommand_next_option(subcommand, argc, argv, options, style);

		if (option == OPTION_SYMFS)
			input->symfs = optarg;
		else if (option == OPTION_ELF || option == OPTION_RAW)
			error = add_code_file(input, optarg, option == OPTION_ELF);
		else if (option == OPTION_CPU)
			error = number_parse_cpu(optarg, &input->cpu);
		else if (option == OPTION_NEWEST)
			error = parse_newest_size(optarg, &input->newest_size);
		else
			return option;
	}
	subcommand_usage_error(subcommand, "%s", error->message);
	error_free(error);
	return OPTIONS_BAD;
}

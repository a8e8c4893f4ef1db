/* backtrail doctor: which sources work here, and whether they agree with single-stepping. */
#include <inttypes.h>

#include "src/cli/subcommands/subcommand.h"
#include "src/target/self_test.h"

enum {
	NAME_WIDTH = 6,
	VERDICT_WIDTH = 10,
	SMALL_BUFFER_SIZE = 4096,
};

struct doctor {
	struct output *output;
	u64_vector truth;
	bool has_found_fault;
};

static void print_row(struct output *output, const char *name, const char *verdict,
		      enum style style)
{
	output_printf(output, "%-*s", NAME_WIDTH, name);
	output_styled(output, style, "%-*s", VERDICT_WIDTH, verdict);
}

static void print_refusal(struct output *output, const char *name, struct bkt_error *error)
{
	print_row(output, name, "unusable", STYLE_DIM);
	output_printf(output, "%s\n", error->message);
	error_free(error);
}

static bool print_fault(struct doctor *doctor, const char *name, const struct self_test *test,
			const u64_vector *recorded)
{
	size_t at;

	if (self_test_agrees(test, recorded, &doctor->truth, &at))
		return false;
	doctor->has_found_fault = true;
	print_row(doctor->output, name, "WRONG", STYLE_ALERT);
	output_printf(
		doctor->output,
		"differs from step at instruction %zu of %zu, with on-overflow %s and a buffer "
		"of %" PRIu64 " bytes; please report this\n",
		at + 1, recorded->count, test->on_overflow == OVERFLOW_DRAIN ? "drain" : "restart",
		test->buffer_size);
	return true;
}

static void examine(struct doctor *doctor, const struct source_info *source)
{
	const struct self_test tests[] = {
		{ source->name, OVERFLOW_RESTART, source->default_buffer_size },
		{ source->name, OVERFLOW_DRAIN, source->default_buffer_size },
		{ source->name, OVERFLOW_RESTART, SMALL_BUFFER_SIZE },
	};
	bool has_overflowed = false;

	for (size_t i = 0; i < ARRAY_SIZE(tests); i++) {
		AUTO_VECTOR u64_vector recorded = { 0 };
		struct self_test test = tests[i];
		struct bkt_error *error = self_test_run(&test, &recorded);

		if (error) {
			print_refusal(doctor->output, source->name, error);
			return;
		}
		if (print_fault(doctor, source->name, &test, &recorded))
			return;
		has_overflowed |= test.has_overflowed;
	}
	print_row(doctor->output, source->name, "usable", STYLE_TITLE);
	output_printf(doctor->output, "agrees with step%s\n",
		      has_overflowed ? ", also after an overflow" : "");
}

static void mention_ptrace_scope(struct output *output)
{
	uint64_t scope = self_test_ptrace_scope();

	if (scope && geteuid() != 0)
		output_printf(output,
			      "\nkernel.yama.ptrace_scope is %" PRIu64
			      ": to attach with -p, run as "
			      "root or `sysctl kernel.yama.ptrace_scope=0`.\n",
			      scope);
}

static int run(int argc, char **argv, struct output *output)
{
	static const struct option options[] = { { 0 } };
	const struct source_info *step = source_info_at(source_index("step"));
	struct self_test reference = { step->name, OVERFLOW_DRAIN, step->default_buffer_size };
	struct doctor doctor = { output };

	if (subcommand_next_option(&doctor_subcommand, argc, argv, options, OPTIONS_ANYWHERE) !=
	    OPTIONS_END)
		return EXIT_USAGE;
	if (optind < argc)
		return subcommand_usage_error(&doctor_subcommand, "it takes no arguments");

	struct bkt_error *error = self_test_run(&reference, &doctor.truth);
	for (size_t i = 0; i < source_count(); i++) {
		const struct source_info *source = source_info_at(i);

		if (error) {
			print_row(output, source->name, "unusable", STYLE_DIM);
			output_printf(output, "%s\n", error->message);
		} else if (source != step) {
			examine(&doctor, source);
		} else {
			print_row(output, source->name, "usable", STYLE_TITLE);
			output_printf(output, "the reference: %zu instructions\n",
				      doctor.truth.count);
		}
		output_flush(output);
	}
	mention_ptrace_scope(output);
	doctor.has_found_fault |= error != NULL;
	error_free(error);
	vector_deinit(&doctor.truth);
	return doctor.has_found_fault ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand doctor_subcommand = {
	.name = "doctor",
	.summary = "Say which sources of trace work here, and check them",
	.usage = "",
	.help = "Prints a row for each source, best first: why it cannot be used and what would\n"
		"help, or whether its recording of a small built-in program agrees with\n"
		"single-stepping. The exit status is 1 if a source is wrong, or none is usable.\n"
		"\n"
		"Example:\n"
		"  backtrail doctor\n",
	.run = run,
};

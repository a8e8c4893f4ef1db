/* backtrail doctor: which sources work here, and whether they agree with single-stepping. */
#include <inttypes.h>
#include <limits.h>

#include "replay/base/new_file.h"
#include "replay/base/text.h"
#include "src/cli/subcommands/subcommand.h"
#include "src/target/doctor/self_test.h"

enum {
	NAME_WIDTH = 6,
	VERDICT_WIDTH = 10,
	SMALL_BUFFER_SIZE = 4096,
	OPTION_REPORT = CHAR_MAX + 1,
};

struct doctor {
	struct output *output;
	struct report *report; /* NULL unless one is wanted. */
	u64_vector truth;
	bool has_found_fault;
};

/* It frees DETAIL. */
static void print_row(struct doctor *doctor, const char *name, const char *verdict,
		      enum style style, char *detail)
{
	AUTO_FREE char *line = text_format("%s: %s\n", verdict, detail ?: "");

	output_printf(doctor->output, "%-*s", NAME_WIDTH, name);
	output_styled(doctor->output, style, "%-*s", VERDICT_WIDTH, verdict);
	output_printf(doctor->output, "%s\n", detail ?: "");
	output_flush(doctor->output);
	if (doctor->report && line)
		report_add(doctor->report, line, strlen(line), "%s/verdict.txt", name);
	free(detail);
}

static void print_refusal(struct doctor *doctor, const char *name, const struct bkt_error *error)
{
	print_row(doctor, name, "unusable", STYLE_DIM, strdup(error->message));
}

/* *FAULT says how the first test that is wrong differs. */
static struct bkt_error *check(struct doctor *doctor, struct self_test *test,
			       struct bkt_error **fault)
{
	AUTO_VECTOR u64_vector recorded = { 0 };
	size_t at;

	test->report = doctor->report;
	TRY(self_test_run(test, &recorded));
	if (!*fault && !self_test_agrees(test, &recorded, &doctor->truth, &at))
		*fault = error_new(BKT_ERROR_BAD_DATA,
				   "differs from step at instruction %zu of %zu, with on-overflow "
				   "%s and a buffer of %" PRIu64 " bytes; please report this",
				   at + 1, recorded.count, self_test_mode(test), test->buffer_size);
	return NULL;
}

static const char *remember(const char *source, bool has_passed)
{
	if (!self_test_uses_hardware(source))
		return "";
	if (!self_test_remember(source, has_passed))
		return "; not remembered, as backtrail/sources in $XDG_CACHE_HOME or ~/.cache "
		       "cannot be written, or is not yours alone";
	return has_passed ? "; remembered for this kernel and processor"
			  : ", with the file from `backtrail doctor --report FILE`";
}

static void examine(struct doctor *doctor, const struct source_info *source)
{
	const char *name = source->name;
	bool is_hardware = self_test_uses_hardware(name);
	struct self_test tests[] = {
		{ name, OVERFLOW_RESTART, source->default_buffer_size },
		{ name, OVERFLOW_DRAIN, source->default_buffer_size },
		{ name, OVERFLOW_RESTART, SMALL_BUFFER_SIZE, .may_overflow = true,
		  .may_have_gaps = is_hardware },
		/* Only hardware can outrun its reader. */
		{ name, OVERFLOW_DRAIN, SMALL_BUFFER_SIZE, .may_have_gaps = true },
	};
	size_t count = ARRAY_SIZE(tests) - !is_hardware;
	struct bkt_error *refusal = NULL;
	struct bkt_error *fault = NULL;
	bool has_overflowed = false;

	for (size_t i = 0; i < count && !refusal && (!fault || doctor->report); i++) {
		refusal = check(doctor, &tests[i], &fault);
		has_overflowed |= tests[i].has_overflowed;
	}
	doctor->has_found_fault |= fault != NULL;
	if (fault)
		print_row(doctor, name, "WRONG", STYLE_ALERT,
			  text_format("%s%s", fault->message, remember(name, false)));
	else if (refusal)
		print_refusal(doctor, name, refusal);
	else
		print_row(doctor, name, "usable", STYLE_TITLE,
			  text_format("agrees with step%s%s",
				      has_overflowed ? ", also after an overflow" : "",
				      remember(name, true)));
	error_free(fault);
	error_free(refusal);
}

static void examine_all(struct doctor *doctor)
{
	const struct source_info *step = source_info_at(source_index("step"));
	struct self_test reference = { step->name, OVERFLOW_DRAIN, step->default_buffer_size };
	struct bkt_error *error = self_test_run(&reference, &doctor->truth);

	for (size_t i = 0; i < source_count(); i++) {
		const struct source_info *source = source_info_at(i);

		if (error)
			print_refusal(doctor, source->name, error);
		else if (source != step)
			examine(doctor, source);
		else
			print_row(doctor, source->name, "usable", STYLE_TITLE,
				  text_format("the reference: %zu instructions",
					      doctor->truth.count));
	}
	doctor->has_found_fault |= error != NULL;
	error_free(error);
}

static struct bkt_error *write_report(struct doctor *doctor, const char *path)
{
	CLEANUP(new_file_deinit) struct new_file file;

	report_add_machine(doctor->report);
	report_add_addresses(doctor->report, "step", &doctor->truth);
	report_add_code(doctor->report, &doctor->truth);
	/* So that an unfinished file is removed. */
	signals_catch(SIGXFSZ);
	TRY(new_file_init(&file, path, new_file_usual_mode()));
	TRY(report_write(doctor->report, file.fd, path));
	return new_file_commit(&file);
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
	static const struct option options[] = {
		{ "report", required_argument, NULL, OPTION_REPORT },
		{ 0 },
	};
	const char *path = NULL;
	int option;

	while ((option = subcommand_next_option(&doctor_subcommand, argc, argv, options,
						OPTIONS_ANYWHERE)) == OPTION_REPORT)
		path = optarg;
	if (option != OPTIONS_END)
		return EXIT_USAGE;
	if (optind < argc)
		return subcommand_usage_error(&doctor_subcommand, "it takes no arguments");

	struct bkt_error *error = path ? new_file_check(path) : NULL;
	if (error)
		return subcommand_finish(output, error);

	CLEANUP(report_deinit) struct report report = { 0 };
	struct doctor doctor = { output, path ? &report : NULL };
	examine_all(&doctor);
	mention_ptrace_scope(output);
	error = path ? write_report(&doctor, path) : NULL;
	vector_deinit(&doctor.truth);
	if (error)
		return subcommand_finish(output, error);
	return doctor.has_found_fault ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand doctor_subcommand = {
	.name = "doctor",
	.summary = "Say which sources of trace work here, and check them",
	.usage = "[--report FILE]",
	.help = "Prints a row for each source, best first: why it cannot be used and what would\n"
		"help, or whether its recording of a small built-in program agrees with\n"
		"single-stepping. The exit status is 1 if a source is wrong, or none is usable.\n"
		"Trace hardware is preferred to the source soft only once it has passed.\n"
		"\n"
		"Options:\n"
		"  --report FILE  Also write a .tar.gz to send with a bug report. It holds the\n"
		"                 hardware's description and trace, and nothing of yours.\n"
		"\n"
		"Examples:\n"
		"  backtrail doctor\n"
		"  backtrail doctor --report report.tar.gz\n",
	.run = run,
};

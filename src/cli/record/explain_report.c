#include "src/cli/record/explain_report.h"

#include <sys/stat.h>

#include "replay/base/clock.h"
#include "src/cli/base/signals.h"
#include "src/cli/commands/recording/explain.h"

#define PATIENCE_NS (3 * NS_PER_SECOND)

static bool is_in_time(void *deadline, const char *activity, uint64_t done, uint64_t total)
{
	return !signals_interrupted() && monotonic_ns() < *(const int64_t *)deadline;
}

void explain_report(const char *path)
{
	int64_t deadline = monotonic_ns() + PATIENCE_NS;
	struct observer observer = { .progress = is_in_time, .context = &deadline };
	struct stat status;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return;

	CLEANUP(target_deinit) struct target target;
	CLEANUP(explanation_deinit) struct explanation explanation = { 0 };
	CLEANUP(source_cache_deinit) struct source_cache sources = { .trace = &target.trace };
	CLEANUP(output_deinit) struct output output;

	target_init(&target, &observer);
	output_init(&output, stderr);

	struct bkt_error *error = target_open(&target, path, &(struct input_options){ 0 })
					  ?: target_explain(&target, &explanation);
	/* The report has already told the symptom. */
	if (!error && explanation.has_failed && explanation.steps.count > 1) {
		output_printf(&output, "\n");
		output_styled(&output, STYLE_TITLE, "Why, from `backtrail explain`:");
		output_printf(&output, "\n");
		print_explanation(&output, &sources, &target, &explanation);
	} else if (error && error->code == BKT_ERROR_INTERRUPTED) {
		output_printf(&output,
			      "\nFinding the cause takes longer: run `backtrail explain` on %s.\n",
			      path);
	}
	error_free(error);
}

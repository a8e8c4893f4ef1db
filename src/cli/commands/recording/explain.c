#include "src/cli/commands/recording/explain.h"

#include <inttypes.h>

#include "src/cli/prompt/session.h"

static void print_source(struct output *output, struct source_cache *sources,
			 const struct explanation_step *step)
{
	const char *path = step->path ?: step->file;
	struct source_text *text;
	struct bkt_error *error = source_cache_get(sources, step->file, path, &text);

	if (!error && step->line && step->line <= source_text_line_count(text)) {
		output_printf(output, "  ");
		source_print_line(sources, output, step->file, path, step->line);
	}
	error_free(error);
}

static bool is_new_line(const struct explanation *explanation, const struct explanation_step *step)
{
	for (const struct explanation_step *told = explanation->steps.items; told < step; told++) {
		if (told->file && told->line == step->line && strcmp(told->file, step->file) == 0)
			return false;
	}
	return true;
}

void print_explanation(struct output *output, struct source_cache *sources,
		       const struct target *target, const struct explanation *explanation)
{
	const struct explanation_step *last = NULL;

	vector_for_each(step, &explanation->steps) {
		bool is_symptom = explanation->has_failed && step == explanation->steps.items;

		output_styled(output, is_symptom ? STYLE_ALERT : STYLE_PLAIN, "%s", step->what);
		output_printf(output, "\n");
		if (step->file && is_new_line(explanation, step))
			print_source(output, sources, step);
		if (step->thread)
			last = step;
	}
	if (!explanation->conclusion)
		return;
	output_printf(output, "\n");
	output_styled(output, STYLE_TITLE, "%s", explanation->conclusion);
	output_printf(output, "\n");
	if (!last || !explanation->has_failed)
		return;
	output_printf(output, "To go to the last step: ");
	if (target_thread_count(target) > 1)
		output_printf(output, "thread %" PRIu32 ", then ", last->thread);
	output_printf(output, "record goto %" PRIu64 "\n", last->instruction);
}

static struct bkt_error *explain(struct session *session, const struct command *command,
				 const char *args)
{
	CLEANUP(explanation_deinit) struct explanation explanation = { 0 };
	struct bkt_error *error = target_explain(session->target, &explanation);

	output_flush(session->output);
	print_explanation(session->output, &session->sources, session->target, &explanation);
	return error;
}

const struct command explain_commands[] = {
	{ "explain", NULL, explain,
	  "Say why the program failed, from the symptom back to the cause.\n"
	  "It is about the end of the recording, and says most after \"record full\".",
	  IN_MONITOR | NO_REPEAT },
	{ 0 },
};

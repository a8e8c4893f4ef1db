/*
 * What a thread ran before an exec. Turning that into a history needs the old program's symbols,
 * so if the recording may yet be thrown away, the words and their blocks are set aside instead.
 */
#include "src/source/soft/soft.h"

enum {
	MAX_EARLIER_PROGRAMS = 8
};

struct earlier_program {
	struct translator translator; /* Only its blocks and exits. */
	struct exit_runs exit_runs;
	u32_vector words;
	bool has_overflowed;
};

bool soft_decodes_lazily(const struct source *source)
{
	return source->settings->is_worth_keeping && !source_must_keep_all(source);
}

void soft_forget_earlier(struct soft_thread *thread)
{
	vector_for_each(each, &thread->earlier) {
		struct earlier_program *program = *each;

		translator_release_blocks(&program->translator);
		exit_runs_deinit(&program->exit_runs);
		vector_deinit(&program->words);
		free(program);
	}
	vector_deinit(&thread->earlier);
}

static struct bkt_error *read_program(struct source_thread *thread, struct earlier_program *program)
{
	if (program->has_overflowed)
		TRY(source_note_overflow(thread));
	return exit_runs_append(&program->exit_runs, &program->translator,
				thread->source->trace->runs, thread->record->history,
				program->words.items, program->words.count);
}

struct bkt_error *soft_read_earlier(struct source_thread *base)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct bkt_error *error = NULL;

	for (size_t i = 0; i < thread->earlier.count && !error; i++)
		error = read_program(base, thread->earlier.items[i]);
	soft_forget_earlier(thread);
	return error;
}

struct bkt_error *soft_set_program_aside(struct soft *soft)
{
	struct soft_thread *thread = soft->threads.count == 1 ? soft->threads.items[0] : NULL;

	if (!soft_decodes_lazily(&soft->base) || !thread || !thread->context ||
	    thread->ring.owes_gap || thread->earlier.count == MAX_EARLIER_PROGRAMS)
		return NULL;

	AUTO_FREE struct earlier_program *program = calloc(1, sizeof(*program));
	if (!program)
		return error_no_memory();
	TRY(vector_reserve(&thread->earlier, thread->earlier.count + 1));
	TRY(software_ring_take_unread(&thread->ring, &program->words, &program->has_overflowed));

	translator_hand_over_blocks(&soft->translator, &program->translator);
	program->exit_runs = soft->exit_runs;
	soft->exit_runs = (struct exit_runs){ 0 };
	thread->earlier.items[thread->earlier.count++] = TAKE(program);
	return soft_thread_use_own_ring(thread);
}

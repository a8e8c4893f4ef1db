#include "src/target/explain/story/value.h"

#include <inttypes.h>
#include <limits.h>

#include "replay/image/lookup.h"

enum {
	/* Of a longer chain of copies, we tell this many at either end. */
	COPIES_AT_EACH_END = 3,
	LARGEST_DECIMAL = 1 << 20,
};

struct teller {
	struct story *story;
	const struct bad_value *value;
	const struct suspect *suspect;
	const char *subject; /* "The pointer" at first, and then "It". */
	struct instant last; /* That a step has been about. */
	bool last_is_store;
	size_t told_steps; /* Those of the origin that the sentences so far have covered. */
};

typedef VECTOR(const struct load *) load_vector;

const char *value_text(struct story *story, uint64_t value, size_t size)
{
	unsigned unused = size < sizeof(int32_t) ? 0 : (sizeof(value) - size) * CHAR_BIT;
	int64_t number = (int64_t)(value << unused) >> unused;

	if (number > -LARGEST_DECIMAL && number < LARGEST_DECIMAL)
		return story_text(story, "%" PRId64, number);
	return story_text(story, "0x%" PRIx64, value);
}

const char *value_writer_text(struct story *story, const struct write *write)
{
	const char *where = story_where(story, write->at);

	switch (write->kind) {
	case WRITE_SYSCALL:
		return story_text(story, "by a system call, %s", where);
	case WRITE_SIGNAL:
		return story_text(story, "by the kernel, for a signal that arrived %s", where);
	case WRITE_OUTSIDE:
	case WRITE_ASYNC_IO:
		return story_text(story, "from outside the process, while that was %s", where);
	default:
		return where;
	}
}

static const char *subject(struct teller *teller)
{
	const char *text = teller->subject;

	teller->subject = "It";
	return text;
}

/*
 * For a sentence about the value as it was before the first END steps. If the program has done
 * arithmetic on it since, that is another value than the one that TEXT names.
 */
static const char *subject_before(struct teller *teller, const char *text, size_t end)
{
	const struct origin *origin = &teller->suspect->origin;
	const struct origin_step *input = NULL;
	struct story *story = teller->story;
	size_t first = teller->told_steps;

	vector_for_each(step, &origin->steps) {
		size_t index = step - origin->steps.items;

		if (index < first || index >= end || step == vector_last(&origin->steps))
			continue;
		if (step->kind == ORIGIN_COMPUTE && step[1].value != step->value &&
		    !story_site(story, step->at).callee)
			input = step + 1;
	}
	teller->told_steps = MAX(first, end);
	if (!input)
		return text;
	return story_text(story, "%s was computed from %s, which", text,
			  value_text(story, input->value, input[-1].from.size));
}

static const struct origin_step *last_step(const struct suspect *suspect)
{
	return &suspect->origin.steps.items[suspect->step_count - 1];
}

/* NULL if it was not followed so far, or if nothing wrote it. */
static const struct origin_step *writer_of(const struct suspect *suspect, const struct load *load)
{
	const struct origin *origin = &suspect->origin;

	if (load->writer >= suspect->step_count ||
	    (origin->end == ORIGIN_NEVER_WRITTEN &&
	     origin->steps.items[load->writer].kind == ORIGIN_MAKE))
		return NULL;
	return &origin->steps.items[load->writer];
}

/* Unoptimised code stores its arguments there. */
static bool is_in_prologue(struct image *image, struct instant at)
{
	uint64_t start = image_function(image, at.function).start;

	return at.pc >= start && at.pc < image_skip_prologue(image, at.mapping, start);
}

static bool is_worth_telling(struct teller *teller, const struct load *load,
			     struct instant previous)
{
	const struct suspect *suspect = teller->suspect;
	const struct origin_step *writer = writer_of(suspect, load);
	struct story *story = teller->story;

	if (load == vector_last(&suspect->loads) && suspect->finding >= FOUND_OVERWRITE)
		return true;
	if (!writer)
		return !story_site(story, load->at).callee;

	struct source_site site = story_site(story, writer->at);
	if (!site.has_own || story_is_same_line(story, writer->at, previous))
		return false;
	if (load->is_local || memory_is_local(story, writer->at, load->address))
		return !site.callee && !is_in_prologue(story->trace->image, writer->at);
	return true;
}

static void tell_store(struct teller *teller, const struct load *load,
		       const struct origin_step *writer)
{
	const struct suspect *suspect = teller->suspect;
	struct story *story = teller->story;
	const char *where = story_where(story, writer->at);
	const char *when = story_how_long_ago(story, writer->at);
	bool is_last = writer == last_step(suspect);

	if (is_last && suspect->finding == FOUND_ORIGIN && suspect->origin.end == ORIGIN_SYSCALL)
		where = story_text(story, "by the system call %s, %s", suspect->origin.detail,
				   where);
	if (is_last && suspect->finding == FOUND_OVERWRITE && suspect->old_value)
		story_tell(story, writer->at, "It was 0x%" PRIx64 " until it was overwritten %s%s.",
			   suspect->old_value, where, when);
	else if (is_last && suspect->finding == FOUND_OVERWRITE)
		story_tell(story, writer->at, "It was overwritten %s%s.", where, when);
	else if (load->is_local && memory_is_local(story, writer->at, load->address))
		story_tell(story, writer->at, "%s was stored in a local variable %s.",
			   subject_before(teller, subject(teller), load->writer), where);
	else
		story_tell(story, writer->at, "It was last written %s%s.", where, when);
	teller->last = writer->at;
	teller->last_is_store = true;
}

static void tell_copy(struct teller *teller, const struct load *load)
{
	const struct origin_step *writer = writer_of(teller->suspect, load);
	struct story *story = teller->story;
	bool is_freed = teller->suspect->finding == FOUND_FREED && !writer;

	if (!writer || !load->is_local || !memory_is_local(story, writer->at, load->address)) {
		const char *from = is_freed ? memory_offset_text(story, load->address, &load->block)
					    : memory_text(story, load->address, &load->block);
		const char *what = teller->last_is_store ? "That value" : subject(teller);

		story_tell(story, load->at, "%s was loaded at %s, from %s%s.",
			   subject_before(teller, what, load->writer), story_line(story, load->at),
			   from, is_freed ? " that had been freed" : "");
		teller->last = load->at;
		teller->last_is_store = false;
	}
	if (writer)
		tell_store(teller, load, writer);
}

static struct bkt_error *tell_copies(struct teller *teller)
{
	AUTO_VECTOR load_vector told = { 0 };
	struct instant previous = teller->last;

	vector_for_each(load, &teller->suspect->loads) {
		const struct origin_step *writer = writer_of(teller->suspect, load);

		if (!is_worth_telling(teller, load, previous))
			continue;
		TRY(vector_push(&told, load));
		previous = writer ? writer->at : load->at;
	}
	for (size_t i = 0; i < told.count; i++) {
		if (i < COPIES_AT_EACH_END || i + COPIES_AT_EACH_END >= told.count)
			tell_copy(teller, told.items[i]);
		else if (i == COPIES_AT_EACH_END)
			story_remark(teller->story, "(%s in between; `record origin` lists all.)",
				     story_count(teller->story, told.count - 2 * COPIES_AT_EACH_END,
						 "more move"));
	}
	return NULL;
}

static void conclude(struct teller *teller, const char *verb)
{
	struct story *story = teller->story;

	story_conclude(story, "%s: the %s was %s at %s.", teller->value->title, teller->value->noun,
		       verb, story_line(story, teller->last));
}

/* The step that made the value, unless it adds no line to what has been told. */
static void tell_maker(struct teller *teller, const char *how)
{
	const struct origin_step *step = last_step(teller->suspect);
	struct story *story = teller->story;
	struct source_site site = story_site(story, step->at);
	bool is_first = teller->last.number == teller->value->at.number;

	if (!site.has_own && teller->last_is_store)
		return;
	bool is_result =
		site.callee && teller->last_is_store && !story_site(story, teller->last).callee;
	if (!is_first && !is_result && story_is_same_line(story, step->at, teller->last))
		return;

	const char *what = subject_before(teller, subject(teller), teller->suspect->step_count - 1);
	if (site.callee)
		story_tell(story, step->at, "%s came from %s, called %s%s.", what, site.callee,
			   story_own_where(story, step->at), story_how_long_ago(story, step->at));
	else
		story_tell(story, step->at, "%s was %s %s%s.", what, how,
			   story_where(story, step->at), story_how_long_ago(story, step->at));
	teller->last = step->at;
}

/* A compiler puts a constant in a register where it likes, so the store says more. */
static bool is_constant_for_store(const struct teller *teller)
{
	const struct suspect *suspect = teller->suspect;
	const struct origin_step *step = last_step(suspect);

	return teller->last_is_store && step->at.function == teller->last.function &&
	       writer_of(suspect, vector_last(&suspect->loads)) &&
	       writer_of(suspect, vector_last(&suspect->loads))->at.time == teller->last.time;
}

static void tell_untouched(struct teller *teller)
{
	struct story *story = teller->story;
	const struct load *load = vector_last(&teller->suspect->loads);

	if (story_site(story, load->at).callee) {
		tell_maker(teller, "read");
		conclude(teller, "made");
		return;
	}
	if (last_step(teller->suspect)->value) {
		story_tell(story, load->at, "The program had not changed it.");
		story_conclude(
			story, "%s: the %s that was loaded at %s still had its initial value.",
			teller->value->title, teller->value->noun, story_line(story, load->at));
		return;
	}
	story_remark(story, "The program had never written there.");
	story_conclude(story, "%s: the %s that was loaded at %s had never been set.",
		       teller->value->title, teller->value->noun, story_line(story, load->at));
}

static const char *inputs_text(struct story *story, const struct origin *origin)
{
	const char *text = "computed";

	for (size_t i = 0; i < origin->input_count; i++)
		text = story_text(
			story, "%s %s %s", text, i ? "and" : "from",
			value_text(story, origin->inputs[i].value, origin->inputs[i].place.size));
	return text;
}

static void tell_origin(struct teller *teller)
{
	const struct origin *origin = &teller->suspect->origin;
	struct story *story = teller->story;
	const char *how = "made";

	switch (origin->end) {
	case ORIGIN_CONSTANT:
		how = is_constant_for_store(teller) ? NULL : "set to a constant";
		break;
	case ORIGIN_COMPUTATION:
		how = inputs_text(story, origin);
		break;
	case ORIGIN_STACK_ADDRESS:
		how = "made as an address on the stack";
		break;
	case ORIGIN_SYSCALL:
		how = story_text(story, "given by the system call %s", origin->detail);
		break;
	case ORIGIN_NEVER_WRITTEN:
		if (!teller->suspect->loads.count)
			break;
		tell_untouched(teller);
		return;
	case ORIGIN_START:
		story_stop(story, "the value is older than the recording");
		return;
	case ORIGIN_SIGNAL:
	case ORIGIN_OUTSIDE:
		story_stop(story, "the value came from outside the program");
		return;
	case ORIGIN_LIMIT:
		story_stop(story, "the value had been through too many instructions");
		return;
	case ORIGIN_LOSS:
	case ORIGIN_UNKNOWN:
		story_stop(story, origin->detail);
		return;
	default:
		break;
	}
	if (how && teller->suspect->step_count)
		tell_maker(teller, how);
	conclude(teller, "set");
}

static struct bkt_error *tell_computation(struct teller *teller)
{
	const struct suspect *suspect = teller->suspect;
	const struct origin_step *step = last_step(suspect);
	struct story *story = teller->story;
	struct heap_block block;

	if (teller->value->role == ROLE_NUMBER) {
		tell_maker(teller, story_text(story, "computed from %s",
					      value_text(story, suspect->input, step->from.size)));
		conclude(teller, "computed");
		return NULL;
	}
	TRY(memory_block_at(story, suspect->input, step->at.time, &block));
	story_tell(story, step->at, "%s was computed %s, by adding %s to a pointer to %s.",
		   subject_before(teller, subject(teller), suspect->step_count - 1),
		   story_where(story, step->at),
		   value_text(story, step->value - suspect->input, X86_WORD_SIZE),
		   memory_text(story, suspect->input, &block));
	teller->last = step->at;
	conclude(teller, "computed");
	return NULL;
}

static void tell_freed(struct story *story, const struct suspect *suspect)
{
	const struct load *load = vector_last(&suspect->loads);
	const struct heap_call *reuse = &suspect->reuser.allocation;

	if (reuse->function)
		story_tell(story, reuse->at, "Its memory had since been allocated again %s.",
			   story_where(story, reuse->at));
	memory_tell_release(story, &load->block);
	story_conclude(story, "Use after free: the block was freed at %s, and read at %s.",
		       story_line(story, load->block.release.at), story_line(story, load->at));
}

static void tell_bad_load(struct story *story, const struct suspect *suspect)
{
	const struct load *load = vector_last(&suspect->loads);
	const char *line = story_line(story, load->at);
	struct instant allocation = load->block.allocation.at;

	if (suspect->finding == FOUND_OUTSIDE_BLOCK) {
		story_conclude(story, "Read outside a block, at %s.", line);
	} else if (suspect->finding == FOUND_UNSET_BLOCK) {
		story_tell(story, allocation,
			   "The program had not written there since the block was allocated %s.",
			   story_where(story, allocation));
		story_conclude(
			story,
			"A field that was never set: it was allocated at %s, and read at %s.",
			story_line(story, allocation), line);
	} else {
		story_tell(story, load->at, "Nothing that was still running had written there.");
		story_conclude(story, "%s, at %s.",
			       load->is_local ? "Read of a local variable that was never set"
					      : "Read of a local variable that was never set, or "
						"whose function had returned",
			       line);
	}
}

static struct bkt_error *find_suspect(struct teller *teller, struct suspect *suspect)
{
	const struct bad_value *value = teller->value;
	struct story *story = teller->story;

	TRY(suspect_find(story, value, suspect));
	teller->suspect = suspect;
	teller->last = value->at;
	teller->subject = story_text(story, "The %s", value->noun);
	if (suspect->origin.value || value->role == ROLE_NUMBER)
		teller->subject =
			story_text(story, "%s, %s,", teller->subject,
				   value_text(story, suspect->origin.value, value->place.size));
	return tell_copies(teller);
}

static struct bkt_error *tell_finding(struct teller *teller)
{
	switch (teller->suspect->finding) {
	case FOUND_ORIGIN:
		tell_origin(teller);
		break;
	case FOUND_COMPUTATION:
		return tell_computation(teller);
	case FOUND_OVERWRITE:
		conclude(teller, "overwritten");
		break;
	case FOUND_FREED:
		tell_freed(teller->story, teller->suspect);
		break;
	default:
		tell_bad_load(teller->story, teller->suspect);
	}
	return NULL;
}

/* Of the computation at which the story of another value has ended. */
static struct bkt_error *tell_input(const struct teller *outer, const char *noun, const char *title,
				    struct place place)
{
	struct bad_value input = { ROLE_NUMBER, noun, title, last_step(outer->suspect)->at, place };
	CLEANUP(suspect_deinit) struct suspect suspect = { 0 };
	struct teller teller = { outer->story, &input };

	TRY(find_suspect(&teller, &suspect));
	return tell_finding(&teller);
}

static bool is_computed_in_place(struct teller *teller)
{
	const struct suspect *suspect = teller->suspect;

	return suspect->finding == FOUND_ORIGIN && suspect->origin.end == ORIGIN_COMPUTATION &&
	       teller->last.number == teller->value->at.number &&
	       !story_site(teller->story, last_step(suspect)->at).callee &&
	       story_is_same_line(teller->story, last_step(suspect)->at, teller->value->at);
}

/* The line that failed is no news, so we go on with each operand. None is known to be the cause. */
static struct bkt_error *tell_operands(struct teller *teller)
{
	const struct origin *origin = &teller->suspect->origin;
	struct instant at = last_step(teller->suspect)->at;
	struct story *story = teller->story;
	const char *how = inputs_text(story, origin);

	story_tell(story, at, "%s was %s there.",
		   subject_before(teller, subject(teller), teller->suspect->step_count - 1), how);
	for (size_t i = 0; i < origin->input_count; i++)
		TRY(tell_input(teller, "operand", teller->value->title, origin->inputs[i].place));
	story_tell(story, at, "The recording cannot say which of these is wrong.");
	story_conclude(story, "%s: the %s was %s at %s.", teller->value->title, teller->value->noun,
		       how, story_line(story, at));
	return NULL;
}

struct bkt_error *value_tell(struct story *story, const struct bad_value *value)
{
	CLEANUP(suspect_deinit) struct suspect suspect = { 0 };
	struct teller teller = { story, value };

	TRY(find_suspect(&teller, &suspect));
	if (is_computed_in_place(&teller))
		return tell_operands(&teller);
	TRY(tell_finding(&teller));
	/* Of a good pointer and an offset, it is the offset that is wrong. */
	if (suspect.offset.kind != PLACE_NONE)
		TRY(tell_input(&teller, "offset", "Index out of bounds", suspect.offset));
	return NULL;
}

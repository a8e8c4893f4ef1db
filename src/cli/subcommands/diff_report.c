#include "src/cli/subcommands/diff_report.h"

#include <inttypes.h>

#include "replay/base/hash_map.h"
#include "replay/format/export/json.h"
#include "replay/image/lookup.h"
#include "replay/image/readable/short_name.h"
#include "replay/image/readable/system_code.h"
#include "src/cli/prompt/source_text.h"
#include "src/target/signal_info.h"

enum {
	PLACES_IN_FULL = 5,
	MAX_LISTED = 20, /* Of further places, of functions, of files, and of ranges in a file. */
	MAX_FRAMES = 12,
};

static const struct {
	const char *name;
	const char *words;
} kinds[] = {
	[DIFFERENCE_BRANCH] = { "branch", "The runs part" },
	[DIFFERENCE_LIBRARY] = { "library", "The runs part inside system code that is called" },
	[DIFFERENCE_SIGNAL] = { "signal", "A signal parts the runs" },
	[DIFFERENCE_END] = { "end", "A run ends" },
};

/* The differences at one instruction. */
struct group {
	const struct difference *first;
	uint64_t count;
};

struct report {
	struct output *output;
	const struct compare_options *options;
	const struct comparison *comparison;
	struct source_cache sources;
	VECTOR(struct group) groups;
};

static void report_deinit(struct report *report)
{
	source_cache_deinit(&report->sources);
	vector_deinit(&report->groups);
}

static struct bkt_error *read_entry(const struct difference *difference, size_t side,
				    uint64_t number, struct entry *ret)
{
	return cursor_read((struct cursor){ difference->sides[side].thread->history, number }, ret);
}

/* Code without a symbol is told by its offset. */
static const char *name_at(struct image *image, function_id function, mapping_id mapping,
			   uint64_t address)
{
	const char *name = image_function_short_name(image, function);

	if (image_function(image, function).symbol)
		return name;
	return image_module_offset(image, mapping, address) ?: name;
}

static struct bkt_error *find_place(const struct compare_options *options,
				    const struct difference *difference, size_t side,
				    uint64_t number, struct own_line *ret)
{
	struct image *image = options->traces[side].trace->image;
	struct entry entry;

	TRY(read_entry(difference, side, number, &entry));
	if (options->owns_libraries ||
	    !image_own_line_at(image, entry.mapping, entry.address, ret)) {
		ret->function = image_function_short_name(image, entry.function);
		if (!image_line_at(image, entry.mapping, entry.address, &ret->source))
			ret->source = (struct source_line){ 0 };
	}
	if (!ret->source.file)
		ret->function = name_at(image, entry.function, entry.mapping, entry.address);
	return NULL;
}

/* A run that has ended may not know the instruction at which it did. */
static struct bkt_error *find_parting(const struct compare_options *options,
				      const struct difference *difference, struct own_line *ret)
{
	size_t side = !difference->sides[0].next;

	return find_place(options, difference, side, difference->sides[side].number, ret);
}

static void print_place_with_source(struct report *report, const struct own_line *place,
				    const char *indent)
{
	const struct source_line *source = &place->source;

	output_place(report->output, place->function, source->file, source->line);
	output_printf(report->output, ".\n");
	if (!source->file)
		return;
	output_printf(report->output, "%s", indent);
	source_print_line(&report->sources, report->output, source->file, source->path,
			  source->line);
}

static void print_frame_row(struct output *output, size_t *number, const char *function,
			    const char *file, uint32_t line)
{
	output_printf(output, "    #%-2zu ", (*number)++);
	output_place(output, function, file, line);
	output_printf(output, "\n");
}

static struct bkt_error *print_history_frame(struct output *output, struct image *image,
					     const struct frame *frame, size_t *number)
{
	uint64_t address = frame->address - frame_follows_call(frame);
	AUTO_VECTOR inlined_call_vector calls = { 0 };
	struct source_line line;

	if (!image_line_at(image, frame->mapping, address, &line))
		line = (struct source_line){ 0 };
	TRY(image_inlined_at(image, frame->mapping, address, &calls));
	vector_for_each(call, &calls) {
		print_frame_row(output, number,
				image_inlined_short_name(image, frame->mapping, call), line.file,
				line.line);
		line = (struct source_line){ call->call_file, .line = call->call_line };
	}
	print_frame_row(output, number,
			name_at(image, frame->function, frame->mapping, frame->address), line.file,
			line.line);
	return NULL;
}

/* From the history alone, and without the system code that called the outermost function. */
static struct bkt_error *print_history_stack(struct report *report,
					     const struct difference *difference, size_t side)
{
	const struct difference_side *place = &difference->sides[side];
	struct image *image = report->options->traces[side].trace->image;
	AUTO_VECTOR struct call_stack stack = { 0 };
	size_t number = 0;

	TRY(cursor_call_stack((struct cursor){ place->thread->history, place->number }, MAX_FRAMES,
			      &stack));
	while (stack.end != STACK_END_LIMIT && stack.frames.count > 1 &&
	       !report->options->owns_libraries &&
	       image_is_system_function(image, vector_last(&stack.frames)->function))
		stack.frames.count--;
	vector_for_each(frame, &stack.frames) {
		if (!image_is_linkage(image, frame->function))
			TRY(print_history_frame(report->output, image, frame, &number));
	}
	if (stack.end == STACK_END_LIMIT)
		output_printf(report->output, "    ...\n");
	return NULL;
}

static struct bkt_error *print_side(struct report *report, const struct difference *difference,
				    size_t side)
{
	const struct compared_trace *trace = &report->options->traces[side];
	const struct difference_side *place = &difference->sides[side];
	struct output *output = report->output;
	struct own_line next;

	output_printf(output, "  %s, ", trace->name);
	if (trace->trace->threads.count > 1)
		output_printf(output, "thread %" PRIu32 ", ", place->thread->id);
	output_printf(output, "instruction %" PRIu64 ", ", place->number);
	if (place->event.kind == MARK_SIGNAL)
		output_printf(output, "gets %s and ", signal_text(place->event.value).name);

	if (place->next) {
		TRY(find_place(report->options, difference, side, place->next, &next));
		output_printf(output, "goes on in ");
		print_place_with_source(report, &next, "    ");
	} else if (place->event.kind == MARK_KILLED) {
		output_printf(output, "is killed by %s.\n", signal_text(place->event.value).name);
	} else if (place->event.kind == MARK_EXIT) {
		output_printf(output, "exits with status %d.\n", place->event.value);
	} else {
		output_printf(output, "shows no more of the program's own code.\n");
	}
	return print_history_stack(report, difference, side);
}

static struct bkt_error *print_in_full(struct report *report, const struct group *group)
{
	const struct difference *difference = group->first;
	struct output *output = report->output;
	struct own_line place;

	TRY(find_parting(report->options, difference, &place));
	output_styled(output, STYLE_TITLE, "%s", kinds[difference->kind].words);
	output_printf(output, " in ");
	print_place_with_source(report, &place, "");
	for (size_t side = 0; side < SIDES; side++)
		TRY(print_side(report, difference, side));

	if (difference->sides[0].rejoined) {
		TRY(find_place(report->options, difference, 0, difference->sides[0].rejoined,
			       &place));
		output_printf(output, "  They meet again in ");
		output_place(output, place.function, place.source.file, place.source.line);
		output_printf(output, ", at instructions %" PRIu64 " and %" PRIu64 ".\n",
			      difference->sides[0].rejoined, difference->sides[1].rejoined);
	} else if (difference->kind != DIFFERENCE_END) {
		output_printf(output, "  They do not meet again.\n");
	}
	if (group->count > 1)
		output_printf(output, "  They part here %" PRIu64 " times in all.\n", group->count);
	output_printf(output, "\n");
	return NULL;
}

static struct bkt_error *print_briefly(struct report *report, const struct group *group)
{
	const struct difference_side *sides = group->first->sides;
	struct own_line place;

	TRY(find_parting(report->options, group->first, &place));
	output_printf(report->output, "  ");
	output_place(report->output, place.function, place.source.file, place.source.line);
	output_printf(report->output,
		      ", %" PRIu64 " time%s, first at instructions %" PRIu64 " and %" PRIu64 "\n",
		      group->count, group->count == 1 ? "" : "s", sides[0].number, sides[1].number);
	return NULL;
}

static struct bkt_error *group_differences(struct report *report)
{
	CLEANUP(hash_map_deinit) struct hash_map indexes = { 0 };

	vector_for_each(difference, &report->comparison->differences) {
		struct entry entry;

		TRY(read_entry(difference, 0, difference->sides[0].number, &entry));

		uint64_t key = hash_bytes(&entry.address, sizeof(entry.address), difference->kind);
		size_t known = hash_map_get(&indexes, key);
		if (known && known <= report->groups.count) {
			report->groups.items[known - 1].count++;
		} else {
			TRY(vector_push(&report->groups, (struct group){ difference, 1 }));
			TRY(hash_map_put(&indexes, key, report->groups.count));
		}
	}
	return NULL;
}

static void print_rest(struct output *output, size_t count, size_t shown)
{
	if (count > shown)
		output_printf(output, "  and %zu more, which --json lists\n", count - shown);
}

static struct bkt_error *print_differences(struct report *report)
{
	const size_t most = PLACES_IN_FULL + MAX_LISTED;

	TRY(group_differences(report));
	for (size_t i = 0; i < MIN(report->groups.count, most); i++) {
		if (i == PLACES_IN_FULL)
			output_printf(report->output, "They also part in:\n");
		TRY(i < PLACES_IN_FULL ? print_in_full(report, &report->groups.items[i])
				       : print_briefly(report, &report->groups.items[i]));
	}
	print_rest(report->output, report->groups.count, most);
	if (report->groups.count > PLACES_IN_FULL)
		output_printf(report->output, "\n");
	return NULL;
}

static void print_functions(struct output *output, const char *name,
			    const reached_code_vector *functions)
{
	if (functions->count)
		output_printf(output, "Functions that only %s reached:\n", name);
	for (size_t i = 0; i < MIN(functions->count, (size_t)MAX_LISTED); i++) {
		const struct reached_code *code = &functions->items[i];

		output_printf(output, "  ");
		output_place(output, code->function, code->file, code->line);
		output_printf(output, "\n");
	}
	print_rest(output, functions->count, MAX_LISTED);
}

/* Prints "FILE: 3, 7-9" for the lines from FIRST on that are in its file; returns the next. */
static const struct reached_code *print_file_lines(struct output *output,
						   const struct reached_code *first,
						   const struct reached_code *end)
{
	const struct reached_code *code = first;

	output_printf(output, "  ");
	output_styled(output, STYLE_FILE, "%s", first->file);
	for (size_t ranges = 0; code < end && strcmp(code->file, first->file) == 0; ranges++) {
		uint32_t low = code->line;
		uint32_t high = low;

		for (; code < end && strcmp(code->file, first->file) == 0 && code->line <= high + 1;
		     code++)
			high = code->line;
		if (ranges < MAX_LISTED)
			output_printf(output, "%s %" PRIu32, ranges ? "," : ":", low);
		if (ranges < MAX_LISTED && high > low)
			output_printf(output, "-%" PRIu32, high);
		if (ranges == MAX_LISTED)
			output_printf(output, ", ...");
	}
	output_printf(output, "\n");
	return code;
}

static void print_reached_lines(struct output *output, const char *name,
				const reached_code_vector *lines)
{
	if (!lines->count)
		return;

	const struct reached_code *code = lines->items;
	const struct reached_code *end = code + lines->count;
	output_printf(output, "Lines that only %s reached:\n", name);
	for (size_t files = 0; code < end && files < MAX_LISTED; files++)
		code = print_file_lines(output, code, end);
	print_rest(output, end - code, 0);
}

static void print_verdict(const struct report *report)
{
	const struct comparison *comparison = report->comparison;
	size_t count = comparison->differences.count;

	if (count)
		output_printf(report->output, "%zu difference%s, at %zu place%s.\n", count,
			      count == 1 ? "" : "s", report->groups.count,
			      report->groups.count == 1 ? "" : "s");
	else if (comparison->is_partial)
		output_printf(report->output,
			      "The runs do not differ as far as they could be compared.\n");
	else if (comparison_differs(comparison))
		output_printf(report->output, "The runs part at no branch, but ran other code.\n");
	else
		output_printf(report->output, "The runs do not differ%s.\n",
			      report->options->owns_libraries ? "" : " in the program's own code");
}

struct bkt_error *diff_print(struct output *output, const struct compare_options *options,
			     const struct comparison *comparison)
{
	CLEANUP(report_deinit) struct report report = { output, options, comparison };

	/* The two are of one build, so either's copy of the source will do. */
	report.sources.trace = &options->traces[options->traces[0].trace->packed ? 0 : 1].trace;
	TRY(print_differences(&report));
	for (size_t side = 0; side < SIDES; side++) {
		const char *name = options->traces[side].name;

		print_functions(output, name, &comparison->only_functions[side]);
		print_reached_lines(output, name, &comparison->only_lines[side]);
	}
	vector_for_each(note, &comparison->notes)
		output_printf(output, "%s\n", *note);
	print_verdict(&report);
	return NULL;
}

static void write_json_place(FILE *stream, bool is_first, const struct reached_code *place)
{
	fputs(is_first ? "\n  {\"function\": " : ",\n  {\"function\": ", stream);
	json_write_string(stream, place->function);
	fputs(", \"file\": ", stream);
	json_write_string(stream, place->file);
	if (place->file)
		fprintf(stream, ", \"line\": %" PRIu32, place->line);
	else
		fputs(", \"line\": null", stream);
}

static void write_json_places(FILE *stream, const reached_code_vector *places)
{
	vector_for_each(place, places) {
		write_json_place(stream, place == places->items, place);
		fputc('}', stream);
	}
}

struct bkt_error *diff_write_json(FILE *stream, const struct compare_options *options,
				  const struct comparison *comparison)
{
	fputs("{\"differences\": [", stream);
	vector_for_each(difference, &comparison->differences) {
		const struct difference_side *sides = difference->sides;
		struct own_line place;

		TRY(find_parting(options, difference, &place));
		write_json_place(stream, difference == comparison->differences.items,
				 &(struct reached_code){ place.function, place.source.file,
							 place.source.line });
		fprintf(stream,
			", \"a\": %" PRIu64 ", \"b\": %" PRIu64 ", \"thread_a\": %" PRIu32
			", \"thread_b\": %" PRIu32 ", \"kind\": \"%s\"}",
			sides[0].number, sides[1].number, sides[0].thread->id, sides[1].thread->id,
			kinds[difference->kind].name);
	}
	fputc(']', stream);
	for (size_t side = 0; side < SIDES; side++) {
		fprintf(stream, ",\n \"only_%c\": {\"functions\": [", side ? 'b' : 'a');
		write_json_places(stream, &comparison->only_functions[side]);
		fputs("], \"lines\": [", stream);
		write_json_places(stream, &comparison->only_lines[side]);
		fputs("]}", stream);
	}
	fprintf(stream, ",\n \"complete\": %s, \"notes\": [",
		comparison->is_partial ? "false" : "true");
	vector_for_each(note, &comparison->notes) {
		fputs(note == comparison->notes.items ? "" : ", ", stream);
		json_write_string(stream, *note);
	}
	fputs("]}\n", stream);
	return NULL;
}

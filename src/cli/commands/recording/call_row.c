#include "src/cli/commands/recording/call_row.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/cli/prompt/print.h"

enum {
	INDENT = 2,
	/* Deeper rows show their level as a number, or deep recursion would print only spaces. */
	MAX_INDENTED_LEVEL = 1000,
};

struct line_span {
	struct image *image;
	const struct call_row *row;
	struct source_line source;
	struct hash_map seen; /* The longest run at each address. */
	uint32_t lowest;
	uint32_t highest;
};

static void note_line(struct line_span *span, mapping_id mapping, uint64_t address)
{
	const struct call_row *row = span->row;
	struct source_line line;

	if (!(row->scopes ? scope_line_at(row->scopes, row->scope, address, &line)
			  : image_line_at(span->image, mapping, address, &line)))
		return;
	/* The path of an inlined function may be spelled by another compilation unit. */
	if (row->scopes ? strcmp(text_base_name(line.path), text_base_name(span->source.path)) != 0
			: strcmp(line.path, span->source.path) != 0)
		return;
	if (row->scopes)
		span->source.file = line.file;
	span->lowest = MIN(span->lowest, line.line);
	span->highest = MAX(span->highest, line.line);
}

static struct bkt_error *note_run_lines(void *context, uint64_t number, const struct run *run)
{
	struct line_span *span = context;
	uint64_t address = run->address;
	function_id function;
	uint64_t limit;

	if (hash_map_get(&span->seen, address) >= run->count)
		return NULL;
	TRY(hash_map_put(&span->seen, address, run->count));
	TRY(image_function_at(span->image, run->mapping, address, &function, &limit));
	for (uint32_t i = 0; function == span->row->segment.function && i < run->count;
	     address += run->sizes[i++])
		note_line(span, run->mapping, address);
	return NULL;
}

static struct bkt_error *measure_lines(const struct pager *pager, struct line_span *span)
{
	const struct segment *range = &span->row->segment;
	struct history_visitor visitor = { note_run_lines, NULL, span, .takes_any_order = true };
	uint64_t end = history_end_number(pager->history);
	struct entry last;

	TRY(cursor_read((struct cursor){ pager->history, range->last }, &last));
	if (last.kind == ENTRY_INSN)
		note_line(span, last.mapping, last.address);
	return history_visit(pager->history, range->first, MIN(range->last, end - 1), &visitor,
			     &pager->session->output->observer);
}

static bool find_source(struct image *image, const struct call_row *row, struct source_line *ret)
{
	if (!row->scopes || !scope_info(row->scopes, row->scope)->inline_depth)
		return image_function_source(image, row->segment.function, ret);
	*ret = scope_info(row->scopes, row->scope)->source;
	return ret->file && ret->path;
}

static struct bkt_error *print_line_span(const struct pager *pager, const struct call_row *row)
{
	struct output *output = pager->session->output;
	struct line_span span = { pager->session->target->trace->image, row, .lowest = UINT32_MAX };

	bool has_source = find_source(span.image, row, &span.source);
	/* GDB prints this word even with nothing after it; filtered rows are our own. */
	if (has_source || !pager->pass_rows)
		output_printf(output, "\tat ");
	if (!has_source)
		return NULL;

	struct bkt_error *error = measure_lines(pager, &span);
	hash_map_deinit(&span.seen);
	output_styled(output, STYLE_FILE, "%s", span.source.file);
	if (span.lowest <= span.highest)
		output_printf(output, ":%u", span.lowest);
	if (span.lowest < span.highest)
		output_printf(output, ",%u", span.highest);
	return error;
}

static struct bkt_error *print_call(const struct pager *pager, struct modifiers modifiers,
				    const struct call_row *row)
{
	struct output *output = pager->session->output;
	const struct segment *segment = &row->segment;
	int64_t level = MAX(row->indent, 0);

	if (has_modifier(modifiers, 'c')) {
		output_printf(output, "%*s", (int)MIN(level, MAX_INDENTED_LEVEL) * INDENT, "");
		if (level > MAX_INDENTED_LEVEL)
			output_printf(output, "[level %" PRId64 "] ", level);
	}
	output_styled(output, STYLE_FUNCTION, "%s", row->name);
	output_printf(output, "%s", row->remark ?: "");
	if (has_modifier(modifiers, 'i'))
		output_printf(output, "\tinst %" PRIu64 ",%" PRIu64, segment->first, segment->last);
	if (has_modifier(modifiers, 'l'))
		TRY(print_line_span(pager, row));
	if (segment->entry == SEGMENT_HANDLER) {
		output_printf(output, "\t");
		print_mark(pager->session, &segment->mark);
	}
	return NULL;
}

struct bkt_error *print_call_row(const struct pager *pager, struct modifiers modifiers,
				 const struct call_row *row)
{
	struct session *session = pager->session;
	struct bkt_error *error = NULL;

	output_printf(session->output, "%" PRIu64 "\t", row->segment.number);
	if (row->segment.entry == SEGMENT_GAP)
		print_mark(session, &row->segment.mark);
	else
		error = print_call(pager, modifiers, row);
	output_printf(session->output, "\n");
	return error;
}

#include "src/cli/prompt/print.h"

#include <inttypes.h>

#include "replay/image/readable/short_name.h"

enum {
	X86_BYTES_COLUMN = 19,
	DIGITS_PER_BYTE = 2,
};

struct insn_layout insn_layout_of(struct modifiers modifiers)
{
	return (struct insn_layout){
		.pads_address = true,
		.hides_function = has_modifier(modifiers, 'f'),
		.shows_bytes = has_modifier(modifiers, 'r') || has_modifier(modifiers, 'b'),
	};
}

void print_lines(struct session *session, const char *text)
{
	do {
		size_t length = strcspn(text, "\n");

		output_printf(session->output, "%.*s\n", (int)length, text);
		text += length;
	} while (*text++);
}

static int address_digits(const struct session *session)
{
	return (int)arch_of(session->target->trace->isa)->pointer_size * DIGITS_PER_BYTE;
}

int padded_address_width(const struct session *session)
{
	return (int)strlen("0x") + address_digits(session);
}

void print_padded_address(struct session *session, uint64_t address)
{
	output_styled(session->output, STYLE_ADDRESS, "0x%0*" PRIx64, address_digits(session),
		      address);
}

const char *shown_function_name(const struct session *session, function_id id)
{
	struct image *image = session->target->trace->image;

	return session->preferences.short_names ? image_function_short_name(image, id)
						: image_function_name(image, id);
}

const char *shown_frame_name(const struct session *session, const struct stack_frame *frame)
{
	return session->preferences.short_names ? frame->short_name : frame->name;
}

static void print_offset(struct session *session, struct code_location place, bool with_name,
			 bool with_zero)
{
	struct output *output = session->output;
	struct image *image = session->target->trace->image;
	struct symbol symbol;

	if (!image_symbol_at(image, place.mapping, place.address, &symbol))
		return;
	if (session->preferences.short_names)
		symbol.name = image_symbol_short_name(image, place.mapping, &symbol);

	int64_t offset = (int64_t)(place.address - symbol.address);
	output_printf(output, " <");
	if (with_name)
		output_styled(output, STYLE_FUNCTION, "%s", symbol.name);
	if (offset || with_zero)
		output_printf(output, "%+" PRId64, offset);
	output_printf(output, ">");
}

void print_symbol(struct session *session, struct code_location place)
{
	print_offset(session, place, true, false);
}

void print_place(struct session *session, struct code_location place)
{
	output_styled(session->output, STYLE_ADDRESS, "0x%" PRIx64, place.address);
	print_symbol(session, place);
}

static void print_bytes(struct output *output, const uint8_t *code, size_t size, int width)
{
	for (size_t i = 0; i < size; i++) {
		output_printf(output, "%s%02x", i ? " " : "", code[i]);
		width -= DIGITS_PER_BYTE + (i > 0);
	}
	output_printf(output, "%*s\t", MAX(width, 0), "");
}

size_t print_insn(struct session *session, struct insn_layout layout, struct code_location place,
		  enum isa isa, const uint8_t *code, size_t size)
{
	struct output *output = session->output;
	enum asm_syntax syntax = session->preferences.intel_syntax ? SYNTAX_INTEL : SYNTAX_ATT;
	struct insn_text insn;

	if (layout.pads_address) {
		print_padded_address(session, place.address);
		print_offset(session, place, !layout.hides_function, true);
	} else {
		print_place(session, place);
	}
	output_printf(output, ":\t");

	disassemble(session->disassembler, isa, syntax, place.address, code, size, &insn);
	if (layout.shows_bytes)
		print_bytes(output, code, MIN(size, insn.size),
			    isa_is_x86(isa) ? X86_BYTES_COLUMN : 0);
	output_printf(output, "%s", insn.text);

	struct code_location referred = {
		insn.address, target_mapping_from(session->target, place.mapping, insn.address)
	};
	if (insn.reference == REFERENCE_BRANCH) {
		print_symbol(session, referred);
	} else if (insn.reference == REFERENCE_DATA) {
		output_printf(output, "        # ");
		print_place(session, referred);
	}
	output_printf(output, "\n");
	return insn.size;
}

void print_file_line(struct session *session, const struct source_line *line)
{
	output_styled(session->output, STYLE_FILE, "%s", line->file);
	output_printf(session->output, ":%u", line->line);
}

/* Comes before any part of the row that shows LINE, so that a warning does not split the row. */
static void check_source(struct session *session, const struct source_line *line,
			 mapping_id mapping)
{
	const struct trace *trace = session->target->trace;
	struct source_text *source = NULL;
	struct binary binary;
	struct bkt_error *error =
		source_cache_get(&session->sources, line->file, line->path ?: line->file, &source);

	if (!error && !source->is_checked) {
		binary_init(&binary, trace, mapping);
		source_warn_if_changed(source, &binary, trace, session->output);
	}
	error_free(error);
}

void print_line_if_new(struct session *session, struct code_location place,
		       struct source_line *last)
{
	struct source_line line;

	if (!image_line_at(session->target->trace->image, place.mapping, place.address, &line) ||
	    line.start != place.address || !line.is_statement ||
	    (last->path && last->line == line.line && strcmp(last->path, line.path) == 0))
		return;

	*last = line;
	check_source(session, &line, place.mapping);
	output_styled(session->output, STYLE_FILE, "%s", line.file);
	output_printf(session->output, ":");
	source_print_line(&session->sources, session->output, line.file, line.path, line.line);
}

static void print_gap(struct output *output, const struct mark *gap)
{
	static const char *const reasons[] = {
		[GAP_INSN_OVERFLOW] = "instruction overflow",
		[GAP_UNKNOWN_CODE] = "unknown instruction",
		[GAP_LOST] = "overflow",
		[GAP_BAD_TRACE] = "undecodable trace",
		[GAP_NOT_TRACED] = "disabled",
		[GAP_DAMAGED_FILE] = "damaged file",
	};
	bool is_known = gap->value > 0 && gap->value < (int)ARRAY_SIZE(reasons);

	output_styled(output, STYLE_ALERT, "[decode error (%d): %s%s%s]", gap->value,
		      is_known ? reasons[gap->value] : "unknown", gap->text ? "; " : "",
		      gap->text ?: "");
}

void print_mark(struct session *session, const struct mark *mark)
{
	struct output *output = session->output;
	struct signal_text signal = signal_text(mark->value);
	const char *text = mark->text ?: "??";

	switch (mark->kind) {
	case MARK_GAP:
		print_gap(output, mark);
		break;
	case MARK_SIGNAL:
		output_styled(output, STYLE_TITLE, "[signal handler%s%s]",
			      mark->value ? " for " : "", mark->value ? signal.name : "");
		break;
	case MARK_SIGNAL_RETURN:
		output_styled(output, STYLE_TITLE, "[return from handler]");
		break;
	case MARK_EXCEPTION:
		if (mark->text)
			output_styled(output, STYLE_TITLE, "[exception: %s]", text);
		else
			output_styled(output, STYLE_TITLE, "[exception %d]", mark->value);
		break;
	case MARK_EXEC:
		output_styled(output, STYLE_TITLE, "[exec %s]", text);
		break;
	case MARK_EXIT:
		output_styled(output, STYLE_TITLE, "[exited with status %d]", mark->value);
		break;
	case MARK_KILLED:
		output_styled(output, STYLE_ALERT, "[killed by %s]", signal.name);
		break;
	case MARK_JUMP:
		output_styled(output, STYLE_TITLE, "[the debugger moved the PC]");
		break;
	default:
		output_styled(output, STYLE_TITLE, "[%s]", text);
	}
}

struct thread_id_text thread_id_text(const struct thread_info *thread)
{
	struct thread_id_text id;

	if (thread->pid)
		snprintf(id.text, sizeof(id.text), "Thread %d.%d", thread->pid, thread->tid);
	else
		snprintf(id.text, sizeof(id.text), "Thread %d", thread->tid ?: (int)thread->id);
	return id;
}

void print_process_event(struct session *session, const char *what)
{
	output_printf(session->output, "[Inferior 1 (process %d) %s]\n",
		      target_pid(session->target), what);
}

static void print_origin(struct session *session, const struct stack_frame *frame)
{
	const struct trace *trace = session->target->trace;
	const struct module *module = image_mapping(trace->image, frame->location.mapping).module;

	if (frame->line.file) {
		output_printf(session->output, " at ");
		print_file_line(session, &frame->line);
	} else if (module && frame->location.mapping != trace->program &&
		   module_kind(module) != MODULE_GENERATED) {
		output_printf(session->output, " from ");
		output_styled(session->output, STYLE_FILE, "%s", module_path(module));
	}
}

void print_frame(struct session *session, const struct stack_frame *frame)
{
	struct output *output = session->output;

	if (frame->kind == STACK_FRAME_SIGNAL) {
		output_printf(output, "<signal handler called>\n");
		return;
	}
	if (!frame->at_line_start) {
		print_padded_address(session, frame->location.address);
		output_printf(output, " in ");
	}
	output_styled(output, STYLE_FUNCTION, "%s", shown_frame_name(session, frame));
	output_printf(output, " ()");
	print_origin(session, frame);
	output_printf(output, "\n");
}

void print_numbered_frame(struct session *session, size_t number, const struct stack_frame *frame)
{
	output_printf(session->output, "#%-2zu ", number);
	print_frame(session, frame);
}

void print_bad_pointer(struct session *session, const struct stack *stack)
{
	struct output *output = session->output;
	struct image *image = session->target->trace->image;
	uint64_t address = stack->frames.items[0].location.address;
	mapping_id unloaded = target_unloaded_mapping_at(session->target, address);

	output_styled(output, STYLE_FUNCTION, "%s",
		      shown_frame_name(session, &stack->frames.items[1]));
	if (address)
		output_printf(output,
			      " followed a pointer to 0x%" PRIx64 ", where there is no code.\n",
			      address);
	else
		output_printf(output, " followed a null function pointer.\n");
	if (!unloaded)
		return;
	output_printf(output, "That was ");
	print_place(session, (struct code_location){ address, unloaded });
	output_printf(output, " in ");
	output_styled(output, STYLE_FILE, "%s", module_path(image_mapping(image, unloaded).module));
	output_printf(output, ", which has been unloaded.\n");
}

static void print_stack_stop(struct output *output, const struct stack *stack)
{
	static const char *const reasons[] = {
		[STACK_UNAVAILABLE] = "not enough registers or memory available to unwind further",
		[STACK_BEHIND_GAP] = "further callers are behind a gap in the trace",
		[STACK_AMBIGUOUS] = "the trace does not tell which context was resumed",
		[STACK_CORRUPT] = "previous frame inner to this frame (corrupt stack?)",
	};

	if (stack->stop == STACK_HAS_MORE)
		output_printf(output, "(More stack frames follow...)\n");
	else if (stack->stop == STACK_BAD_MEMORY)
		output_printf(output,
			      "Backtrace stopped: Cannot access memory at address 0x%" PRIx64 "\n",
			      stack->bad_address);
	else if (stack->stop != STACK_WHOLE)
		output_printf(output, "Backtrace stopped: %s\n", reasons[stack->stop]);
}

struct bkt_error *print_stack(struct session *session, const struct stack *stack, size_t first)
{
	for (size_t i = first; i < stack->frames.count; i++) {
		TRY(output_check(session->output));
		print_numbered_frame(session, i, &stack->frames.items[i]);
	}
	print_stack_stop(session->output, stack);
	return NULL;
}

struct bkt_error *print_selected_frame(struct session *session, enum frame_detail detail)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	const struct stack_frame *frame;

	TRY(session_frame(session, &stack, &frame));

	const struct source_line *line = &frame->line;
	if (line->file)
		check_source(session, line, frame->location.mapping);
	if (detail == NUMBERED_FRAME_AND_LINE) {
		print_numbered_frame(session, session->frame, frame);
	} else if (detail == FRAME_AND_LINE || !line->file) {
		print_frame(session, frame);
	} else if (!frame->at_line_start) {
		print_padded_address(session, frame->location.address);
		output_printf(session->output, "\t");
	}
	if (line->file) {
		source_print_line(&session->sources, session->output, line->file, line->path,
				  line->line);
		session_set_current_line(session, line, frame->location.mapping);
	}
	return NULL;
}

void print_source_place(struct output *output, const struct source_place *place)
{
	output_place(output, place->function, place->file, place->line);
}

void print_source_site(struct output *output, const struct source_site *site)
{
	if (site->shown_callee) {
		output_styled(output, STYLE_FUNCTION, "%s", site->shown_callee);
		output_printf(output, ", called from ");
	}
	print_source_place(output, &site->shown);
}

struct bkt_error *print_thread_and_frame(struct session *session, uint32_t old_thread)
{
	struct target *target = session->target;
	struct thread_info thread;

	if (target->thread != old_thread && target_thread_info(target, target->thread, &thread))
		output_printf(session->output, "[Switching to thread %" PRIu32 " (%s)]\n",
			      thread.id, thread_id_text(&thread).text);
	return print_selected_frame(session, NUMBERED_FRAME_AND_LINE);
}

#include "src/cli/commands/inspecting/code.h"

#include <inttypes.h>

#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

struct bkt_error *unreadable_memory(uint64_t address)
{
	return error_new(BKT_ERROR_INVALID, "Cannot access memory at address 0x%" PRIx64, address);
}

static bool is_selected_pc(struct session *session, uint64_t address)
{
	unsigned pc = arch_of(session->target->trace->isa)->pc_register;
	struct registers registers = { 0 };

	error_free(session_registers(session, &registers));
	return (registers.known >> pc & 1) && registers.values[pc] == address;
}

struct bkt_error *print_insn_at(struct session *session, struct insn_layout layout,
				uint64_t *address)
{
	struct target *target = session->target;
	struct code_location place = { *address, target_mapping_at(target, *address) };
	uint8_t code[MAX_INSN_SIZE];

	TRY(output_check(session->output));

	size_t size = target_read_memory(target, place.address, code, sizeof(code));
	if (size == 0 && !target_memory_is_unavailable(target, *address))
		return unreadable_memory(place.address);
	if (size == 0) {
		output_printf(session->output, "   ");
		print_place(session, place);
		output_printf(session->output, ":\t<unavailable>\n");
		*address = target_next_recorded_code(target, place.address);
		return NULL;
	}
	output_printf(session->output, "%s",
		      is_selected_pc(session, place.address) ? "=> " : "   ");
	*address += print_insn(session, layout, place, target_isa(target), code, size);
	return NULL;
}

static struct bkt_error *choose_function(struct session *session, uint64_t *start, uint64_t *end)
{
	struct image *image = session->target->trace->image;
	function_id id;

	TRY(image_function_at(image, target_mapping_at(session->target, *start), *start, &id, end));

	struct function function = image_function(image, id);
	if (function.start == function.end) {
		session->hint = "Give a range, as in \"disassemble $pc,+32\".";
		return error_new(BKT_ERROR_INVALID, "No function contains specified address.");
	}
	*start = function.start;
	*end = function.end;
	output_printf(session->output, "Dump of assembler code for function ");
	output_styled(session->output, STYLE_FUNCTION, "%s", image_function_name(image, id));
	output_printf(session->output, ":\n");
	return NULL;
}

static struct bkt_error *choose_range(struct session *session, const char *text, uint64_t start,
				      uint64_t *end)
{
	text = skip_spaces(text);

	bool is_length = *text == '+';
	text += is_length;
	TRY(parse_address(session, &text, end));
	TRY(parse_end(text));
	*end += is_length ? start : 0;
	output_printf(session->output,
		      "Dump of assembler code from 0x%" PRIx64 " to 0x%" PRIx64 ":\n", start, *end);
	return NULL;
}

static struct bkt_error *disassemble_code(struct session *session, const struct command *command,
					  const char *args)
{
	struct source_line last_line = { 0 };
	struct modifiers modifiers;
	uint64_t address;
	uint64_t end;

	TRY(parse_modifiers(&args, "msrb", &modifiers));
	if (!*args && !target_thread_count(session->target))
		return error_new(BKT_ERROR_INVALID, "No frame selected.");
	if (!*args)
		args = session->frame ? "$pc - 1" : "$pc";
	TRY(parse_address(session, &args, &address));

	struct insn_layout layout = insn_layout_of(modifiers);
	layout.hides_function = *args != ',';
	if (*args == ',') {
		TRY(choose_range(session, args + 1, address, &end));
	} else {
		TRY(parse_end(args));
		TRY(choose_function(session, &address, &end));
	}

	while (address < end) {
		struct code_location place = { address,
					       target_mapping_at(session->target, address) };

		if (has_modifier(modifiers, 's') || has_modifier(modifiers, 'm'))
			print_line_if_new(session, place, &last_line);
		TRY(print_insn_at(session, layout, &address));
	}
	output_printf(session->output, "End of assembler dump.\n");
	return NULL;
}

const struct command code_commands[] = {
	{ "disassemble", "[/MODIFIERS] [ADDRESS|START,END|START,+LENGTH]", disassemble_code,
	  "Disassemble the selected frame's function, the one at ADDRESS, or a range.\n"
	  "  /s, /m  with source lines     /r, /b  with the bytes",
	  NO_REPEAT | TAKES_LOCATION },
	{ 0 },
};

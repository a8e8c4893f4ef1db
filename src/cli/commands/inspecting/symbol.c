#include "src/cli/commands/inspecting/symbol.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

static struct bkt_error *info_symbol(struct session *session, const struct command *command,
				     const char *args)
{
	struct target *target = session->target;
	struct output *output = session->output;
	const char *rest = args;
	struct symbol symbol;
	uint64_t address;

	if (!*args)
		return error_new(BKT_ERROR_INVALID, "Argument required (address).");
	TRY(parse_address(session, &rest, &address));
	TRY(parse_end(rest));

	struct image *image = target->trace->image;
	mapping_id unloaded = target_unloaded_mapping_at(target, address);
	mapping_id mapping = target_mapping_at(target, address) ?: unloaded;

	if (!image_symbol_at(image, mapping, address, &symbol)) {
		output_printf(output, "No symbol matches %s.\n", args);
		return NULL;
	}
	output_styled(output, STYLE_FUNCTION, "%s", symbol.name);
	if (address > symbol.address)
		output_printf(output, " + %" PRIu64, address - symbol.address);
	else if (address < symbol.address)
		output_printf(output, " - %" PRIu64, symbol.address - address);
	output_printf(output, " in ");
	output_styled(output, STYLE_FILE, "%s", module_path(image_mapping(image, mapping).module));
	output_printf(output, "%s\n", mapping == unloaded ? " (unloaded)" : "");
	return NULL;
}

static void describe_line(struct session *session, struct code_location place)
{
	struct output *output = session->output;
	struct source_line line;

	if (!image_line_at(session->target->trace->image, place.mapping, place.address, &line)) {
		output_printf(output, "No line number information available for address ");
		print_place(session, place);
		output_printf(output, "\n");
		return;
	}
	output_printf(output, "Line %u of \"", line.line);
	output_styled(output, STYLE_FILE, "%s", line.file);
	output_printf(output, "\" starts at address ");
	print_place(session, (struct code_location){ line.start, place.mapping });
	output_printf(output, " and ends at ");
	print_place(session, (struct code_location){ line.end, place.mapping });
	output_printf(output, ".\n");
}

static struct bkt_error *describe_selected_line(struct session *session)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	const struct stack_frame *frame;

	TRY(session_frame(session, &stack, &frame));
	describe_line(session, (struct code_location){ frame->location.address - frame->after_call,
						       frame->location.mapping });
	return NULL;
}

/* Says so if the line of LOCATION has no instructions of its own at PLACE. */
static bool describe_empty_line(struct session *session, const struct location_spec *location,
				struct code_location place)
{
	struct output *output = session->output;
	struct source_line line;

	if (location->kind != LOCATION_LINE ||
	    !image_line_at(session->target->trace->image, place.mapping, place.address, &line) ||
	    line.line == location->line)
		return false;

	bool is_same_file = strcmp(text_base_name(line.path), text_base_name(location->file)) == 0;
	output_printf(output, "Line %u of \"", location->line);
	output_styled(output, STYLE_FILE, "%s", is_same_file ? line.file : location->file);
	output_printf(output, "\" is at address ");
	print_place(session, place);
	output_printf(output, " but contains no code.\n");
	return true;
}

static struct bkt_error *info_line(struct session *session, const struct command *command,
				   const char *args)
{
	CLEANUP(location_spec_deinit) struct location_spec location = { 0 };
	CLEANUP(location_search_deinit) struct location_search search = { 0 };

	if (!*args)
		return describe_selected_line(session);
	TRY(parse_location(session, args, &location));
	TRY(find_code_start(session, &location, &search));
	vector_for_each(site, &search.sites) {
		struct code_location place = place_of_site(session, site);

		if (!describe_empty_line(session, &location, place))
			describe_line(session, place);
	}
	return NULL;
}

static struct bkt_error *info_libraries(struct session *session, const struct command *command,
					const char *args)
{
	struct target *target = session->target;
	struct output *output = session->output;
	struct image *image = target->trace->image;
	int width = padded_address_width(session);
	bool found = false;

	for (mapping_id id = 1; id < image_mapping_count(image); id++) {
		struct mapping mapping = image_mapping(image, id);
		struct module_header header = module_header(mapping.module);

		if (id == target->trace->program || header.start == header.end)
			continue;
		if (!found)
			output_printf(output, "%-*s  %-*s  Shared Object Library\n", width, "From",
				      width, "To");
		found = true;
		print_padded_address(session, header.start + mapping.bias);
		output_printf(output, "  ");
		print_padded_address(session, header.end + mapping.bias);
		output_printf(output, "  ");
		output_styled(output, STYLE_FILE, "%s", module_path(mapping.module));
		output_printf(output, "%s\n", target_is_loaded(target, id) ? "" : " (unloaded)");
	}
	if (!found)
		output_printf(output, "No shared libraries loaded at this time.\n");
	return NULL;
}

const struct command symbol_commands[] = {
	{ "info symbol", "ADDRESS", info_symbol,
	  "Name the function or object at an address, even in an unloaded library.",
	  TAKES_LOCATION },
	{ "info line", "[LOCATION]", info_line, "Show where the code of a source line lies.",
	  TAKES_LOCATION },
	{ "info sharedlibrary", NULL, info_libraries,
	  "List the libraries, including those that have been unloaded." },
	{ 0 },
};

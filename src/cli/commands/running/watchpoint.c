#include "src/cli/commands/running/watchpoint.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include "replay/base/text.h"
#include "replay/image/lookup.h"
#include "src/cli/prompt/arguments.h"

static const struct {
	const char *type;
	const char *title;
} kinds[] = {
	[KIND_BREAKPOINT] = { "breakpoint" },
	[KIND_CATCHPOINT] = { "catchpoint" },
	[KIND_WRITE_WATCHPOINT] = { "hw watchpoint", "Hardware watchpoint" },
	[KIND_READ_WATCHPOINT] = { "read watchpoint", "Hardware read watchpoint" },
	[KIND_ACCESS_WATCHPOINT] = { "acc watchpoint", "Hardware access (read/write) watchpoint" },
};

const char *breakpoint_type_name(enum breakpoint_kind kind)
{
	return kinds[kind].type;
}

static void print_title(struct output *output, const struct breakpoint *watchpoint)
{
	output_printf(output, "%s %u: %s\n", kinds[watchpoint->kind].title, watchpoint->number,
		      watchpoint->text);
}

/* There are no types here: a word is shown as a signed number, unless it looks like a pointer. */
static void print_value(struct output *output, const char *label, const struct watched_value *value)
{
	bool is_word = value->size <= sizeof(uint64_t) && !(value->size & (value->size - 1));
	uint64_t word = 0;

	output_printf(output, "%s = ", label);
	if (!value->size) {
		output_printf(output, "<unreadable>\n");
	} else if (is_word) {
		uint64_t sign = (uint64_t)1 << (value->size * CHAR_BIT - 1);

		memcpy(&word, value->bytes, value->size);

		int64_t number = (int64_t)((le64toh(word) ^ sign) - sign);
		if (number == (int32_t)number)
			output_printf(output, "%" PRId64 "\n", number);
		else
			output_printf(output, "0x%" PRIx64 "\n", (uint64_t)number);
	} else {
		for (size_t i = 0; i < value->size; i++)
			output_printf(output, "%s0x%02x", i ? ", " : "{", value->bytes[i]);
		output_printf(output, "}\n");
	}
}

void print_watchpoint_hit(struct session *session, const struct breakpoint_hit *hit)
{
	const struct breakpoint *watchpoint =
		breakpoints_find(&session->target->breakpoints, hit->number);
	const struct watched_value *value = &watchpoint->watch.value;
	struct output *output = session->output;

	print_title(output, watchpoint);
	output_printf(output, "\n");
	if (watched_values_equal(&hit->old_value, value)) {
		print_value(output, "Value", value);
		return;
	}
	print_value(output, "Old value", &hit->old_value);
	print_value(output, "New value", value);
}

/* That of the variable which begins at ADDRESS; else, as in GDB, that of an int. */
static uint64_t default_size(struct target *target, uint64_t address)
{
	struct image *image = target->trace->image;
	struct symbol symbol;

	/* Zeroed variables can lie beyond the part that is mapped from the file. */
	for (mapping_id id = image_mapping_count(image); id-- > 1;) {
		if (target_mapping_from(target, id, address) == id &&
		    image_symbol_at(image, id, address, &symbol) && symbol.address == address &&
		    symbol.size)
			return symbol.size;
	}
	return sizeof(int32_t);
}

static struct bkt_error *parse_watched(struct session *session, const char *text,
				       struct breakpoint *ret)
{
	bool is_address = *text == '*';
	uint64_t size = sizeof(int32_t);

	text += is_address;
	if (is_address && !isdigit((unsigned char)*skip_spaces(text)) && *skip_spaces(text) != '$')
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "There is no expression evaluator: give a variable or an address, "
				 "or use \"backtrail gdb\".");
	TRY(parse_address(session, &text, &ret->watch.address));
	if (*text == ',')
		TRY(parse_count(skip_spaces(text + 1), &size));
	else
		TRY(parse_end(text));
	if (!*text && !is_address)
		size = default_size(session->target, ret->watch.address);
	if (size < 1 || size > MAX_WATCH_SIZE || ret->watch.address > UINT64_MAX - size)
		return error_new(BKT_ERROR_INVALID,
				 "A watchpoint covers from 1 to %d bytes: use ADDRESS,LENGTH.",
				 MAX_WATCH_SIZE);
	ret->watch.size = size;
	return NULL;
}

static struct bkt_error *watch(struct session *session, const struct command *command,
			       const char *args)
{
	CLEANUP(breakpoint_deinit) struct breakpoint wanted = { .kind = command->variant };
	struct target *target = session->target;
	struct breakpoint *watchpoint;

	if (text_starts_with(args, "-l ") || text_starts_with(args, "-location "))
		args = skip_spaces(strchr(args, ' '));
	if (!*args)
		return error_new(BKT_ERROR_INVALID,
				 "Argument required (a variable or an address).");
	if (!target_has_process(target) && !target_has_values(target)) {
		if (target_has_recording(target))
			return error_new(BKT_ERROR_UNSUPPORTED,
					 "This history has no values: a watchpoint in it needs "
					 "\"record full\".");
		session->hint = "Use \"start\" or \"starti\" first.";
		return error_new(BKT_ERROR_INVALID, "The program is not being run.");
	}
	TRY(parse_watched(session, args, &wanted));
	wanted.text = strdup(args);
	if (!wanted.text)
		return error_no_memory();
	TRY(breakpoints_add(&target->breakpoints, &wanted, &watchpoint));
	print_title(session->output, watchpoint);
	return NULL;
}

#define WATCHED "VARIABLE|ADDRESS[,LENGTH]"

const struct command watchpoint_commands[] = {
	{ "watch", WATCHED, watch,
	  "Stop when a global variable, or the memory at an address, changes.\n"
	  "LENGTH is in bytes: by default the variable's size, or 4. After \"record full\"\n"
	  "it works in the past too, in both directions.",
	  NO_REPEAT | TAKES_LOCATION, KIND_WRITE_WATCHPOINT },
	{ "rwatch", WATCHED, watch, "Stop when it is read.", NO_REPEAT | TAKES_LOCATION,
	  KIND_READ_WATCHPOINT },
	{ "awatch", WATCHED, watch, "Stop when it is read or written.", NO_REPEAT | TAKES_LOCATION,
	  KIND_ACCESS_WATCHPOINT },
	{ 0 },
};

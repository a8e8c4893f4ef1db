#include "src/cli/commands/inspecting/data.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include "src/cli/commands/inspecting/code.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

enum {
	MAX_STRING = 200,
	MAX_REGISTER_NAME = 32,
	REGISTER_NAME_COLUMN = 15,
	REGISTER_DIGITS_COLUMN = 17,
	BYTES_PER_ROW = 16,
	MAX_UNITS_PER_ROW = 8,
};

static const char formats[] = "xduotcasi";
static const char units[] = "bhwg"; /* Each is twice the one before. */

static size_t unit_size(char unit)
{
	return (size_t)1 << (strchr(units, unit) - units);
}

static void print_character(struct output *output, uint8_t byte, char quote)
{
	static const char escaped[] = "\a\b\t\n\v\f\r";
	static const char escapes[] = "abtnvfr";
	const char *escape = byte ? strchr(escaped, byte) : NULL;

	if (escape)
		output_printf(output, "\\%c", escapes[escape - escaped]);
	else if (byte == (uint8_t)quote || byte == '\\')
		output_printf(output, "\\%c", byte);
	else if (isascii(byte) && isprint(byte))
		output_printf(output, "%c", byte);
	else
		output_printf(output, "\\%03o", byte);
}

static void print_address(struct session *session, uint64_t address)
{
	print_place(session,
		    (struct code_location){ address, target_mapping_at(session->target, address) });
}

static void print_value(struct session *session, char format, uint64_t value, size_t size)
{
	struct output *output = session->output;
	unsigned bits = MAX(size, 1) * CHAR_BIT;
	uint64_t sign = (uint64_t)1 << (bits - 1);
	int64_t signed_value = (int64_t)((value ^ sign) - sign);

	if (format == 'x')
		output_printf(output, "0x%0*" PRIx64, (int)size * 2, value);
	else if (format == 'u')
		output_printf(output, "%" PRIu64, value);
	else if (format == 'o')
		output_printf(output, "%#" PRIo64, value);
	else if (format == 'a')
		print_address(session, value);
	else if (format == 'd' || format == 'c')
		output_printf(output, "%" PRId64, signed_value);

	while (format == 't' && bits-- > 0)
		output_printf(output, "%u", (unsigned)(value >> bits & 1));
	if (format == 'c') {
		output_printf(output, " '");
		print_character(output, value, '\'');
		output_printf(output, "'");
	}
}

/* Ends the row, and gives an error unless the memory is merely not known at this time. */
static struct bkt_error *give_up_row(struct session *session, uint64_t address)
{
	bool is_past = target_memory_is_unavailable(session->target, address);

	output_printf(session->output, "%s\n", is_past ? "<unavailable>" : "");
	return is_past ? NULL : unreadable_memory(address);
}

static struct bkt_error *examine_string(struct session *session, uint64_t *address)
{
	uint8_t text[MAX_STRING];
	size_t size = target_read_memory(session->target, *address, text, sizeof(text));
	size_t length = strnlen((const char *)text, size);

	print_address(session, *address);
	output_printf(session->output, ":\t");
	if (size == 0)
		return give_up_row(session, *address);

	output_printf(session->output, "\"");
	for (size_t i = 0; i < length; i++)
		print_character(session->output, text[i], '"');
	output_printf(session->output, "\"%s\n", length < size ? "" : "...");
	*address += length + (length < size);
	return NULL;
}

static struct bkt_error *examine_row(struct session *session, uint64_t count)
{
	struct examination *examination = &session->examination;
	size_t size = unit_size(examination->unit);

	print_address(session, examination->next_address);
	output_printf(session->output, ":");
	for (; count > 0; count--, examination->next_address += size) {
		uint64_t value = 0;
		size_t read = target_read_memory(session->target, examination->next_address, &value,
						 size);

		output_printf(session->output, "\t");
		if (read == size)
			print_value(session, examination->format, le64toh(value), size);
		else if (target_memory_is_unavailable(session->target, examination->next_address))
			output_printf(session->output, "<unavailable>");
		else
			return give_up_row(session, examination->next_address);
	}
	output_printf(session->output, "\n");
	return NULL;
}

static struct bkt_error *parse_format(const char **text, struct examination *examination)
{
	char unit = '\0';

	examination->count = 1;
	if (isdigit((unsigned char)**text)) {
		char *end;

		examination->count = strtoull(*text, &end, 10);
		*text = end;
	}
	for (; isalpha((unsigned char)**text); ++*text) {
		if (strchr(units, **text))
			unit = **text;
		else if (strchr(formats, **text))
			examination->format = **text;
		else
			return error_new(BKT_ERROR_INVALID, "Undefined output format \"%c\".",
					 **text);
	}
	if (unit)
		examination->unit = unit;
	else if (examination->format == 'a' || examination->format == 'c')
		examination->unit = examination->format == 'a' ? 'g' : 'b';
	*text = skip_spaces(*text);
	return NULL;
}

static struct bkt_error *parse_examination(struct session *session, const char *args)
{
	struct examination wanted = session->examination;

	if (*args == '/') {
		args++;
		TRY(parse_format(&args, &wanted));
	} else if (*args) {
		wanted.count = 1;
	}
	if (*args)
		TRY(parse_address(session, &args, &wanted.next_address));
	else if (!wanted.has_address)
		return error_new(BKT_ERROR_INVALID,
				 "Argument required (starting display address).");
	TRY(parse_end(args));
	wanted.has_address = true;
	session->examination = wanted;
	return NULL;
}

static struct bkt_error *examine(struct session *session, const struct command *command,
				 const char *args)
{
	struct examination *examination = &session->examination;

	TRY(parse_examination(session, args));
	session_repeat_as(session, "x");

	uint64_t per_row = MIN(BYTES_PER_ROW / unit_size(examination->unit), MAX_UNITS_PER_ROW);
	if (examination->format == 's' || examination->format == 'i')
		per_row = 1;
	for (uint64_t left = examination->count; left > 0; left -= MIN(left, per_row)) {
		uint64_t address = examination->next_address;

		TRY(output_check(session->output));
		if (examination->format == 'i')
			TRY(print_insn_at(session, (struct insn_layout){ 0 },
					  &examination->next_address));
		else if (examination->format == 's')
			TRY(examine_string(session, &examination->next_address));
		else
			TRY(examine_row(session, MIN(left, per_row)));
		if (examination->next_address == address || examination->next_address == UINT64_MAX)
			break;
	}
	return NULL;
}

static void print_eflags(struct output *output, uint64_t value)
{
	static const char *const names[] = {
		"CF", NULL, "PF", NULL, "AF", NULL, "ZF", "SF", "TF",  "IF",  "DF",
		"OF", NULL, NULL, "NT", NULL, "RF", "VM", "AC", "VIF", "VIP", "ID",
	};

	output_printf(output, "[ ");
	for (size_t bit = 0; bit < ARRAY_SIZE(names); bit++) {
		if (names[bit] && (value >> bit & 1))
			output_printf(output, "%s ", names[bit]);
	}
	output_printf(output, "]");
}

static void print_register(struct session *session, const struct registers *registers,
			   unsigned index, const char *shown_name)
{
	const struct arch *arch = arch_of(session->target->trace->isa);
	const char *name = arch->register_names[index];
	struct output *output = session->output;
	uint64_t value = registers->values[index];

	output_printf(output, "%-*s", REGISTER_NAME_COLUMN, shown_name);
	if (!(registers->known >> index & 1)) {
		output_printf(output, "<unavailable>\n");
		return;
	}

	output_printf(output, "0x%-*" PRIx64 " ", REGISTER_DIGITS_COLUMN, value);
	if (index == arch->pc_register)
		print_address(session, value);
	else if (index == arch->sp_register || strcmp(name, "rbp") == 0)
		output_printf(output, "0x%" PRIx64, value);
	else if (strcmp(name, "eflags") == 0)
		print_eflags(output, value);
	else
		output_printf(output, "%" PRId64, (int64_t)value);
	output_printf(output, "\n");
}

static struct bkt_error *info_registers(struct session *session, const struct command *command,
					const char *args)
{
	const struct arch *arch = arch_of(session->target->trace->isa);
	struct registers registers;
	char word[MAX_REGISTER_NAME];
	unsigned index;

	TRY(session_registers(session, &registers));
	for (index = 0; !*args && index < arch->register_count; index++)
		print_register(session, &registers, index, arch->register_names[index]);
	while (*args) {
		next_word(&args, word, sizeof(word));

		const char *name = word + (*word == '$');
		if (!find_register(arch, name, &index))
			return error_new(BKT_ERROR_INVALID, "Invalid register `%s'", name);
		print_register(session, &registers, index, name);
	}
	return NULL;
}

const struct command data_commands[] = {
	{ "x", "[/NFU] [ADDRESS]", examine,
	  "Examine N units of memory.\n"
	  "F is x, d, u, o or t (hex, signed, unsigned, octal, binary), c (character),\n"
	  "a (address), s (string) or i (instruction). U is b, h, w or g (1, 2, 4, 8 bytes).\n"
	  "ADDRESS adds up numbers, $registers and symbols. In replay, memory that the\n"
	  "program could write is unavailable, except after \"record full\".",
	  TAKES_LOCATION },
	{ "info registers", "[NAME...]", info_registers,
	  "Show the selected frame's registers.\n"
	  "In replay only the PC is known, except after \"record full\"." },
	{ 0 },
};

#include "src/cli/commands/support/settings.h"

#include <ctype.h>
#include <inttypes.h>

#include "replay/base/text.h"
#include "src/cli/base/number.h"
#include "src/cli/prompt/arguments.h"

enum setting_kind {
	SETTING_SWITCH, /* A bool. */
	SETTING_EITHER, /* A bool, with a word of its own for each value. */
	SETTING_CHOICE, /* An enum. */
	SETTING_PAGE,   /* A uint64_t that fits an int, with 0 for unlimited. */
	SETTING_LIMIT,  /* A uint64_t, with 0 for unlimited. */
	SETTING_BYTES,  /* The same, with an optional unit. */
};

enum setting_home {
	IN_PREFERENCES,
	IN_TARGET,
};

struct setting {
	const char *name;
	enum setting_kind kind;
	enum setting_home home;
	size_t offset;
	const char *shown_as; /* "... is VALUE." */
	const char *help;
	const char *const *choices;
};

#define PREFERENCE(member) IN_PREFERENCES, offsetof(struct preferences, member)
#define OF_TARGET(member) IN_TARGET, offsetof(struct target, member)
#define CHOICES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const char *const switch_words[] = { "off", "on", NULL };
static const char *const unlimited_word[] = { "unlimited", NULL };

static const struct setting settings[] = {
	{ "record instruction-history-size", SETTING_PAGE, PREFERENCE(insn_history_size),
	  "Number of instructions to print in \"record instruction-history\"",
	  "How many instructions make a page." },
	{ "record function-call-history-size", SETTING_PAGE, PREFERENCE(call_history_size),
	  "Number of functions to print in \"record function-call-history\"",
	  "How many functions make a page." },
	{ "record syscall-history-size", SETTING_PAGE, PREFERENCE(syscall_history_size),
	  "Number of system calls to print in \"record syscall-history\"",
	  "How many system calls make a page." },
	{ "record btrace on-overflow", SETTING_CHOICE, OF_TARGET(settings.on_overflow),
	  "The action when a trace buffer fills",
	  "What happens when a trace buffer fills between two stops.\n"
	  "restart keeps its newest part and numbers that from 1. drain empties it while\n"
	  "the program runs, so that nothing is lost and numbers never change.",
	  CHOICES("restart", "drain") },
	{ "record btrace insn-number-max", SETTING_LIMIT, OF_TARGET(settings.insn_number_max),
	  "Record/replay buffer limit",
	  "How many of its newest instructions each thread keeps, without renumbering." },
	{ "record btrace stop-at-limit", SETTING_SWITCH, OF_TARGET(settings.stop_at_limit),
	  "Whether record/replay stops when record/replay buffer becomes full",
	  "Whether to stop and ask before insn-number-max drops anything." },
	{ "record full insn-number-max", SETTING_LIMIT, OF_TARGET(settings.insn_number_max),
	  "Record/replay buffer limit",
	  "How many of the newest instructions are kept at least, of all threads together.\n"
	  "It is the same setting as for btrace. Older ones go a checkpoint at a time." },
	{ "record full stop-at-limit", SETTING_SWITCH, OF_TARGET(settings.stop_at_limit),
	  "Whether record/replay stops when record/replay buffer becomes full",
	  "Whether to stop and ask at insn-number-max." },
	{ "record btrace memory-limit", SETTING_BYTES, OF_TARGET(settings.memory_limit),
	  "The memory limit for histories, in bytes,",
	  "How much memory the histories may take before their oldest parts are dropped." },
	{ "record btrace replay-memory-access", SETTING_EITHER, OF_TARGET(replay_reads_live_memory),
	  "Replay memory access",
	  "Whether replay shows writable memory, as it is now and not as it was.",
	  CHOICES("read-only", "read-write") },
	{ "exec-direction", SETTING_EITHER, PREFERENCE(runs_in_reverse),
	  "The direction of execution", "Which way continue, step and their kin go.",
	  CHOICES("forward", "reverse") },
	{ "disassembly-flavor", SETTING_EITHER, PREFERENCE(intel_syntax), "The disassembly flavor",
	  "The syntax of x86 instructions.", CHOICES("att", "intel") },
	{ "print short-names", SETTING_SWITCH, PREFERENCE(short_names), "Printing of short names",
	  "Whether names go without template arguments, parameters and hashes.\n"
	  "Lambdas and closures are then named after their place, and code without a\n"
	  "symbol after its module and offset. It starts as on at a terminal." },
	{ "print inlined-calls", SETTING_SWITCH, PREFERENCE(shows_inlined_calls),
	  "Printing of inlined calls in the call history",
	  "Whether the call history always has /n. It starts as on at a terminal." },
	{ "print fold-repeats", SETTING_SWITCH, PREFERENCE(folds_repeats),
	  "Folding of repeats in the call history",
	  "Whether the call history always has /o. It starts as on at a terminal." },
	{ "listsize", SETTING_PAGE, PREFERENCE(list_size),
	  "Number of source lines to list by default", "How many lines \"list\" shows." },
	{ "confirm", SETTING_SWITCH, PREFERENCE(confirm),
	  "Whether to confirm potentially dangerous operations",
	  "Whether to ask before killing the program or deleting all breakpoints." },
	{ "breakpoint pending", SETTING_CHOICE, PREFERENCE(pending),
	  "Debugger's behavior regarding pending breakpoints",
	  "Whether a breakpoint on an unknown name waits for a library to load.\n"
	  "auto asks on a terminal, and is on elsewhere.",
	  CHOICES("off", "on", "auto") },
	{ "disable-randomization", SETTING_SWITCH, PREFERENCE(fixed_addresses),
	  "Disabling randomization of debuggee's virtual address space",
	  "Whether the program gets the same addresses on every run." },
};

_Static_assert(sizeof(enum overflow_mode) == sizeof(unsigned), "a choice is stored as an unsigned");

static void *value_of(struct session *session, const struct setting *setting)
{
	void *home = setting->home == IN_TARGET ? (void *)session->target : &session->preferences;

	return (char *)home + setting->offset;
}

static struct bkt_error *parse_switch(const char *text, bool *ret)
{
	static const char *const words[] = { "off", "on",      "no",     "yes", "0",
					     "1",   "disable", "enable", NULL };
	size_t index = true;
	struct bkt_error *error = *text ? parse_choice(text, words, &index) : NULL;

	if (error) {
		error_free(error);
		return error_new(BKT_ERROR_INVALID, "\"on\" or \"off\" expected.");
	}
	*ret = index % 2;
	return NULL;
}

static struct bkt_error *parse_amount(const char *text, enum setting_kind kind, uint64_t *ret)
{
	uint64_t amount = 0;

	if (!*text)
		return error_new(BKT_ERROR_INVALID,
				 "Argument required (integer to set it to, or \"unlimited\").");
	if (*text == '-')
		return error_new(BKT_ERROR_INVALID, "integer %s out of range", text);
	if (strncasecmp(text, *unlimited_word, strlen(text)) != 0)
		TRY(kind == SETTING_BYTES ? number_parse_size(text, &amount)
					  : number_parse(text, &amount));
	if (kind == SETTING_PAGE && amount > INT32_MAX)
		return error_new(BKT_ERROR_INVALID, "integer %" PRIu64 " out of range", amount);
	*ret = amount;
	return NULL;
}

/* An overflow would renumber the history, which a limit is set to avoid. */
static void drain_for_limit(struct session *session, const void *changed)
{
	struct record_settings *record = &session->target->settings;

	session->chose_overflow |= changed == &record->on_overflow;
	if (changed != &record->insn_number_max || !record->insn_number_max ||
	    session->chose_overflow || record->on_overflow == OVERFLOW_DRAIN)
		return;
	record->on_overflow = OVERFLOW_DRAIN;
	output_notice(session->output, "on-overflow is now drain, so that numbers never change.");
}

static struct bkt_error *set(struct session *session, const struct command *command,
			     const char *args)
{
	const struct setting *setting = &settings[command->variant];
	void *value = value_of(session, setting);
	size_t choice = 0;

	if (setting->choices)
		TRY(parse_choice(args, setting->choices, &choice));
	if (setting->kind == SETTING_SWITCH)
		TRY(parse_switch(args, value));
	else if (setting->kind == SETTING_EITHER)
		*(bool *)value = choice;
	else if (setting->kind == SETTING_CHOICE)
		*(unsigned *)value = choice;
	else
		TRY(parse_amount(args, setting->kind, value));
	if (!text_starts_with(setting->name, "record full "))
		drain_for_limit(session, value);
	return setting->home == IN_TARGET ? target_record_configure(session->target) : NULL;
}

static struct bkt_error *show(struct session *session, const struct command *command,
			      const char *args)
{
	const struct setting *setting = &settings[command->variant];
	const char *const *words = setting->choices ?: switch_words;
	const void *value = value_of(session, setting);
	struct output *output = session->output;

	output_printf(output, "%s is ", setting->shown_as);
	if (setting->kind == SETTING_SWITCH || setting->kind == SETTING_EITHER)
		output_printf(output, "%s.\n", words[*(const bool *)value]);
	else if (setting->kind == SETTING_CHOICE)
		output_printf(output, "%s.\n", words[*(const unsigned *)value]);
	else if (*(const uint64_t *)value)
		output_printf(output, "%" PRIu64 ".\n", *(const uint64_t *)value);
	else
		output_printf(output, "%s.\n", *unlimited_word);
	return NULL;
}

static struct bkt_error *set_buffer_size(struct session *session, const struct command *command,
					 const char *args)
{
	uint64_t size;

	TRY(parse_amount(args, SETTING_BYTES, &size));
	if (size == 0)
		session->hint = "\"set record btrace on-overflow drain\" keeps everything.";
	if (size == 0 || size > UINT32_MAX)
		return error_new(BKT_ERROR_INVALID, "A buffer size is from 1 to %u bytes.",
				 UINT32_MAX);
	session->target->settings.buffer_sizes[command->variant] = size;
	return NULL;
}

static struct bkt_error *show_buffer_size(struct session *session, const struct command *command,
					  const char *args)
{
	output_printf(session->output, "The record/replay %s buffer size is %" PRIu64 ".\n",
		      source_info_at(command->variant)->name,
		      session->target->settings.buffer_sizes[command->variant]);
	return NULL;
}

static struct bkt_error *set_cpu(struct session *session, const struct command *command,
				 const char *args)
{
	static const char vendor[] = "intel:";
	struct record_settings *record = &session->target->settings;
	size_t choice = CPU_GIVEN;

	if (strncasecmp(args, vendor, strlen(vendor)) == 0)
		TRY(number_parse_cpu(skip_spaces(args + strlen(vendor)), &record->cpu));
	else
		TRY(parse_choice(args, command->choices, &choice));
	record->cpu_choice = choice;
	return NULL;
}

static struct bkt_error *show_cpu(struct session *session, const struct command *command,
				  const char *args)
{
	const struct record_settings *record = &session->target->settings;
	struct output *output = session->output;

	if (record->cpu_choice != CPU_GIVEN) {
		output_printf(output, "btrace cpu is '%s'.\n",
			      command->choices[record->cpu_choice]);
		return NULL;
	}
	output_printf(output, "btrace cpu is 'intel: %u/%u", record->cpu.family, record->cpu.model);
	if (record->cpu.stepping)
		output_printf(output, "/%u", record->cpu.stepping);
	output_printf(output, "'.\n");
	return NULL;
}

static struct bkt_error *set_sink(struct session *session, const struct command *command,
				  const char *args)
{
	char *sink = session->target->settings.etm_sink;

	if (!*args)
		return error_new(BKT_ERROR_INVALID, "Argument required (a sink's name, or auto).");
	if (strlen(args) >= SINK_NAME_SIZE)
		return error_new(BKT_ERROR_INVALID, "A sink's name has at most %d characters.",
				 SINK_NAME_SIZE - 1);
	snprintf(sink, SINK_NAME_SIZE, "%s", strcasecmp(args, *command->choices) == 0 ? "" : args);
	return NULL;
}

static struct bkt_error *show_sink(struct session *session, const struct command *command,
				   const char *args)
{
	const char *sink = session->target->settings.etm_sink;

	output_printf(session->output, "The record/replay etm sink is %s.\n",
		      *sink ? sink : *command->choices);
	return NULL;
}

static struct bkt_error *set_chaos(struct session *session, const struct command *command,
				   const char *args)
{
	struct chaos_settings *chaos = &session->target->settings.chaos;
	bool is_on = true;

	if (isdigit((unsigned char)*args))
		return number_parse_chaos(args, chaos);

	struct bkt_error *error = parse_switch(args, &is_on);
	if (error) {
		error_free(error);
		return error_new(BKT_ERROR_INVALID, "\"on\", \"off\" or a seed expected.");
	}
	*chaos = (struct chaos_settings){ .is_on = is_on };
	return NULL;
}

static struct bkt_error *show_chaos(struct session *session, const struct command *command,
				    const char *args)
{
	const struct chaos_settings *chaos = &session->target->settings.chaos;

	output_printf(session->output, "Chaos mode is %s", switch_words[chaos->is_on]);
	if (chaos->has_seed)
		output_printf(session->output, ", with the seed %" PRIu64, chaos->seed);
	output_printf(session->output, ".\n");
	return NULL;
}

/* Output is never paged or wrapped, which is what scripts set these for. */
static struct bkt_error *set_nothing(struct session *session, const struct command *command,
				     const char *args)
{
	return NULL;
}

static const char *const cpu_words[] = { [CPU_AUTO] = "auto", [CPU_NONE] = "none", NULL };
static const char *const sink_words[] = { "auto", NULL };

static const struct command other_settings[] = {
	{ "set record btrace cpu", "auto|none|intel: FAMILY/MODEL[/STEPPING]", set_cpu,
	  "The processor whose Intel PT errata are worked around.", NO_REPEAT | IN_MONITOR,
	  .choices = cpu_words },
	{ "show record btrace cpu", NULL, show_cpu, NULL, IN_MONITOR, .choices = cpu_words },
	{ "set record btrace etm sink", "auto|NAME", set_sink,
	  "Where CoreSight trace is collected, from the next recording on.\n"
	  "/sys/bus/event_source/devices/cs_etm/sinks lists the names.",
	  NO_REPEAT | IN_MONITOR, .choices = sink_words },
	{ "show record btrace etm sink", NULL, show_sink, NULL, IN_MONITOR, .choices = sink_words },
	{ "set record full chaos", "off|on|SEED", set_chaos,
	  "Whether the next full recording schedules threads so as to bring out races.\n"
	  "With on, each recording draws a seed of its own.",
	  NO_REPEAT | IN_MONITOR, .choices = switch_words },
	{ "show record full chaos", NULL, show_chaos, NULL, IN_MONITOR, .choices = switch_words },
	{ "set pagination", "off", set_nothing, NULL, NO_REPEAT },
	{ "set height", "0", set_nothing, NULL, NO_REPEAT },
	{ "set width", "0", set_nothing, NULL, NO_REPEAT },
	{ 0 },
};

/* Adds SETTER, and a command of the same name that runs SHOWER. */
static struct bkt_error *add_pair(struct command_table *table, const char *infix,
				  struct command setter, __typeof__(setter.run) shower,
				  const char *suffix)
{
	AUTO_FREE char *name = text_format("%s%s", infix, setter.name);
	if (!name)
		return error_no_memory();

	struct command getter = { name, NULL, shower, NULL, setter.flags, setter.variant };
	setter.name = name;
	setter.flags |= NO_REPEAT;
	setter.topic = getter.topic = "settings";
	TRY(command_table_generate(table, "set ", setter, suffix));
	return command_table_generate(table, "show ", getter, suffix);
}

static struct bkt_error *add_setting(struct command_table *table, size_t index)
{
	const struct setting *setting = &settings[index];
	bool is_for_histories = text_starts_with(setting->name, "record ") ||
				text_starts_with(setting->name, "print ") ||
				strcmp(setting->name, "disassembly-flavor") == 0;
	struct command setter = {
		.name = setting->name,
		.usage = setting->kind == SETTING_BYTES ? "BYTES|unlimited" : "N|unlimited",
		.run = set,
		.help = setting->help,
		.flags = is_for_histories ? IN_MONITOR : 0,
		.variant = (int)index,
		.choices = unlimited_word,
	};

	if (setting->kind < SETTING_PAGE) {
		const char *const *words = setting->choices ?: switch_words;

		TRY(string_vector_take(&table->strings,
				       text_format("%s|%s%s%s", words[0], words[1],
						   words[2] ? "|" : "", words[2] ?: "")));
		setter.usage = *vector_last(&table->strings);
		setter.choices = words;
	}
	return add_pair(table, "", setter, show, "");
}

struct bkt_error *add_setting_commands(struct command_table *table)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		TRY(add_setting(table, i));
	for (size_t i = 0; i < source_count(); i++) {
		struct command setter = {
			source_info_at(i)->name,
			"BYTES",
			set_buffer_size,
			"The size of each thread's trace buffer, from the next recording on.",
			IN_MONITOR,
			(int)i,
		};

		TRY(add_pair(table, "record btrace ", setter, show_buffer_size, " buffer-size"));
	}
	return command_table_add(table, "settings", other_settings);
}

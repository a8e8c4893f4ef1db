#include "src/cli/serve/gdb_dataflow.h"

#include <stdbool.h>

#include "replay/base/util.h"

enum {
	MAX_WORDS = 9 /* Of an expression: GDB splits a user's command at its spaces. */
};

static const struct {
	const char *name;
	const char *help;
	bool moves;
} commands[] = {
	{ "origin", "Follow the value of EXPRESSION back to where it was made." },
	{ "writes", "List the writes to EXPRESSION. - and + turn the pages." },
	{ "last", "Go back to the latest change of EXPRESSION.", true },
};

static const char python_script[] =
	"python\n"
	"import re\n"
	"def backtrail_saved_at(register):\n"
	"    for level in reversed(range(gdb.selected_frame().level())):\n"
	"        found = re.search(r'\\b%s at (0x\\w+)' % register,\n"
	"                          gdb.execute('info frame level %d' % level, to_string=True))\n"
	"        if found:\n"
	"            return found[1]\n"
	"    return '$' + register\n"
	"def backtrail_place_of(expression):\n"
	"    if expression in ('', '+', '-') or re.fullmatch(r'\\$[xyz]mm\\d+', expression):\n"
	"        return expression\n"
	"    value = gdb.parse_and_eval(expression)\n"
	"    if value.type.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):\n"
	"        value = value.referenced_value()\n"
	"    if re.fullmatch(r'\\$[a-z]\\w*', expression):\n"
	"        return backtrail_saved_at(expression[1:])\n"
	"    if value.address is not None:\n"
	"        return '%#x,%d' % (int(value.address), value.type.sizeof)\n"
	"    try:\n"
	"        gdb.parse_and_eval('&(%s)' % expression)\n"
	"    except gdb.error as error:\n"
	"        if found := re.search(r'in register \\$(\\w+)', str(error)):\n"
	"            return '%s,%d' % (backtrail_saved_at(found[1]), value.type.sizeof)\n"
	"    raise gdb.GdbError('%s is %s.' % (expression, 'optimized out' if\n"
	"        value.is_optimized_out else 'not in memory, and no register holds just that'))\n"
	"class BacktrailDataflow(gdb.Command):\n"
	"    def __init__(self, name, summary):\n"
	"        self.name, self.__doc__ = name, summary\n"
	"        super().__init__(name, gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)\n"
	"    def invoke(self, argument, from_tty):\n"
	"        try:\n"
	"            place, name = backtrail_place_of(argument.strip()), self.name\n"
	"        except gdb.error as error:\n"
	"            raise gdb.GdbError(str(error))\n"
	"        if place not in ('', '+', '-'):\n"
	"            self.dont_repeat()\n"
	"        if name == 'writes' and place.startswith('$'):\n"
	"            gdb.write('It is in a register, so this is its origin.\\n', gdb.STDERR)\n"
	"            name = 'origin'\n"
	"        backtrail_name_thread()\n"
	"        answer = backtrail_monitor('record %s %s' % (name, place))\n"
	"        has_moved = name == 'last' and '\\n#0 ' in answer\n"
	"        gdb.write(answer.partition('\\n#0 ')[0] + '\\n' if has_moved else answer)\n"
	"        if has_moved:\n"
	"            backtrail_refresh(answer)\n"
	"            gdb.execute('frame')\n"
	"end\n";

static void write_expression(FILE *script, unsigned words)
{
	fputc('(', script);
	for (unsigned i = 0; i < words; i++)
		fprintf(script, " $arg%u", i);
	fputc(')', script);
}

static void write_plain_body(FILE *script, const char *name)
{
	/* Only a read makes GDB tell the server which thread is selected. */
	fputs("set $backtrail_signal = $_siginfo.si_signo + 0\n", script);
	fprintf(script, "if $argc == 0\nmonitor record %s\nend\n", name);
	fprintf(script, "if $argc > %d\necho Write the expression with fewer spaces.\\n\nend\n",
		MAX_WORDS);
	for (unsigned words = 1; words <= MAX_WORDS; words++) {
		fprintf(script, "if $argc == %u\n", words);
		if (words == 1)
			fprintf(script,
				"if \"$arg0\"[0] == '$' || \"$arg0\"[0] == '+' || \"$arg0\"[0] == "
				"'-'\n"
				"monitor record %s $arg0\nelse\n",
				name);
		fprintf(script, "eval \"monitor record %s %%lu,%%lu\", &", name);
		write_expression(script, words);
		fputs(", sizeof", script);
		write_expression(script, words);
		fputs(words == 1 ? "\nend\nend\n" : "\nend\n", script);
	}
}

void gdb_write_plain_dataflow_commands(FILE *script)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		fprintf(script, "define %s\n", commands[i].name);
		write_plain_body(script, commands[i].name);
		if (commands[i].moves)
			fputs("maintenance flush register-cache\nmaintenance flush dcache\n",
			      script);
		fprintf(script, "end\ndocument %s\n%s\nend\n", commands[i].name, commands[i].help);
	}
}

void gdb_write_dataflow_commands(FILE *script)
{
	fputs(python_script, script);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(script, "python BacktrailDataflow('%s', '%s')\n", commands[i].name,
			commands[i].help);
}

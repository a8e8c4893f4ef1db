#include "src/cli/serve/gdb_scripts.h"

#include "src/cli/serve/gdb_dataflow.h"

/* GDB's own `record btrace` needs XML support. A GDB without Python gets only the first line. */
static const char first_script[] =
	"set $backtrail_record = \"record btrace\"\n"
	"python\n"
	"backtrail_has_xml = '--without-expat' not in gdb.execute('show configuration', False, "
	"True)\n"
	"gdb.set_convenience_variable('backtrail_has_xml', backtrail_has_xml)\n"
	"if not backtrail_has_xml:\n"
	"    gdb.set_convenience_variable('backtrail_record', 'echo')\n"
	"end\n";

/*
 * `record` and `record full` both run `target record-full`, which we replace. GDB's own recorder
 * can still be reached through `record full restore`, and has no Python interface.
 *
 * "No more reverse-execution history" may be true only of the part that GDB was given, and of the
 * one thread that it moves.
 */
static const char common_script[] =
	"python\n"
	"backtrail_can_record_values = backtrail_has_values = backtrail_wants_values = False\n"
	"def backtrail_monitor(line):\n"
	"    try:\n"
	"        return gdb.execute('monitor ' + line, to_string=True)\n"
	"    except gdb.error as error:\n"
	"        raise gdb.GdbError(str(error))\n"
	"def backtrail_try(command):\n"
	"    try:\n"
	"        return gdb.execute(command, to_string=True)\n"
	"    except gdb.error:\n"
	"        return None\n"
	"def backtrail_watchpoints():\n"
	"    return [each for each in gdb.breakpoints() if each.enabled and each.expression]\n"
	"class BacktrailRecord(gdb.Command):\n"
	"    'Start recording: with values for \"record full\", else as \"record btrace\" does.'\n"
	"    def invoke(self, argument, from_tty):\n"
	"        global backtrail_wants_values\n"
	"        wants_values, backtrail_wants_values = backtrail_wants_values, False\n"
	"        self.dont_repeat()\n"
	"        try:\n"
	"            can = backtrail_can_record_values and not gdb.parameter('non-stop')\n"
	"            if wants_values and not backtrail_has_xml and backtrail_is_full():\n"
	"                return  # Such a GDB gets a full recording unasked.\n"
	"            if backtrail_has_values or not backtrail_has_xml or (wants_values and can):\n"
	"                return backtrail_record_values()\n"
	"            gdb.execute('record btrace')\n"
	"        except gdb.error as error:\n"
	"            raise gdb.GdbError(str(error))\n"
	"        gdb.write('Recording as \"record btrace\" does: past values of '\n"
	"                  'registers and memory are not kept.\\n', gdb.STDERR)\n"
	"BacktrailRecord('target record-full', gdb.COMMAND_RUNNING)\n"
	"def backtrail_recording():\n"
	"    record = gdb.current_recording()\n"
	"    return record if record and record.method == 'btrace' else None\n"
	"def backtrail_name_other_threads():\n"
	"    for each in gdb.breakpoints():\n"
	"        for place in getattr(each, 'locations', ()) if each.enabled else ():\n"
	"            found = place.address and not each.expression and backtrail_monitor(\n"
	"                'record find *%d' % place.address)\n"
	"            for line in (found or '').splitlines():\n"
	"                if line.startswith('It ran '):\n"
	"                    gdb.write('Breakpoint %d: it%s\\n' % (each.number, line[2:]),\n"
	"                              gdb.STDERR)\n"
	"def backtrail_explain_replay(event):\n"
	"    record = backtrail_recording()\n"
	"    position = record and record.replay_position\n"
	"    if not position:\n"
	"        return\n"
	"    for each in backtrail_watchpoints():\n"
	"        gdb.write('Watchpoint %d cannot stop this replay: that needs '\n"
	"                  '\"record full\".\\n' % each.number, gdb.STDERR)\n"
	"    if position != record.begin:\n"
	"        return\n"
	"    backtrail_name_other_threads()\n"
	"    window = backtrail_monitor('window')\n"
	"    if 'numbered from 1' in window:\n"
	"        gdb.write(window + 'For older ones: \"record goto end\", then \"monitor window '\n"
	"                  'N,M\". \"monitor record find\" searches them all.\\n', gdb.STDERR)\n"
	"gdb.events.stop.connect(backtrail_explain_replay)\n"
	"end\n"
	"define record hook-full\n"
	"python backtrail_wants_values = True\n"
	"end\n";

/*
 * A full recording is the server's alone, so GDB's commands for one become `monitor` commands. GDB
 * cannot get a command back once it is replaced, which is why that is put off until it is needed.
 */
static const char values_script[] =
	"python\n"
	"def backtrail_name_thread():\n"
	"    # Only a read makes GDB tell the server which thread is selected.\n"
	"    backtrail_try('output $_siginfo.si_signo')\n"
	"def backtrail_refresh(answer=''):\n"
	"    info = answer.rpartition('\\n[Switching to ')\n"
	"    info = info[2] if info[1] else backtrail_monitor('info record')\n"
	"    for each in gdb.selected_inferior().threads():\n"
	"        if '.%d)' % each.ptid[1] in info:\n"
	"            each.switch()\n"
	"    backtrail_try('maintenance flush register-cache')\n"
	"    backtrail_try('maintenance flush dcache')\n"
	"    backtrail_try('sharedlibrary')\n"
	"    for each in backtrail_watchpoints():  # So that it forgets the old value.\n"
	"        each.enabled = False\n"
	"        each.enabled = True\n"
	"class BacktrailCommand(gdb.Command):\n"
	"    'This works on the full recording; see \"monitor help\".'\n"
	"    def __init__(self, name):\n"
	"        super().__init__(name, gdb.COMMAND_OBSCURE)\n"
	"        self.name = name\n"
	"    def invoke(self, argument, from_tty):\n"
	"        backtrail_name_thread()\n"
	"        if self.name.endswith(('instruction-history', '-call-history',\n"
	"                               'thread-history')):\n"
	"            name = self.name.replace('thread', 'function-call') + '-size'\n"
	"            backtrail_monitor('set %s %d' % (name, gdb.parameter(name) or 0))\n"
	"        elif self.name != 'record syscall-history':\n"
	"            self.dont_repeat()\n"
	"        answer = backtrail_monitor(self.name + ' ' + argument)\n"
	"        if self.name in ('record goto', 'record find-output'):\n"
	"            if answer.strip() and '#0 ' not in answer:\n"
	"                raise gdb.GdbError(answer.strip())\n"
	"            gdb.write(answer.rpartition('#0  ')[0],\n"
	"                      gdb.STDERR if self.name == 'record goto' else gdb.STDOUT)\n"
	"            backtrail_refresh(answer)\n"
	"            return gdb.execute('frame')\n"
	"        if self.name == 'record stop':\n"
	"            backtrail_refresh()\n"
	"        gdb.write(answer)\n"
	"class BacktrailNoBtrace(gdb.Command):\n"
	"    'From now on, this GDB makes only full recordings.'\n"
	"    def invoke(self, argument, from_tty):\n"
	"        raise gdb.GdbError(self.__doc__)\n"
	"def backtrail_use_values():\n"
	"    global backtrail_has_values\n"
	"    if not backtrail_has_values:\n"
	"        for name in ('info record', 'record goto', 'record save', 'record stop',\n"
	"                     'record instruction-history', 'record function-call-history',\n"
	"                     'record find', 'record summary', 'record syscall-history',\n"
	"                     'record find-output', 'record thread-history',\n"
	"                     'record threads'):\n"
	"            BacktrailCommand(name)\n"
	"        BacktrailNoBtrace('target record-btrace', gdb.COMMAND_RUNNING)\n"
	"    backtrail_has_values = True\n"
	"def backtrail_is_full():\n"
	"    return 'record-full' in backtrail_monitor('info record')\n"
	"def backtrail_record_values():\n"
	"    if backtrail_recording():\n"
	"        gdb.execute('record stop', to_string=True)\n"
	"        backtrail_try('maintenance flush register-cache')\n"
	"    if backtrail_is_full():\n"
	"        backtrail_use_values()\n"
	"        raise gdb.GdbError('The process is already being recorded.  '\n"
	"                           'Use \"record stop\" to stop recording first.')\n"
	"    answer = backtrail_monitor('record full')\n"
	"    if not backtrail_is_full():\n"
	"        raise gdb.GdbError(answer.strip())\n"
	"    gdb.write(answer, gdb.STDERR)\n"
	"    backtrail_use_values()\n"
	"end\n";

/* GDB would warn that it cannot pass the final signal backwards. */
static const char full_trace_script[] =
	"python backtrail_use_values()\n"
	"python backtrail_try('handle SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT nopass')\n"
	"set unwindonsignal on\n";

/*
 * A trace holds no stack, so commands that need callers first enter replay, where GDB takes them
 * from the history. And `monitor window` changes the PC and the history behind GDB's back.
 */
static const char trace_script[] =
	"python\n"
	"def backtrail_enter_replay():\n"
	"    record = backtrail_recording()\n"
	"    if record and not record.replay_position and record.end:\n"
	"        backtrail_try('record goto %d' % record.end.number)\n"
	"def backtrail_follow_window():\n"
	"    if backtrail_try('monitor window') != backtrail_old_window:\n"
	"        backtrail_try('record goto end')\n"
	"        backtrail_try('maintenance flush register-cache')\n"
	"for name in 'backtrace', 'up', 'reverse-finish':\n"
	"    gdb.execute('define hook-%s\\npython backtrail_enter_replay()\\nend' % name)\n"
	"end\n"
	"define hookpost-backtrace\n"
	"python gdb.write(backtrail_try('monitor info inherited-frames') or '')\n"
	"end\n"
	"define hook-monitor\n"
	"python backtrail_old_window = backtrail_try('monitor window')\n"
	"end\n"
	"define hookpost-monitor\n"
	"python backtrail_follow_window()\n"
	"end\n";

/*
 * Makes `run` behave as it does without a server, which editors rely on, and keeps recording on.
 * GDB tells a server of non-stop mode only when it connects, and Emacs turns that on later.
 */
static const char program_script[] =
	"python\n"
	"class BacktrailHooks:\n"
	"    def __init__(self):\n"
	"        self.pids = {gdb.selected_inferior().pid}\n"
	"        self.non_stop = gdb.parameter('non-stop')\n"
	"        self.follow_settings(None)\n"
	"        if gdb.selected_inferior().pid and not gdb.current_recording():\n"
	"            self.record()\n"
	"        gdb.events.new_objfile.connect(self.follow_settings)\n"
	"        gdb.events.stop.connect(self.record_new_process)\n"
	"    def follow_settings(self, event):\n"
	"        try:\n"
	"            path = gdb.current_progspace().filename\n"
	"        except UnicodeDecodeError as error:  # The path is not in the locale's encoding.\n"
	"            path = error.object.decode('utf-8', 'surrogateescape')\n"
	"        if path and path.isprintable():\n"
	"            gdb.execute('set remote exec-file ' + path)\n"
	"        if self.non_stop != gdb.parameter('non-stop'):\n"
	"            self.non_stop = not self.non_stop\n"
	"            gdb.execute('maint packet QNonStop:%d' % self.non_stop, to_string=True)\n"
	"    def record_new_process(self, event):\n"
	"        pid = gdb.selected_inferior().pid\n"
	"        if pid not in self.pids:\n"
	"            self.pids.add(pid)\n"
	"            self.record()\n"
	"    def record(self):\n"
	"        try:\n"
	"            if backtrail_is_full():\n"
	"                backtrail_use_values()\n"
	"            elif backtrail_has_values or not backtrail_has_xml:\n"
	"                backtrail_record_values()\n"
	"            elif not gdb.current_recording():\n"
	"                gdb.execute('record btrace')\n"
	"        except (gdb.error, gdb.GdbError) as error:\n"
	"            gdb.write('%s\\n' % error, gdb.STDERR)\n"
	"BacktrailHooks()\n"
	"end\n";

/*
 * Without XML support GDB can read neither a history nor a list of libraries. The server then does
 * the replaying, as it does in a full recording.
 */
static const char history_without_xml_script[] =
	"python\n"
	"import html, re\n"
	"def backtrail_add_libraries():\n"
	"    xml = b''\n"
	"    while (piece := gdb.selected_inferior().connection.send_packet(\n"
	"            'qXfer:libraries-svr4:read::%x,ffff' % len(xml)))[:1] in (b'm', b'l'):\n"
	"        xml += re.sub(b'(?s)}(.)', lambda found: bytes([found[1][0] ^ 32]), piece[1:])\n"
	"        if piece[:1] == b'l':\n"
	"            break\n"
	"    for name, bias in re.findall(r'name=\"(.*?)\".*?l_addr=\"(\\w+)\"', xml.decode()):\n"
	"        word = re.sub(r'(\\W)', r'\\\\\\1', html.unescape(name))\n"
	"        if word.isprintable() and word.startswith('\\\\/'):\n"
	"            backtrail_try('with confirm off -- add-symbol-file %s -o %s' % (word, bias))\n"
	"backtrail_add_libraries()\n"
	"backtrail_use_values()\n"
	"BacktrailCommand('backtrace')\n"
	"end\n";

/* GDB's debug adapter has no requests for going backwards, and no public way to add any. */
static const char adapter_script[] =
	"python\n"
	"import sys\n"
	"backtrail_events = sys.modules['gdb.dap.events']\n"
	"backtrail_adapter = sys.modules['gdb.dap.server']\n"
	"def backtrail_add_request(name, command, by_instruction):\n"
	"    def move(*, threadId: int, granularity: str = 'statement', **others):\n"
	"        gdb.execute('thread %d' % threadId, to_string=True)\n"
	"        backtrail_events.exec_and_expect_stop(\n"
	"            by_instruction if granularity == 'instruction' else command)\n"
	"    if name not in backtrail_adapter._commands:\n"
	"        backtrail_adapter.request(name, response=False)(move)\n"
	"backtrail_add_request('stepBack', 'reverse-next', 'reverse-nexti')\n"
	"backtrail_add_request('reverseContinue', 'reverse-continue', 'reverse-continue')\n"
	"backtrail_adapter._capabilities['supportsStepBack'] = True\n"
	"def backtrail_connect_on_request(socket):\n"
	"    attach = backtrail_adapter._commands['attach']\n"
	"    for name in 'attach', 'launch':\n"
	"        backtrail_adapter._commands[name] = lambda **others: attach(target=socket)\n"
	"end\n";

static bool has_moved_files(const struct image *image)
{
	for (mapping_id id = 1; id < image_mapping_count(image); id++) {
		struct module *module = image_mapping(image, id).module;

		if (module && module_has_moved(module))
			return true;
	}
	return false;
}

static void add_debug_directory(FILE *script, const char *path)
{
	if (path)
		fprintf(script,
			"python gdb.execute('set debug-file-directory ' + r'%s:' + "
			"gdb.parameter('debug-file-directory'))\n",
			path);
}

struct bkt_error *gdb_write_first_script(const struct launcher *launcher,
					 const struct target *target, FILE *script)
{
	const struct unpacked_places *unpacked = &launcher->unpacked;

	if (unpacked->sources)
		fprintf(script, "set substitute-path / \"%s\"\ndirectory \"%s\"\n",
			unpacked->sources, unpacked->sources);
	gdb_write_plain_dataflow_commands(script);
	fputs(first_script, script);
	add_debug_directory(script, unpacked->debug);
	add_debug_directory(script, launcher->debug_directory);
	if (!target || !target->is_saved)
		return NULL;
	/* Without XML, GDB takes the libraries' old paths from memory, and must ask us for them. */
	if (target_has_values(target) && has_moved_files(target->trace->image))
		fputs("python backtrail_has_xml or gdb.execute('set sysroot target:')\n", script);
	return NULL;
}

struct bkt_error *gdb_write_script(const struct launcher *launcher, const struct target *target,
				   FILE *script)
{
	bool is_saved = target && target->is_saved;

	fputs(common_script, script);
	fputs(values_script, script);
	gdb_write_dataflow_commands(script);
	if (target_can_record_values() && !is_saved)
		fputs("python backtrail_can_record_values = True\n", script);

	if (!is_saved)
		fputs(program_script, script);
	else if (target_has_values(target))
		fputs(full_trace_script, script);
	else if (!launcher->is_debug_adapter)
		fprintf(script, "if $backtrail_has_xml\n%selse\n%send\n", trace_script,
			history_without_xml_script);

	if (launcher->is_debug_adapter)
		fputs(adapter_script, script);
	if (launcher->is_debug_adapter && is_saved)
		fprintf(script, "python backtrail_connect_on_request(r'%s')\n",
			launcher->serving.listener.path);
	return NULL;
}

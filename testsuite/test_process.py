"""Running, stopping and leaving a process from the prompt, and what happens on bad input."""

import os
import re
import signal
import subprocess
import time

import pytest

from support import BACKTRAIL, TOP, backtrail, batch, debug, need, run
from transcript import calls, frames, sections


@pytest.mark.parametrize("location", ["plugin_work", "plugin.c:5", "*plugin_work"])
@pytest.mark.parametrize("recording", [[], ["record btrace"]], ids=["plain", "recorded"])
def test_breakpoint_in_a_library_that_loads_later(build, location, recording):
    library = build("late_library", "-DLIBRARY", "-shared", "-fPIC")
    *_, pending, first, second, end = sections(
        build("late_library"), "start", *recording, f"break {location}", "continue", "continue",
        "continue", args=[library])
    assert pending == f"Breakpoint 2 ({location}) pending.\n"
    assert "Breakpoint 2, plugin_work ()" in first and second == first
    assert "exited with code 02" in end


def test_breakpoints_stop_replay_in_an_unloaded_library(build):
    library = build("late_library", "-DLIBRARY", "-shared", "-fPIC")
    stack = sections(build("late_library"), "start", "record btrace", "continue",
                     "break plugin_work", "reverse-continue", "backtrace", args=[library])[-1]
    assert frames(stack) == ["plugin_work", "main"]


@pytest.mark.parametrize("commands, ending", [
    (["run", "continue"], "exited with code 01"),
    (["handle SIGUSR1 nopass", "run", "continue"], "exited normally"),
    (["run", "signal 0"], "exited normally"),
    (["handle SIGUSR1 nostop", "run"], "exited with code 01"),
    (["handle SIGUSR1 noprint nopass", "run"], "exited normally"),
    (["run", "signal SIGKILL"], "terminated with signal SIGKILL, Killed"),
], ids=str)
def test_signals(build, commands, ending):
    result = debug(build("handled"), *commands)
    assert ending in result.stdout
    announced = "Program received signal SIGUSR1, User defined signal 1."
    assert (announced in result.stdout + result.stderr) == ("noprint" not in commands[0])


@pytest.mark.parametrize("name, steps, line", [("long_jump", 2, "setjmp(landing)"),
                                               ("exception", 1, "catch (int)")])
def test_next_over_a_call_that_never_returns(build, name, steps, line):
    *_, landing, stack = sections(build(name), "start", f"next {steps}", "backtrace")
    assert frames(stack) == ["main"] and (line in landing or "after();" in landing)


def test_finish_takes_a_count(build):
    assert frames(sections(build("calls"), "break leaf", "run", "finish 2", "bt")[-1]) == ["main"]


def test_cxx_names(build):
    *_, stop, stack = sections(build("exception"), "break parser::inner", "run", "backtrace")
    assert "parser::inner () at exception.cc:6" in stop
    assert frames(stack) == ["parser::inner", "outer", "main"]


def test_a_stripped_program(build):
    result = debug(build("lazy_call", "-s"), "start", "break getppid", "run", "record btrace",
                   "finish", "reverse-stepi", "call-history", check=False)
    assert 'Function "main" not defined.' in result.stderr and "starti" in result.stderr
    assert "in ?? ()" in result.stdout and "getppid" in calls(result.stdout)[-1][1]


def test_a_directory_of_debug_files(build, tmp_path):
    program = build("calls", "-Wl,--build-id=0x0123456789abcdef")
    (tmp_path / ".build-id" / "01").mkdir(parents=True)
    run(need("objcopy"), "--only-keep-debug", program,
        tmp_path / ".build-id/01/23456789abcdef.debug")
    run("objcopy", "--strip-all", program, tmp_path / "bare")
    text = debug(tmp_path / "bare", f"set debug-file-directory {tmp_path}",
                 "break leaf", "run").stdout
    assert "leaf () at calls.c:7" in text


def test_recording_follows_exec(build):
    program = build("calls")
    result = debug(need("env"), "break factorial", "starti", "record btrace", "continue",
                   "reverse-finish", "record find execve", "instruction-history 1,2",
                   args=[program])
    assert f"is executing new program: {program}" in result.stderr
    assert "Breakpoint 1, factorial ()" in result.stdout and "execve ran 1 time." in result.stdout


def test_arguments_redirections_and_environment(tmp_path):
    (tmp_path / "in").write_text("input\n")
    script = 'cat; printf "[%s]" "$@" "$ADDED" "$REMOVED"; echo error >&2'
    awkward = ["it's", "", "a  b", "*", "$HOME", "<", "two\nlines"]
    result = debug("sh", "run", args=["-c", script, "sh", *awkward])
    assert result.stdout.startswith("".join(f"[{word}]" for word in awkward))

    debug("sh", "set environment ADDED = yes", "unset environment REMOVED",
          f"run -c '{script}' sh \"$REMOVED\" i? <in >out 2>&1", "run -c 'echo more' >> out",
          cwd=tmp_path, env={"REMOVED": "was here"})
    assert (tmp_path / "out").read_text() == "input\n[was here][in][yes][]error\nmore\n"


def test_the_environment_is_left_as_it_is():
    ours = debug(need("env"), "run").stdout
    assert ours[:ours.index("[Inferior")] == run("env").stdout


@pytest.fixture
def busy(build):
    """A process that calls tick() for ever."""
    with subprocess.Popen([build("ticks"), "0"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def runs_untraced(pid):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        with open(f"/proc/{pid}/status") as status, open(f"/proc/{pid}/maps") as maps:
            text = status.read()
            if "TracerPid:\t0" in text and "State:\tR" in text:
                return "memfd:backtrail" not in maps.read()
        time.sleep(0.01)
    return False


@pytest.mark.parametrize("leaving", [["detach", "reverse-stepi"], ["record stop"], []], ids=str)
def test_attach_and_leave(busy, source, leaving):
    result = backtrail("debug", *batch([source.record, "break tick", "continue", "continue 3",
                                        "record find tick", *leaving]),
                       "-p", busy.pid, env=source.env)
    assert re.search("tick ran [34] times", result.stdout)
    assert runs_untraced(busy.pid)


@pytest.mark.parametrize("by_command", [False, True], ids=["option", "command"])
def test_an_attached_process_survives_our_being_killed(build, busy, by_command):
    first = ["run", f"attach {busy.pid}"] if by_command else []
    command = [BACKTRAIL, "debug", *batch([*first, "record btrace", "echo go\\n", "continue"]),
               *([build("calls")] if by_command else ["-p", str(busy.pid)])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as debugger:
        assert "go\n" in iter(debugger.stdout.readline, "")
        debugger.kill()
    assert runs_untraced(busy.pid)


def test_sigint_interrupts_a_batch(build):
    command = [BACKTRAIL, "debug", *batch(["run", "backtrace"]), build("ticks"), "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as debugger:
        assert debugger.stdout.readline() == "ready\n"
        debugger.send_signal(signal.SIGINT)
        text = debugger.stdout.read()
    assert "Program received signal SIGINT" in text and frames(text)[-1] == "main"


def test_bad_programs(build, tmp_path):
    elf = build("calls").read_bytes()
    files = {"plain": (elf, 0o600, "not executable"),
             "narrow": (elf[:4] + b"\1" + elf[5:], 0o700, "32-bit"),
             "foreign": (elf[:18] + b"\xb7" + elf[19:], 0o700, "another architecture"),
             "junk": (b"\0junk", 0o700, "Exec format error")}
    causes = {tmp_path / "absent": "No such file", tmp_path: "Is a directory"}
    for name, (content, mode, cause) in files.items():
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(mode)
        causes[tmp_path / name] = cause
    for path, cause in causes.items():
        result = debug(path, "run", check=False)
        assert result.returncode == 1 and cause in result.stderr and str(path) in result.stderr


def test_a_refused_attach_names_the_cause(busy):
    command = [BACKTRAIL, "debug", *batch(["echo go\\n", "continue"]), "-p", str(busy.pid)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        assert "go\n" in iter(first.stdout.readline, "")
        second = backtrail("debug", "-batch", "-p", busy.pid, check=False)
        first.terminate()
    assert second.returncode == 1 and "is tracing it" in second.stderr


BAD_COMMANDS = {
    "frobnicate": 'Undefined command: "frobnicate".  Try "help".',
    "re": 'Ambiguous command "re": record, reverse-continue,',
    "stepi many": 'Invalid number "many".',
    "stepi 99999999999999999999": "Numeric constant too large.",
    "break calls.c:999": 'No line 999 in file "calls.c".',
    "break leaf if x": '"backtrail gdb"',
    "delete 9": "No breakpoint number 9.",
    "thread 9": "Unknown thread 9.",
    "print total": '"backtrail gdb"',
    "x/z 0": 'Undefined output format "z".',
    "x nothing": 'No symbol "nothing" in current context.',
    "info registers bogus": "Invalid register `bogus'",
    "handle SIGNOPE stop": 'Unrecognized signal "SIGNOPE".',
    "set exec-direction sideways": "Valid arguments are forward, reverse.",
    "set record btrace memory-limit 1X": 'Invalid number "1X".',
    "record find nothing": 'Function "nothing" not defined.',
    "call-history /d": "needs a number",
    "record btrace step now": "Invalid argument.",
    "run 'open": "close its quotes",
    "run $(date)": "no shell is run",
    "run < /absent": "/absent: No such file or directory",
    "source /absent": "/absent: No such file or directory",
    "attach x": "Illegal process-id: x.",
}


def test_bad_commands_name_the_cause_and_lose_nothing(build):
    result = debug(build("calls"), "start", "record btrace", "next 3", "info record", *BAD_COMMANDS,
                   "info record", "next", check=False)
    assert result.returncode == 1
    assert [cause for cause in BAD_COMMANDS.values() if cause not in result.stderr] == []
    before, after = re.findall(r"Recorded.*", result.stdout)
    assert before == after and result.stdout.endswith("total += mid(i);\n")


@pytest.mark.parametrize("arguments", [
    [], ["bogus"], ["debug"], ["debug", "-p", "x"], ["debug", "-ex"], ["debug", "--bogus", "true"],
    ["replay"], ["replay", "--cpu", "6", "x"], ["record"], ["record", "--last", "0", "true"],
    ["record", "--all", "--last", "5", "true"], ["record", "--source", "bogus", "true"],
], ids=" ".join)
def test_wrong_usage(arguments):
    result = backtrail(*arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "") and result.stderr


@pytest.mark.parametrize("content", [
    b"break leaf\nrun\nbt\n",
    b"\xef\xbb\xbfbreak leaf\r\nrun\r\nbt",
    b"# first\r\r  BREAK \t leaf \rRun\r\tbt\r",
    "# caf\xe9\r\nbreak leaf\r\nrun\r\nbt\r\n".encode("utf-16"),
    "\ufeffbreak leaf\nrun\nbt".encode("utf-16-be"),
    "# caf\xe9\r\nbreak leaf\r\nrun\r\nbt\r\n".encode("cp1252"),
], ids=["clean", "windows", "untidy", "utf-16", "utf-16-be", "cp1252"])
def test_command_files_as_people_save_them(build, tmp_path, content):
    (tmp_path / "commands").write_bytes(content)
    result = backtrail("debug", "-batch", "-x", tmp_path / "commands", build("calls"))
    assert frames(result.stdout) == ["leaf", "mid", "main"]


@pytest.mark.parametrize("content, cause", [
    (b"start\nbogus\nnext\n", 'commands:2: Undefined command: "bogus"'),
    (b"source commands\n", "nested more than"),
    ("start\n".encode("utf-16-le"), "commands:1: This is not a text file in UTF-8"),
    ("start\n".encode("utf-16")[:-1], "commands is not valid UTF-16"),
    (b"x" * 200000, "at most"),
], ids=["failure", "loop", "unmarked utf-16", "cut utf-16", "long"])
def test_bad_command_files(build, tmp_path, content, cause):
    (tmp_path / "commands").write_bytes(content)
    result = backtrail("debug", "-batch", "-x", "commands", build("calls"), cwd=tmp_path,
                       check=False)
    assert result.returncode == 1 and cause in result.stderr and "for (" not in result.stdout


def test_commands_from_a_pipe(build):
    result = backtrail("debug", "-q", build("calls"), input="break leaf\nrun\n\nbt\nquit 3\nbt\n",
                       check=False)
    assert result.returncode == 3 and frames(result.stdout) == ["leaf", "mid", "main"]


def test_a_pipe_in_utf16_is_not_skipped_in_silence(build):
    result = backtrail("debug", "-q", build("calls"), input="run\n".encode("utf-16-le"), text=False,
                       check=False)
    assert b"UTF-16, use -x" in result.stderr and result.stdout == b""


def test_names_from_the_program_stay_text(build, tmp_path):
    program = tmp_path / "renamed"
    run(need("objcopy"), "-g", "--redefine-sym", "leaf=le\033[2J\naf", build("calls"), program)
    text = debug(program, "start", "record btrace", "break done", "continue", "call-history",
                 "instruction-history 1,30", "record summary", "record goto 20", "backtrace").stdout
    assert "\033" not in text and text.count("le\\033[2J\\012af") > 5


def test_a_closed_pipe_ends_a_listing_quietly(build):
    reader, writer = os.pipe()
    os.close(reader)
    result = debug(build("ticks"), "starti", "record btrace", "continue",
                   "instruction-history 1,9999999", args=[1], stdout=writer)
    os.close(writer)
    assert result.stderr == ""


def test_every_command_has_help_and_is_in_the_manual(build):
    listed = re.findall(r"(?m)^([a-z][a-z -]*?)(?:  |$)", debug(build("calls"), "help all").stdout)
    assert {"record goto", "reverse-finish", "set record btrace on-overflow"} <= set(listed)
    for name, text in zip(listed, sections(build("calls"), *(f"help {name}" for name in listed))):
        assert text.startswith(f"Usage: {name}")

    manual = (TOP / "doc" / "commands.md").read_text()
    sources = r" (soft|step|pt|bts|etm)\b(?! sink)"
    generic = {re.sub(sources, " SOURCE", name).removeprefix("set ") for name in listed}
    assert [name for name in generic if name not in manual] == []

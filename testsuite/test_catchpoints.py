"""Forks: the frames that a child inherits, following it, and catchpoints."""

import platform
import re

import pytest

from remote import SETTINGS, served
from support import backtrail, batch, debug, gdb, need, replay

INHERITED = ["culprit", "in_child", "spawn", "supervise", "main"]


@pytest.fixture(scope="module")
def forker(build):
    return build("forker", "-static")


def functions(backtrace):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) \(", backtrace, re.M)


def record_child(directory, source, *command, options=()):
    result = backtrail("record", "-f", "--on-crash", "--source", source.name, *options, "-o",
                       directory, "--", *command, env=source.env)
    (trail,) = directory.glob("*.trail")
    return trail, result.stderr


def test_a_child_shows_the_frames_that_it_inherited(forker, source, tmp_path):
    trail, report = record_child(tmp_path, source, forker, "crash")
    assert functions(report) == INHERITED
    assert functions(replay(trail, "bt").stdout) == INHERITED
    at_start = replay(trail, "record goto begin", "bt").stdout
    assert functions(at_start)[-4:] == ["split", "spawn", "supervise", "main"]


@pytest.mark.parametrize("options", [(), ("--all",), ("--last", "20")], ids=" ".join)
def test_inherited_frames_that_longjmp_leaves_are_gone(forker, source, tmp_path, options):
    trail, _ = record_child(tmp_path, source, forker, "jump", options=options)
    assert functions(replay(trail, "bt").stdout) == ["culprit", "supervise", "main"]


def test_gdb_lists_the_inherited_frames(forker, source, tmp_path):
    need("gdb")
    trail, _ = record_child(tmp_path, source, forker, "crash")
    output = backtrail("gdb", *SETTINGS, *batch(["bt"]), "--", trail).stdout
    own, _, inherited = output.partition("Callers inherited from the parent process:\n")
    assert functions(own) + re.findall(r" in (\w+) \(", inherited) == INHERITED


def catch_lines(output):
    """What is said of catchpoints, without the process ids and frames, which differ."""
    lines = re.findall(r"(?m)^(?:Thread .* hit )?((?:Temporary c|C)atchpoint \d+ \(.*?\)|"
                       r"\d+ +catchpoint .*|\tcatchpoint .*|Debugger response.*)", output)
    return [re.sub(r"process \d+", "process N", line).split() for line in lines]


SESSIONS = {
    "fork": ("", ["catch fork", "catch vfork", "catch syscall wait4 write", "continue", "continue",
                  "continue", "info breakpoints", "disable 4", "continue"]),
    "vfork": ("vfork", ["catch vfork", "tcatch syscall wait4", "continue", "continue",
                        "info breakpoints", "continue"]),
    "exec": ("exec", ["set follow-fork-mode child", "show follow-fork-mode", "catch exec",
                      "continue", "info breakpoints"]),
    "any": ("done", ["catch syscall", "continue", "continue", "info breakpoints", "delete",
                     "continue"]),
}


@pytest.fixture(scope="module", params=SESSIONS)
def session(request, forker):
    """An argument, commands, and what stock GDB says to them with no server."""
    mode, commands = SESSIONS[request.param]
    native = gdb(forker, "tbreak main", f"run {mode}", *commands).stdout
    assert "catchpoint already hit" in native
    return mode or "plain", commands, catch_lines(native)


def test_the_prompt_says_what_gdb_says(forker, source, session):
    mode, commands, expected = session
    output = debug(forker, "start", source.record, *commands, args=[mode], source=source).stdout
    assert catch_lines(output) == expected


def test_the_prompt_catches_without_a_recording(forker, session):
    mode, commands, expected = session
    assert catch_lines(debug(forker, "start", *commands, args=[mode]).stdout) == expected


def test_the_server_lets_gdb_say_the_same(forker, source, session):
    mode, commands, expected = session
    assert catch_lines("".join(served(forker, *commands, args=[mode], source=source))) == expected


def test_catching_changes_no_history(forker, source):
    def history(*commands):
        output = debug(forker, "start", source.record, "break exit", *commands, "continue",
                       "record instruction-history 1,100000", args=["done"], source=source).stdout
        return re.findall(r"(?m)^\d+\t.*", output)

    plain = history()
    assert any("syscall" in line for line in plain)
    assert history("catch syscall", "continue", "continue") == plain


def test_recording_goes_on_in_the_child(forker, source):
    result = debug(forker, "start", source.record, "catch fork", "break in_child", "continue",
                   "set follow-fork-mode child", "continue", "reverse-finish", "bt", args=["plain"],
                   source=source)
    assert "Breakpoint 3, in_child" in result.stdout
    assert functions(result.stdout) == ["spawn", "supervise", "main"]


def test_next_goes_on_in_the_child(forker, source):
    output = debug(forker, "break split", "run", source.record, "set follow-fork-mode child",
                   "next", "finish", "next", "next", args=["plain"], source=source).stdout
    assert "return pid;" in output and "in_child();" in output


def test_the_parent_of_vfork_is_left_without_traps(forker, source):
    output = debug(forker, "start", source.record, "set follow-fork-mode child", "break in_child",
                   "break waitpid", "break done", "continue", "continue", "reverse-finish", "bt",
                   "continue", "continue", args=["vfork"], source=source).stdout
    assert "Breakpoint 2, in_child" in output and "Breakpoint 4, done" in output
    assert functions(output) == ["main"]
    assert "status 0\n" in output


@pytest.mark.parametrize("mode, function, caller", [("crash", "culprit", "in_child"),
                                                    ("vfork", "done", "main")])
def test_gdb_records_the_child_that_it_follows(forker, source, mode, function, caller):
    answers = served(forker, "set follow-fork-mode child", f"tbreak {function}", "continue",
                     "remove-inferiors 1", "record btrace", f"break {caller}", "reverse-continue",
                     args=[mode], source=source)
    assert f"{function} ()" in answers[2]
    assert re.search(rf"Breakpoint \d, {caller} \(", answers[-1])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="values are recorded only on x86-64")
def test_a_full_recording_catches_and_follows(forker):
    output = debug(forker, "start", "record full", "set follow-fork-mode child", "catch fork",
                   "catch syscall exit_group", "continue", "reverse-stepi", "continue", "continue",
                   "break in_child", "reverse-continue", "bt", args=["plain"]).stdout
    assert "(forked process" in output and "(call to syscall exit_group)" in output
    assert functions(output) == INHERITED[1:]


def test_an_unknown_system_call_is_refused(forker):
    result = debug(forker, "catch syscall write nonesuch", "info breakpoints", check=False)
    assert "Unknown syscall name 'nonesuch'." in result.stderr
    assert "No breakpoints" in result.stdout

"""What leads from a crash to its cause, and what keeps a short history from misleading."""

import re

import pytest

from remote import HISTORY_EDGE
from support import backtrail, batch, debug, gdb, need, replay
from transcript import frames, sections

STATIC = ("-static", "-fno-stack-protector")


def crash(tmp_path, *command):
    """The report and the recording of COMMAND."""
    trail = tmp_path / "crash.trail"
    return backtrail("record", "-o", trail, *command, check=False).stderr, trail


@pytest.fixture
def plugin(build):
    return build("late_library", "-DLIBRARY", "-shared", "-fPIC")


def test_a_call_into_an_unloaded_library(build, plugin, tmp_path):
    report, trail = crash(tmp_path, build("late_library"), plugin, "stale")
    live = debug(build("late_library"), "start", "record btrace", "continue", "backtrace",
                 args=[plugin, "stale"]).stdout
    for text in report, live, replay(trail, "backtrace").stdout:
        assert "main followed a pointer to 0x" in text
        assert f"<plugin_work> in {plugin}, which has been unloaded." in text

    assert replay(trail, "info symbol $pc+1").stdout == f"plugin_work + 1 in {plugin} (unloaded)\n"
    libraries = replay(trail, "info sharedlibrary").stdout
    assert f"{plugin} (unloaded)\n" in libraries and "/libc.so.6\n" in libraries


@pytest.mark.parametrize("how", ["null", "write", "unmapped"])
def test_only_a_bad_call_is_blamed_on_a_pointer(build, tmp_path, how):
    report, _ = crash(tmp_path, build("crash", *STATIC), how)
    assert re.findall(".* followed .*", report) == (
        ["victim followed a null function pointer."] if how == "null" else [])


@pytest.mark.parametrize("calls", [1, 1000000])
def test_a_short_history_says_so(build, tmp_path, calls):
    _, trail = crash(tmp_path, build("crash", *STATIC), "write", calls)
    result = replay(trail, "backtrace", "record find abort", "info record")
    is_short = calls > 1
    assert ("Further callers are older" in result.stderr) == is_short
    assert ("It may have run in the part that was dropped" in result.stderr) == is_short
    assert ('"backtrail record --all" keeps everything' in result.stdout) == is_short


def test_list_begins_at_the_crash(build, tmp_path):
    _, trail = crash(tmp_path, build("crash", *STATIC), "write")
    assert "*(volatile int *)nowhere = 1;" in replay(trail, "list").stdout


def test_info_line_agrees_with_gdb(build):
    commands = ["info line leaf", "info line calls.c:34"]
    assert debug(build("calls"), *commands).stdout == gdb(build("calls"), *commands).stdout


def test_info_line_in_a_caller_is_the_line_of_the_call(build, tmp_path):
    _, trail = crash(tmp_path, build("crash", *STATIC), "write")
    assert 'Line 24 of "crash.c"' in replay(trail, "up", "info line").stdout


def test_no_version_of_a_function_is_listed_twice(build):
    listing = sections(build("indirect"), "start", "break memcpy", "info breakpoints")[-1]
    addresses = re.findall("0x[0-9a-f]+", listing)
    assert len(addresses) == len(set(addresses)) > 1


def test_missing_commands_name_an_alternative(build):
    commands = ["call f()", "bt full", "info frame"]
    errors = debug(build("calls"), *commands, check=False).stderr
    assert errors.count('use "backtrail gdb"') == 2
    assert 'use "frame"' in errors
    assert "not supported" in debug(build("calls"), "help call").stdout


@pytest.mark.parametrize("flags", [[], ["-fno-plt"], ["-static"]], ids=str)
def test_a_breakpoint_on_an_indirect_function(build, tmp_path, flags):
    """It stops where GDB does, whether the call is by name, by pointer or within the library."""
    program = build("indirect", "-Wl,-z,now", *flags)
    commands = ["start", "break strlen", *["continue", "backtrace"] * 3]
    stacks = [frames(text) for text in sections(program, *commands)[3::2]]
    assert [stack[1] for stack in stacks[:2]] == ["by_name", "by_pointer"]
    assert "strdup" in stacks[2][1]
    if not flags:  # GDB 13 needs a PLT slot to learn which version was picked.
        ours, theirs = (re.findall(r"(?m)^#0 +(?:0x\w+ in )?(\w+)", run(program, *commands).stdout)
                        for run in (debug, gdb))
        assert ours == theirs

    backtrail("record", "-o", tmp_path / "t.trail", program)
    callers = frames(replay(tmp_path / "t.trail", "break strlen",
                            *["reverse-continue", "backtrace"] * 3).stdout)
    assert [name for name in callers if name.startswith("by_")] == ["by_pointer", "by_name"]


@pytest.mark.parametrize("calls", [1, 10000])
def test_gdb_says_when_it_has_only_part_of_the_history(build, calls):
    need("gdb")
    result = backtrail("gdb", "-nx", *batch(["continue", "reverse-continue"]), "--",
                       build("crash", *STATIC), "write", calls)
    assert HISTORY_EDGE.search(result.stdout)
    assert ("For older ones" in result.stderr) == (calls > 1)

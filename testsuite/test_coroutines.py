"""Goroutines and coroutines each have their own stack, or one that ends and says so."""

import platform
import re

import pytest

from support import PROGRAMS, backtrail, need, replay, run
from transcript import sections

STOPPED = "Backtrace stopped: the trace does not tell which context was resumed"

only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="stepping is too slow")


def stacks_in(trail):
    rows = backtrail("export", "--format", "folded", trail).stdout.splitlines()
    return {tuple(row.rsplit(" ", 1)[0].split(";")) for row in rows}


def frames_of(backtrace):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", backtrace, re.M)


@pytest.fixture
def go_build(tmp_path):
    def build(source):
        program = tmp_path / source.stem
        run(need("go"), "build", "-o", program, source)
        return program

    return build


@only_x86
@pytest.mark.parametrize("arguments", [(), ("in threads",)])
def test_hand_written_coroutines(build, tmp_path, arguments):
    trail = tmp_path / "t.trail"
    backtrail("record", "--all", "-o", trail, "--", build("own_coroutines", "-pthread"), *arguments)
    stacks = stacks_in(trail)
    assert {stack for stack in stacks if stack[-1].startswith("note_")} == {
        ("ping", "ping_loop", "note_ping"),
        ("pong", "pong_step", "note_pong"),
        ("shared_loop", "note_shared"),
    }
    callers = {stack[-2] for stack in stacks if stack[-1] == "take_turn"}
    assert callers == {"start_thread" if arguments else "main"}
    if arguments:
        return

    known = replay(trail, "break note_ping", "reverse-continue", "backtrace").stdout
    assert frames_of(known) == ["note_ping", "ping_loop", "ping"] and "stopped" not in known
    unknown = replay(trail, "break note_shared", "reverse-continue", "backtrace").stdout
    assert frames_of(unknown) == ["note_shared", "shared_loop"] and STOPPED in unknown


@only_x86
def test_a_listing_of_the_outermost_level_has_every_switch(build, tmp_path):
    trail = tmp_path / "t.trail"
    backtrail("record", "--all", "-o", trail, "--", build("busy_coroutine"))
    listing = replay(trail, "skip system", "set record function-call-history-size 0",
                     "record function-call-history /d1 1").stdout
    assert len(re.findall(r"\ttake_turns$", listing, re.M)) == 20


@only_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_variable_length_array_is_no_switch(build, tmp_path, compiler, level):
    trail = tmp_path / "t.trail"
    program = build("variable_arrays", level, compiler=need(compiler))
    backtrail("record", "-o", trail, "--", program)
    stacks = {stack for stack in stacks_in(trail) if "main" in stack}
    assert len(stacks) == 6 and all("_start" in stack for stack in stacks), stacks


def test_hand_written_coroutines_in_a_live_process(build, source):
    *_, backtrace = sections(build("own_coroutines", "-pthread", "-static"), "start", source.record,
                             "break exit", "continue", "break note_pong", "reverse-continue",
                             "backtrace", source=source)
    assert frames_of(backtrace) == ["note_pong", "pong_step", "pong"]


@only_x86
def test_a_coroutine_that_began_before_the_recording(build):
    *_, backtrace = sections(build("own_coroutines", "-pthread", "-static"),
                             "break note_pong", "run", "record btrace", "delete", "break exit",
                             "continue", "break note_ping", "reverse-continue", "backtrace")
    assert frames_of(backtrace) == ["note_ping", "ping_loop"] and STOPPED in backtrace


@only_x86
def test_the_stack_at_a_go_panic(go_build, tmp_path):
    trail = tmp_path / "t.trail"
    backtrail("record", "--all", "-o", trail, "--",
              go_build(PROGRAMS / "failures" / "goroutines.go"), check=False)
    backtrace = replay(trail, "break runtime.gopanic", "reverse-continue", "backtrace").stdout
    assert frames_of(backtrace)[-3:] == ["main.consume", "main.main", "runtime.main"]
    assert "main.consume () at" in backtrace and "goroutines.go:17" in backtrace
    assert "??" not in backtrace and "stopped" not in backtrace


@only_x86
def test_no_goroutine_has_the_frames_of_another(go_build, tmp_path):
    trail = tmp_path / "t.trail"
    backtrail("record", "--all", "-o", trail, "--", go_build(PROGRAMS / "workers.go"),
              env={"GOMAXPROCS": "4"})
    # A thread that is running when the process exits can lose the end of its trace.
    has_gap = re.search(r"\([1-9]\d* gaps\)", backtrail("info", trail).stdout)
    seen = set()
    for stack in stacks_in(trail):
        ours = [name[5:] for name in stack if re.match(r"main\.(red|green|blue)", name)]
        kinds = {re.match("[a-z]+", name).group() for name in ours}
        assert len(kinds) <= 1, stack
        if ours:
            assert "main.main" not in stack and "runtime.schedule" not in stack, stack
            # Only a recursion or a gap hides who began it.
            assert ours[0].endswith("Main") or ours[0] == "greenDeep" or has_gap, stack
            assert sum(name.endswith("Main") for name in ours) <= 1, stack
        seen |= kinds
    assert seen == {"red", "green", "blue"}

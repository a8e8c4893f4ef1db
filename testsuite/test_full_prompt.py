"""Full recordings and watchpoints at our own prompt, and `backtrail verify`."""

import json
import re
import subprocess

import pytest

from full_recordings import (BOTH_WAYS, MOVES, in_stock_recording, needs_values, record_full,
                             with_altered_read)
from remote import MARK, in_gdb, marked, spawn
from support import BACKTRAIL, TOP, backtrail, debug, replay, run

pytestmark = needs_values

STATE = ["info registers rip rax", "x/wd &total"]
TO_DONE = ["start", "record full", "tbreak done", "continue"]


@pytest.fixture(scope="module")
def ledger(build):
    return build("ledger", "-static")


@pytest.fixture(scope="module")
def crash(build, tmp_path_factory):
    return record_full(build("lost_job", "-pthread"), tmp_path_factory.mktemp("crash"))


def answers(run_commands, subject, *commands, setup=()):
    text = run_commands(subject, *setup, *marked(commands), check=False,
                        stderr=subprocess.STDOUT).stdout
    return text.split(MARK)[1:]


def with_states(commands):
    return [line for command in commands for line in (command, *STATE)]


def states(printed):
    return [re.sub(r"0x7ff[0-9a-f]{9} +\d+", "STACK", registers + total)
            for registers, total in zip(printed[1::3], printed[2::3])]


def watched_values(printed):
    return re.findall(r"(?m)^(?:Old value|New value|Value) = .*", "".join(printed))


@pytest.mark.parametrize("commands", [
    MOVES, ["break interest", *BOTH_WAYS, "finish"], ["watch total", *BOTH_WAYS],
    ["watch total", "reverse-finish", "reverse-next", "reverse-next", "reverse-next", "next"],
], ids=["moves", "break", "watch", "watch-in-steps"])
def test_it_stops_where_gdbs_own_record_full_does(ledger, commands):
    ours = answers(debug, ledger, *with_states(commands), setup=TO_DONE)
    theirs = in_stock_recording(ledger, *with_states(commands))
    assert len(set(states(theirs))) > 1
    assert states(ours) == states(theirs)
    assert watched_values(ours) == watched_values(theirs)


@pytest.mark.parametrize("watch", ["watch total", "rwatch rate", "awatch total"])
@pytest.mark.parametrize("setup", [["start"], [*TO_DONE, "record goto begin"]],
                         ids=["live", "replayed"])
def test_watchpoints_stop_where_gdbs_do_in_a_live_process(ledger, watch, setup):
    commands = [watch, *with_states(["continue"] * 4)]
    ours = answers(debug, ledger, *commands, setup=setup)[1:]
    theirs = in_gdb(["tbreak main", "run"], commands, [ledger])[1:]
    assert states(ours) == states(theirs)
    assert watched_values(ours) == watched_values(theirs) != []


def test_from_the_crash_to_the_store_in_another_thread(crash):
    threads, _, hit, stack, pointer, listed = answers(
        replay, crash, "info threads", "watch the_job,8", "reverse-continue", "backtrace",
        "x/a &the_job", "info watchpoints")
    assert threads.count("(exited)") == 2
    assert re.search(r'Thread 3 "lost_job" hit Hardware watchpoint 1: the_job,8\n\nOld value = 0\n',
                     hit)
    assert "job->total = NULL;" in hit
    assert re.findall(r"(\w+) \(\)", stack)[:3] == ["finish", "work", "start_thread"]
    assert "<sum>" in pointer
    assert "hw watchpoint" in listed and "already hit 1 time" in listed


def test_all_threads_move_together(crash):
    _, *stops, _, _, threads = answers(replay, crash, "break finish", "reverse-continue",
                                       "reverse-continue", "tbreak talk", "reverse-continue",
                                       "info threads")
    assert sorted(re.findall(r'Thread (\d) "lost_job" hit', "".join(stops))) == ["2", "3"]
    assert threads.count("(not started)") == 2


@pytest.mark.parametrize("stop", ["break *last_of_turn", "break *first_of_turn", "watch count"])
def test_no_hit_is_missed_where_threads_hand_over(build, tmp_path, stop):
    trace = record_full(build("take_turns", "-pthread"), tmp_path)
    *_, back, _, both = answers(replay, trace, stop, "ignore 1 1000", "reverse-continue",
                                "info breakpoints", "continue", "info breakpoints")
    assert "already hit 12 times" in back and "already hit 24 times" in both


def test_it_goes_back_through_an_exec(build, ledger, tmp_path):
    trace = record_full(build("execs", "-pthread"), tmp_path, ledger)
    *_, stack, argument = answers(replay, trace, "break before_exec", "reverse-continue",
                                  "backtrace", "x/s $rdi")
    assert re.findall(r"(\w+) \(\)", stack) == ["before_exec", "main"]
    assert f'"{ledger}"' in argument


def test_lost_values_are_unavailable_with_their_cause(crash, tmp_path):
    trace, cause = with_altered_read(crash, tmp_path)
    _, stop, memory, register, stack = answers(replay, trace, "break count_signal",
                                               "reverse-continue", "x/s &message",
                                               "info registers rdi", "backtrace")
    assert re.search(rf"unavailable at instructions \d+ to \d+ of thread 1: {cause}", stop)
    assert "<unavailable>" in memory and "<unavailable>" in register and "talk ()" in stack

    _, passed, start = answers(replay, trace, "watch message", "reverse-continue",
                               "reverse-continue")
    assert "Watchpoints cannot be checked" in passed and "No more reverse-execution" in start

    report = backtrail("verify", trace, check=False)
    assert report.returncode == 1
    assert re.search(rf"Thread 1 has no values at instructions \d+ to \d+: {cause}", report.stdout)


def test_signals_are_reported_going_forward(crash):
    _, first, second, end, _, _, silent = answers(
        replay, crash, "record goto begin", "continue", "continue", "continue",
        "handle SIGUSR1 noprint", "record goto begin", "continue")
    assert "signal SIGUSR1" in first and "signal SIGSEGV" in second
    assert "No more reverse-execution history" in end
    assert "signal SIGSEGV" in silent and "SIGUSR1" not in silent


def test_a_live_process_goes_back_and_runs_on(ledger, tmp_path):
    trace = tmp_path / "part.trail"
    printed = answers(debug, ledger, "break book", "continue", "continue", "reverse-continue",
                      "x/wd &total", "info record", "delete", "continue", "x/wd &total",
                      f"record save {trace}", "continue", "x/wd &total", "tbreak book",
                      "reverse-continue", "x/wd &total", setup=["start", "record full"])
    totals = [int(text.split()[-1]) for text in printed if "<total>:" in text]
    assert totals == [0, 16, 160, 96]
    assert "record-full" in printed[5] and "Replay in progress" in printed[5]
    assert "exited normally" in printed[10]
    assert replay(trace, "x/wd &total").stdout.split()[-1] == "16"


def test_the_limit_stops(ledger):
    *_, stop, info = answers(
        debug, ledger, "start", "record full", "set record full insn-number-max 50",
        "set record full stop-at-limit on", "continue", "info record")
    assert "stopped by user" in stop
    assert "Recorded 50 instructions" in info


def test_without_values_a_watchpoint_says_what_it_needs(ledger, tmp_path):
    *_, back = answers(debug, ledger, "start", "record", "next 3", "watch total",
                       "reverse-continue")
    assert 'Watchpoint 2 cannot stop this replay: that needs "record full"' in back

    backtrail("record", "-o", tmp_path / "plain.trail", "--", ledger)
    assert "record full" in replay(tmp_path / "plain.trail", "watch total", check=False).stderr


@pytest.mark.parametrize("what, complaint", [
    ("", "Argument required"), ("total,0", "from 1 to 64"), ("total,65", "from 1 to 64"),
    ("*pointer", "no expression evaluator"), ("nothing", "nothing"), ("total if 1", "if 1"),
])
def test_a_bad_watchpoint_is_refused(ledger, what, complaint):
    refusal, listed = answers(debug, ledger, f"watch {what}", "info breakpoints", setup=["start"])
    assert complaint in refusal and "No breakpoints" in listed


def test_ctrl_c_leaves_a_usable_position(build, tmp_path):
    trace = record_full(build("long_call"), tmp_path, "10000000")
    child = spawn(BACKTRAIL, "replay", "-q", trace, env={"TERM": "xterm"})
    child.expect_exact("(backtrail) ")
    child.sendline("reverse-stepi 1000000000")
    child.expect("Stepping")
    child.sendintr()
    child.expect("Replay interrupted|Quit")
    child.sendline("info registers rsp")
    child.expect(r"rsp +0x7f")
    child.sendline("quit")
    child.wait()


def test_the_demo_finds_the_store():
    text = run(TOP / "doc" / "demo" / "run.sh", env={"BACKTRAIL": str(BACKTRAIL)}).stdout
    assert re.search(r'(?s)"-Cholmondeley".*Old value = 45.*<greet_all\+\d+>.*"Bartholomew', text)


def test_verify(crash, ledger, tmp_path):
    counted = json.loads(backtrail("info", "--json", crash).stdout)
    total = sum(thread["instructions"] for thread in counted["threads"])
    assert json.loads(backtrail("verify", "--json", crash).stdout) == {
        "instructions": total, "verified": total, "lost": []}
    assert backtrail("verify", crash).stdout.startswith(f"Verified all {total} instructions")

    backtrail("record", "-o", tmp_path / "plain.trail", "--", ledger)
    refusal = backtrail("verify", tmp_path / "plain.trail", check=False)
    assert refusal.returncode == 1 and "record --full" in refusal.stderr

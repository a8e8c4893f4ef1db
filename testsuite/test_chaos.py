"""Chaos mode brings out races, and a full recording shows the order in which threads ran."""

import re
import signal
import subprocess
import sys

import pytest

from full_recordings import assert_verified, in_our_gdb, needs_values, record_full
from remote import in_gdb, through_pipe
from support import BACKTRAIL, PROGRAMS, TIMEOUT, backtrail, debug, info, need, replay, run

pytestmark = needs_values

RACES = sorted(path.stem for path in (PROGRAMS / "races").glob("*.c"))
# Far more than a race takes, so that bad luck does not fail the test. The benchmark counts runs.
MOST_RUNS = 500
ALL_TURNS = ["set record function-call-history-size unlimited", "record thread-history"]
ROW = re.compile(r"^(=>|  ) thread (\d+)\tinst (\d+),(\d+)", re.MULTILINE)


def record_chaos(trail, seed, *command):
    return backtrail("record", "--full", f"--chaos={seed}", "-o", trail, "--", *command,
                     check=False)


def turns_in(text):
    return [tuple(map(int, row[1:])) for row in ROW.findall(text)]


def addresses(trail, thread):
    listing = backtrail("export", "--format", "addresses", "--thread", thread, trail).stdout
    return [int(word, 16) for word in listing.split()]


@pytest.fixture(scope="module")
def alternating(build, tmp_path_factory):
    """The program, its recording and its output."""
    program = build("full/alternating", "-pthread", "-no-pie")
    trail = tmp_path_factory.mktemp("chaos") / "alternating.trail"
    return program, trail, record_chaos(trail, 7, program).stdout.strip()


@pytest.mark.parametrize("race", [race if race == "lock_order" else
                                  pytest.param(race, marks=pytest.mark.long) for race in RACES])
def test_a_race_goes_wrong_and_replays(build, tmp_path, race):
    program, trail = build(f"races/{race}", "-pthread"), tmp_path / "race.trail"
    statuses = (record_chaos(trail, seed, program).returncode for seed in range(MOST_RUNS))
    assert next(filter(None, statuses), None) == 128 + signal.SIGABRT
    assert_verified(trail)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long)
                                       for seed in range(2, 9))])
def test_blocking_calls_and_robust_mutexes_still_work(build, tmp_path, seed):
    trail = tmp_path / "races.trail"
    assert record_chaos(trail, seed, build("full/races", "-pthread")).returncode == 0
    assert_verified(trail)


def test_the_listed_order_is_the_one_that_the_program_saw(alternating):
    program, trail, output = alternating
    code = run(need("objdump"), "-d", "--disassemble=append", program).stdout
    claim = int(re.search(r"(\w+):.*lock xadd", code)[1], 16)
    ran = {thread: addresses(trail, thread) for thread in (1, 2, 3)}
    turns = turns_in(replay(trail, *ALL_TURNS).stdout)

    assert len(output) == 400
    assert output == "".join(str(thread) * ran[thread][first - 1:last].count(claim)
                             for thread, first, last in turns)
    assert all(one[0] != other[0] for one, other in zip(turns, turns[1:]))
    for thread, history in ran.items():
        own = [turn[1:] for turn in turns if turn[0] == thread]
        assert [first for first, _ in own] == [1] + [last + 1 for _, last in own[:-1]]
        # The values end before the call that ends the process.
        assert own[-1][1] == len(history) - (thread == 1)
    assert f"Recorded {len(turns)} turns of 3 threads." in replay(trail, "info record turns").stdout


def test_pages_of_turns_follow_the_replay_position(alternating):
    trail = alternating[1]
    turns = turns_in(replay(trail, *ALL_TURNS).stdout)
    thread, _, last = turns[2]
    output = replay(trail, "set record function-call-history-size 2", f"thread {thread}",
                    f"record goto {last}", "record thread-history", "record thread-history -",
                    "info record turns").stdout
    assert turns_in(output) == turns[2:4] + turns[:2]
    assert [row[0] for row in ROW.findall(output)] == ["=>", "  ", "  ", "  "]
    assert "In turn 3." in output


def test_gdb_shows_the_seed_and_the_turns(alternating):
    trail = alternating[1]
    state, counts, turns = in_our_gdb(trail, "info record", "info record turns",
                                      "record thread-history")
    assert "Chaos seed: 7.\n" in state and "turns of 3 threads." in counts
    assert turns_in(turns) == turns_in(replay(trail, *ALL_TURNS).stdout)[-10:]


def test_a_drawn_seed_is_shown_and_kept_by_each_process(tmp_path):
    result = backtrail("record", "--full", "--chaos", "-f", "-o", tmp_path, "--", "sh", "-c",
                       "/bin/true; /bin/true")
    seeds = [info(trail)["facts"]["chaos seed"] for trail in tmp_path.glob("*.trail")]
    assert len(seeds) > 1 and set(seeds) == {re.search(r"chaos seed is (\d+)", result.stderr)[1]}


def test_without_chaos_there_are_turns_but_no_seed(build, tmp_path):
    trail = record_full(build("full/alternating", "-pthread", "-no-pie"), tmp_path)
    output = replay(trail, "info record", *ALL_TURNS).stdout
    assert "seed" not in output and {turn[0] for turn in turns_in(output)} == {1, 2, 3}


def test_at_the_prompt_breakpoints_and_steps_work(alternating):
    result = debug(alternating[0], "set record full chaos 12", "show record full chaos", "start",
                   "record full", "break append", "continue", "continue", "delete", "next", "next",
                   "break puts", "continue", "info record", "x/d &count", "record stop",
                   "set record full chaos off", "record full", "next", "info record")
    assert "Chaos mode is on, with the seed 12." in result.stdout
    assert result.stdout.count("hit Breakpoint 2, ") == 2
    assert result.stdout.count("Chaos seed") == 1 and "Chaos seed: 12." in result.stdout
    assert "<count>:\t400" in result.stdout


def test_the_server_takes_a_seed(alternating):
    program = alternating[0]
    setup = [through_pipe("--full", "--chaos=5", "-", program), "break puts", "continue"]
    state, turns = in_gdb(setup, ["monitor info record", "monitor record thread-history"],
                          [program])
    assert "Chaos seed: 5." in state and turns_in(turns)[-1][0] == 1


def test_gdb_can_turn_it_on_in_mid_run(alternating):
    answers = in_our_gdb(alternating[0], "start", "monitor set record full chaos 9", "record full",
                         "next", "info record")
    assert "Chaos seed: 9." in answers[-1]


@pytest.mark.long
def test_a_window_of_a_process_that_is_joined(tmp_path):
    trail = tmp_path / "joined.trail"
    script = ("import sys, threading\n"
              "def work(): print(flush=True); sys.stdin.readline(); sum(range(3000000))\n"
              "threading.Thread(target=work).start(); work()")
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as program:
        assert program.stdout.read(2) == b"\n\n"
        command = [BACKTRAIL, "record", "--full", "--chaos=3", "--last", "1000000", "-o", trail,
                   "-p", str(program.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as recorder:
            assert b"recording process" in recorder.stderr.readline()
            program.stdin.close()
            recorder.communicate(timeout=TIMEOUT)
    assert (program.returncode, recorder.returncode) == (0, 0)
    assert_verified(trail)
    assert turns_in(replay(trail, *ALL_TURNS).stdout)


@pytest.mark.parametrize("words, message", [
    (["record", "--chaos", "true"], "--chaos needs --full"),
    (["record", "--full", "--chaos=often", "true"], "--chaos: "),
    (["serve", "--chaos", "-", "true"], "--chaos needs --full"),
    (["serve", "--c", "6/85", "-", "true"], "input options need --trace"),
], ids=["no values", "bad seed", "no values in the server", "--c is still --cpu"])
def test_refusals(words, message):
    result = backtrail(*words, check=False)
    assert result.returncode == 2 and message in result.stderr


def test_a_history_without_values_has_no_turns(tmp_path):
    backtrail("record", "-o", tmp_path / "true.trail", "true")
    result = replay(tmp_path / "true.trail", "record thread-history", check=False)
    assert "Only a full recording has the order" in result.stderr

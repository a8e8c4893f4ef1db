"""Stops, steps, breakpoints and switching at random change neither a program nor its history."""

import os
import platform

import pytest

from stress_driver import SOFT, STEP, record
from support import need, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are x86-64")

LONG_SEEDS = range(2, 2 + int(os.environ.get("BACKTRAIL_STRESS_SEEDS", "4")))
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in LONG_SEEDS)]
FLAGS = ("-pthread", "-Wl,-z,now")
ENDLESS = 10**9
NEVER_TUNED = ["-u", 1]
TUNED_AT_EVERY_STOP = ["-u", 2]


def effort(seed):
    """By how much the work is multiplied: the bulk of it is for `make check-long`."""
    return 5 if seed in LONG_SEEDS else 1


def stressed(program, *arguments, seed, actions=ENDLESS, options=(), **more):
    return record(SOFT, program, *arguments, options=["-r", seed, "-n", actions, *options], **more)


@pytest.mark.parametrize("name", ["churn", "rewritten_code", "handler_context", "wild_jumps"])
@pytest.mark.parametrize("seed", SEEDS)
def test_histories_equal_steps(build, name, seed):
    program = build(f"guest/{name}", *FLAGS)
    truth = record(STEP, program)
    for options in ([], TUNED_AT_EVERY_STOP):
        recording = stressed(program, seed=seed, options=options)
        assert (recording.status, recording.output) == (0, truth.output)
        assert recording.addresses == truth.addresses

    # Nothing runs while recording is off, so the pieces make up the whole.
    pieces = stressed(program, seed=seed, options=["-t"])
    assert (pieces.status, pieces.output) == (0, truth.output)
    assert [line for _, lines in pieces.histories for line in lines] == truth.addresses


@pytest.mark.parametrize("seed", SEEDS)
def test_many_stops_at_full_speed(build, seed):
    """Too long to single-step: it is compared with a calm recording, by count and hash."""
    program, turns = build("guest/churn", *FLAGS), 600_000 * effort(seed)
    calm = record(SOFT, program, turns, options=["-d", *NEVER_TUNED])
    recording = stressed(program, turns, seed=seed, actions=500 * effort(seed),
                         options=["-d", "-b", 4096])
    assert recording.output == calm.output == run(program, turns).stdout
    assert recording.addresses == calm.addresses
    assert recording.actions > 200 * effort(seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("options", [[], TUNED_AT_EVERY_STOP], ids=["when hot", "at every stop"])
def test_tuning_a_real_program(seed, options):
    job = ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 15000) "
           "SELECT count(DISTINCT printf('%x', i * i % 9973)) FROM n")
    # With no start-up file, and so no look at the password file through whatever serves it.
    command = [need("sqlite3"), "-init", "/dev/null", ":memory:", job]
    calm = record(SOFT, *command, options=["-d", *NEVER_TUNED], start=None)
    tuned = stressed(*command, seed=seed, actions=300, options=["-d", *options], start=None)
    assert tuned.output == calm.output == run(*command).stdout
    assert tuned.addresses == calm.addresses


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stop_that_overtakes_a_fault(build, seed):
    recording = stressed(build("guest/fault_addresses", *FLAGS), 1000, seed=seed, options=["-d"])
    assert recording.status == 0, recording.notices


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ending", ["exit", "exec", "exit alone", "exec alone"])
def test_threads_are_killed_in_the_midst_of_everything(build, seed, ending):
    program = build("guest/turmoil", "-pthread", "-static")
    for actions in (0, 0, 0, 100, ENDLESS):
        recording = stressed(program, *ending.split(), seed=seed, actions=actions, options=["-d"])
        assert (recording.status, recording.notices) == (0, "")


@pytest.mark.parametrize("seed", SEEDS)
def test_switching_a_real_program(seed):
    turns = 12000 * effort(seed)
    command = ["/bin/sh", "-c", f"i=0; while [ $i -lt {turns} ]; do i=$((i+1)); done; echo $i"]
    # On a busy machine the program gets further between two switches.
    switches = 0
    while switches < 20 * effort(seed):
        recording = stressed(*command, seed=seed, actions=2000, options=["-d", "-t"], start=None)
        assert (recording.status, recording.output) == (0, f"{turns}\n")
        assert len(recording.histories) > 1 and not recording.gaps
        switches += len(recording.histories) - 1


@pytest.mark.parametrize("seed", SEEDS)
def test_switching_threads_that_come_and_go(build, seed):
    program = build("guest/many_threads", *FLAGS)
    recording = stressed(program, 300, 3, seed=seed, actions=1000, options=["-d", "-t"])
    assert recording.status == 0 and not recording.gaps, recording.notices

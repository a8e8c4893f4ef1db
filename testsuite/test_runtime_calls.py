"""The runtime starts threads and returns from signal handlers by itself, and nothing shows it."""

import itertools
import os
import platform
import signal
import subprocess

import pytest

from stress_driver import SOFT, STEP, record
from support import BACKTRAIL, TIMEOUT, TOOLS, backtrail, debug, replay, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are x86-64")

FLAGS = ("-pthread", "-Wl,-z,now")
PROGRAMS = ["handler_returns", "thread_starts"]
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 10))]


def paths(recording):
    """A call that a stop has interrupted may show again where it is restarted."""
    return {thread: [address for address, _ in itertools.groupby(lines)]
            for thread, lines in recording.histories}


@pytest.mark.parametrize("name", PROGRAMS)
def test_histories_equal_steps(build, name):
    program = build(f"guest/{name}", *FLAGS)
    translated, stepped = record(SOFT, program), record(STEP, program)
    assert (translated.status, translated.output) == (0, run(program).stdout), translated.notices
    assert paths(translated) == paths(stepped)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_stops_change_nothing(build, name, seed):
    program, rounds = build(f"guest/{name}", *FLAGS), 20 if seed == 1 else 100
    calm = record(SOFT, program, rounds)
    recording = record(SOFT, program, rounds, options=["-r", seed, "-n", 10**9, "-b", 4096])
    assert (recording.status, recording.output) == (0, calm.output), recording.notices
    assert paths(recording) == paths(calm)


@pytest.mark.parametrize("kind", ["raise", "churn"])
def test_no_stop_is_asked_for(build, kind):
    def requests(count):
        log = backtrail("record", "--source", "soft", "--on-crash", "--", build("cliffs", *FLAGS),
                        kind, count, env={"BACKTRAIL_LOG": "translate"}).stderr
        return log.count("needs a stop, for reason 3")

    assert 0 < requests(100) < requests(2) + 10


def test_each_return_from_a_handler_is_marked(build, tmp_path):
    backtrail("record", "--source", "soft", "-o", tmp_path / "trace", "--",
              build("guest/handler_returns", *FLAGS))
    lines = replay(tmp_path / "trace", "record instruction-history 1,1000000").stdout.splitlines()
    before = [line for line, after in zip(lines, lines[1:]) if "[return from handler]" in after]
    assert len(before) == sum("[signal handler for" in line for line in lines) == 3 * 8
    assert all("syscall" in line for line in before)


def test_no_watchpoint_is_set_off(build):
    result = debug(build("guest/thread_starts", *FLAGS), "start", "record btrace soft",
                   "rwatch arguments,8", "continue")
    assert "exited normally" in result.stdout


# A turn of the program's loop takes about 40 requests, and the first few hundred set up.
@pytest.mark.parametrize("requests", [
    count if count % 8 == 0 else pytest.param(count, marks=pytest.mark.long)
    for count in range(600, 648)])
def test_the_tracer_may_be_killed_meanwhile(build, compile_once, requests):
    preload = compile_once("gcc", TOOLS / "killed_at_ptrace.c",
                           ("-shared", "-fPIC", "-D_GNU_SOURCE"))
    with subprocess.Popen([build("guest/thread_starts", *FLAGS), "0"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as busy:
        assert busy.stdout.readline() == "busy\n"
        done = subprocess.run(
            [BACKTRAIL, "record", "--source", "soft", "--on-crash", "-p", str(busy.pid)],
            env={**os.environ, "LD_PRELOAD": str(preload), "KILLED_AT_PTRACE": str(requests),
                 "ASAN_OPTIONS": "verify_asan_link_order=0"}, timeout=TIMEOUT, check=False)
        assert done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
        assert busy.communicate(timeout=TIMEOUT)[0] == "done\n"
        assert busy.returncode == 0

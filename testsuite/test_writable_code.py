"""Code that is rewritten or remapped, whether its pages are watched or it is compared."""

import os
import platform
import select
import signal
import subprocess
from pathlib import Path

import pytest

from remote import START, served
from stress_driver import SOFT, STEP, record
from support import BACKTRAIL, TIMEOUT, batch, eventually, need, run
from test_guest import FLAGS, assert_native
from test_leaving import has_our_memory, tracer_of

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are x86-64")

LOGGING = {"BACKTRAIL_LOG": "translate"}


@pytest.fixture
def guest(build):
    return lambda name: build(f"guest/{name}", *FLAGS)


@pytest.fixture(params=["watched", "compared"])
def wrapper(request):
    """Without CAP_SYS_PTRACE, pages cannot be watched."""
    if request.param == "watched":
        return []
    if os.geteuid():
        pytest.skip("there is no privilege to drop")
    return [need("setpriv"), "--bounding-set", "-all"]


@pytest.mark.parametrize("name, arguments", [
    ("kernel_writes_code", ()), ("kernel_writes_code", ("seek",)), ("neighbouring_code", ()),
    ("reloaded_code", ()), ("resized_code", ()), ("rewritten_code", ())])
def test_soft_and_step_agree(guest, wrapper, name, arguments):
    program = guest(name)
    translated = record(SOFT, program, *arguments, wrapper=wrapper)
    assert_native(translated, program, *arguments)
    assert translated.addresses == record(STEP, program, *arguments).addresses


@pytest.mark.parametrize("name", ["shared_rewriting", "self_rewriting_threads"])
def test_other_tasks_rewrite_code(guest, wrapper, name):
    program = guest(name)
    assert_native(record(SOFT, program, wrapper=wrapper), program)


@pytest.mark.parametrize("start", ["main", "use_descriptor"])
def test_the_program_has_a_userfaultfd(guest, start):
    program = guest("own_userfaultfd")
    assert_native(record(SOFT, program, start=start), program)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long)
                                       for seed in range(2, 10))])
def test_stops_around_changes_of_mappings_change_nothing(guest, seed):
    program, turns = guest("reloaded_code"), 200
    recording = record(SOFT, program, turns, options=["-r", seed, "-n", 10**9, "-b", 4096])
    assert_native(recording, program, turns)
    assert recording.addresses == record(SOFT, program, turns).addresses


def test_changes_of_mappings_need_no_stop(guest):
    def stops(turns):
        return run(BACKTRAIL, "record", "--source", "soft", "--on-crash", "--",
                   guest("reloaded_code"), turns, env=LOGGING).stderr.count("needs a stop")

    assert stops(100) < stops(2) + 10


def test_more_code_than_the_runtime_can_list(guest):
    assert record(SOFT, guest("scattered_code"), options=["-d"]).status == 0


def test_a_superblock_that_rewrites_itself(guest):
    log = run(BACKTRAIL, "record", "--source", "soft", "--on-crash", "--", guest("hot_rewritten"),
              env=LOGGING).stderr
    if "cannot be watched" in log:
        pytest.skip("userfaultfd is not allowed")
    assert "write to" in log and "is busy" in log


def test_the_user_writes_a_watched_page(guest):
    setup = [*START, "break before_write", "continue"]
    *_, ending = served(guest("rewritten_by_user"), "set var page[1] = 5", "continue", setup=setup)
    assert "exited with code 05" in ending


def answer(process, digit):
    process.stdin.write(digit)
    return process.stdout.read(1)


def rewrite_after_signal(process, pid, number):
    """The program of PID rewrites its code once its tracer has died of signal NUMBER."""
    eventually(lambda: answer(process, b"1") == b"1" and has_our_memory(pid))
    # After these it has no miss left, at which it would leave the cache.
    assert [answer(process, b"-") for _ in range(3)] == [b"1"] * 3
    tracer = os.pidfd_open(tracer_of(pid))
    signal.pidfd_send_signal(tracer, number)
    assert select.select([tracer], [], [], TIMEOUT)[0]
    os.close(tracer)
    return answer(process, b"2")


def start(*command):
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def test_an_attached_program_sees_its_writes_when_we_are_killed(guest):
    with start(guest("rewrites_on_input")) as process:
        assert process.stdout.read(1) == b"0"
        with start(BACKTRAIL, "debug", "-p", str(process.pid),
                   *batch(["record btrace soft", "continue"])) as debugger:
            try:
                assert rewrite_after_signal(process, process.pid, signal.SIGKILL) == b"2"
            finally:
                debugger.kill()
        process.stdin.close()
        assert process.wait(TIMEOUT) == 0


def test_a_started_program_sees_its_writes_when_we_crash(guest):
    with start(need("prlimit"), "--core=0", BACKTRAIL, "record", "--source", "soft", "--on-crash",
               "--", guest("rewrites_on_input")) as recorder:
        assert recorder.stdout.read(1) == b"0"
        pid = int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())
        assert rewrite_after_signal(recorder, pid, signal.SIGABRT) == b"2"

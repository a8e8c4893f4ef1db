"""A busy process with several threads outlives our leaving, however we leave."""

import os
import platform
import signal
import subprocess
from pathlib import Path

import pytest

from support import BACKTRAIL, TIMEOUT, TOOLS, backtrail, batch, eventually

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it translates x86-64")


@pytest.fixture
def busy(build):
    with subprocess.Popen([build("guest/busy_threads", "-pthread")], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "busy\n"
        yield process
        process.kill()


def tracer_of(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("TracerPid:")[1].split()[0])


def has_our_memory(pid):
    return "memfd:backtrail" in Path(f"/proc/{pid}/maps").read_text()


def assert_finishes(process):
    assert process.communicate(timeout=TIMEOUT)[0] == "done 1.5\n"
    assert process.returncode == 0


@pytest.mark.parametrize("leaving", ["detach", "record stop"])
def test_our_mappings_are_gone(busy, leaving):
    backtrail("debug", "-p", busy.pid,
              *batch(["record btrace soft", "break fibonacci", "continue 50", "delete", leaving]))
    assert not tracer_of(busy.pid) and not has_our_memory(busy.pid)
    assert_finishes(busy)


@pytest.mark.parametrize("overflow", ["restart", "drain"])
@pytest.mark.parametrize("victim", ["what the user started", "the tracer itself"])
def test_an_attached_process_carries_on(busy, victim, overflow):
    commands = [f"set record btrace on-overflow {overflow}", "record btrace soft", "continue"]
    with subprocess.Popen([BACKTRAIL, "debug", "-p", str(busy.pid), *batch(commands)],
                          stdout=subprocess.DEVNULL) as debugger:
        try:
            # The shared section, and two mappings for each busy thread that runs from the cache.
            eventually(lambda: Path(f"/proc/{busy.pid}/maps").read_text().count("rw-s") >= 7)
            tracer = tracer_of(busy.pid)
            assert tracer
            if victim == "the tracer itself":
                os.kill(tracer, signal.SIGKILL)
        finally:
            debugger.kill()
    eventually(lambda: not tracer_of(busy.pid))
    assert victim == "the tracer itself" or not has_our_memory(busy.pid)
    assert_finishes(busy)


def blocked_signals(pid):
    return {status.read_text().split("SigBlk:")[1].split()[0]
            for status in Path(f"/proc/{pid}/task").glob("*/status")}


# The first requests are those of two injected calls, and the later ones set up each thread.
@pytest.mark.parametrize("requests", [
    count if count <= 16 or count % 23 == 0 else pytest.param(count, marks=pytest.mark.long)
    for count in range(1, 140)])
def test_the_tracer_may_be_killed_while_it_sets_up(busy, compile_once, requests):
    preload = compile_once("gcc", TOOLS / "killed_at_ptrace.c",
                           ("-shared", "-fPIC", "-D_GNU_SOURCE"))
    blocked = blocked_signals(busy.pid)
    done = subprocess.run(
        [BACKTRAIL, "debug", "-p", str(busy.pid), *batch(["record btrace soft", "continue"])],
        env={**os.environ, "LD_PRELOAD": str(preload), "KILLED_AT_PTRACE": str(requests),
             "ASAN_OPTIONS": "verify_asan_link_order=0"},
        stdout=subprocess.DEVNULL, timeout=TIMEOUT, check=False)
    assert done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    eventually(lambda: blocked_signals(busy.pid) == blocked)
    assert_finishes(busy)


def test_a_launched_program_ends_with_us(build):
    command = [BACKTRAIL, "record", "--on-crash", "--", build("guest/busy_threads", "-pthread")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline() == b"busy\n"
        recorder.kill()
        assert recorder.stdout.read() == b""

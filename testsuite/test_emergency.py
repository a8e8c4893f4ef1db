"""A failed assertion or a crash of ours lets the program go, and it finishes correctly."""

import resource
import signal
import subprocess
import time

import pytest

from support import BACKTRAIL, IS_SANITIZED, SOURCES, TIMEOUT, batch

RECORDINGS = {"none": [], **{source.name: [source.record] for source in SOURCES if not source.env}}
# One is still to be reached when we die. The threads cross the other all the time.
BREAKPOINTS = {"ahead": ["break strtod"], "hot": ["break fibonacci", "ignore 3 1000000000"]}


def forbid_core_dumps():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def assert_outlives_us(command, ready, fatal_signal):
    with subprocess.Popen([BACKTRAIL, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, preexec_fn=forbid_core_dumps) as tracer:
        try:
            assert ready in iter(tracer.stdout.readline, "")
            # A thread cannot be rescued while we make a system call in it, as we do at its start.
            tracer.stdin.write("?")
            tracer.stdin.flush()
            assert "still busy\n" in iter(tracer.stdout.readline, "")
            time.sleep(0.05)
            tracer.send_signal(fatal_signal)
            assert tracer.wait(TIMEOUT) == -fatal_signal
            # The program has inherited both pipes, and finishes when its input ends.
            assert tracer.communicate(timeout=TIMEOUT)[0].endswith("done 1.5\n")
        finally:
            tracer.kill()


@pytest.mark.parametrize("breakpoint", BREAKPOINTS)
@pytest.mark.parametrize("recording", RECORDINGS)
def test_a_failed_assertion_at_the_prompt(build, recording, breakpoint):
    commands = ["start", "tbreak read", "continue", *RECORDINGS[recording],
                *BREAKPOINTS[breakpoint], r"echo ready\n", "continue"]
    assert_outlives_us(["debug", *batch(commands), build("guest/busy_threads", "-pthread")],
                       "ready\n", signal.SIGABRT)


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer handles SIGSEGV")
def test_a_crash_of_the_recorder(build, tmp_path):
    assert_outlives_us(["record", "--all", "-o", tmp_path / "busy.trail", "--",
                        build("guest/busy_threads", "-pthread")], "busy\n", signal.SIGSEGV)

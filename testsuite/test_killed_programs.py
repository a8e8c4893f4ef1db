"""SIGKILL may reach a program after any of our ptrace requests."""

import itertools
import signal

import pytest

from full_recordings import assert_verified, needs_values
from support import TOOLS, backtrail, info

pytestmark = needs_values

KILLED = 128 + signal.SIGKILL
STRIDES = [29, pytest.param(1, marks=pytest.mark.long)]


@pytest.fixture
def record_until(compile_once):
    preload = compile_once("gcc", TOOLS / "killed_at_ptrace.c",
                           ("-shared", "-fPIC", "-D_GNU_SOURCE"))

    def record(requests, *arguments):
        return backtrail("record", *arguments, check=False,
                         env={"LD_PRELOAD": str(preload), "KILLS_AT_PTRACE": str(requests),
                              "BACKTRAIL_NO_CACHE": "1"})

    return record


@pytest.mark.parametrize("stride", STRIDES)
def test_values_that_have_begun_are_kept(build, record_until, tmp_path, stride):
    command = [build("server", "-pthread", "-O1"), 1, 1, 1, 1001, "exit"]
    verified = 0
    for requests in itertools.count(stride, stride):
        trail = tmp_path / f"{requests}.trail"
        result = record_until(requests, "--full", "-o", trail, "--", *command)
        if result.returncode == 0:
            break
        if not verified and not (trail.exists() and info(trail).get("values")):
            continue
        assert result.returncode == KILLED, result.stderr
        if info(trail)["threads"][0]["instructions"] > 1:
            verified += assert_verified(trail)
    assert verified


@pytest.mark.parametrize("stride", STRIDES)
def test_a_job_s_helper_is_killed_in_silence(record_until, tmp_path, stride):
    outputs = set()
    for requests in range(stride, 350, stride):
        result = record_until(requests, "-f", "--on-crash", "-o", tmp_path / str(requests), "--",
                              "sh", "-c", "/bin/true & wait $!; echo $?")
        if result.returncode == 0:
            assert "backtrail" not in result.stderr
            outputs.add(result.stdout)
    assert f"{KILLED}\n" in outputs

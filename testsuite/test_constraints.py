"""Fast timers, seccomp filters and resource limits neither stall a program nor slow it to steps."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest

from support import BACKTRAIL, TIMEOUT, backtrail, debug, need, replay, run, start_job
from transcript import recorded

CAP_SYS_ADMIN = 21

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs soft")

# Single-stepping this many would take far longer than any test may.
TURNS = 30_000_000


@pytest.fixture
def fast_timer(build):
    return build("guest/fast_timer", "-static", "-pthread")


@pytest.mark.parametrize("kind", ["one", "two", "calls"])
@pytest.mark.parametrize("microseconds", [50, 1])
def test_progress_under_a_fast_timer(fast_timer, tmp_path, microseconds, kind):
    backtrail("record", "-o", tmp_path / "t.trail", fast_timer, microseconds, TURNS, kind)
    assert " (0 gaps)" in replay(tmp_path / "t.trail", "info record").stdout


@pytest.mark.parametrize("kind", ["two", "calls"])
def test_progress_under_a_fast_timer_on_every_source(fast_timer, source, kind):
    result = debug(fast_timer, "handle SIG34 nostop noprint", "start", source.record, "continue",
                   args=(5, 200, kind), source=source)
    assert "exited normally" in result.stdout


def test_progress_under_a_fast_timer_without_recording(fast_timer):
    assert "exited normally" in debug(fast_timer, "run", args=(1, TURNS)).stdout


@pytest.fixture
def filtered(build):
    return build("guest/filtered", "-static", "-pthread")


@pytest.fixture(params=["as we are", "unprivileged"])
def record(request, tmp_path):
    """With CAP_SYS_ADMIN a tracer can suspend filters. Without, it must obey them."""
    wrapper = []
    if request.param == "unprivileged" and os.geteuid() == 0:
        wrapper = [need("setpriv"), "--bounding-set", "-sys_admin"]
    return lambda *command: run(*wrapper, BACKTRAIL, "record", "--all", "-o",
                                tmp_path / "t.trail", *command)


def assert_whole(result, directory):
    assert (result.stdout, result.stderr) == ("done\n", "")
    assert recorded(replay(directory / "t.trail", "thread 1", "info record").stdout) > TURNS


@pytest.mark.parametrize("policy, threads", [("lenient", 2), ("no-new-code", 2), ("harsh", 2),
                                             ("own-code", 1), ("trap", 0), ("strict", 0)])
def test_stays_translated_under_a_filter(record, filtered, tmp_path, policy, threads):
    assert_whole(record(filtered, policy, TURNS, threads), tmp_path)


@pytest.mark.parametrize("policy", ["lenient", "no-new-code", "no-memfd"])
def test_a_filter_that_outlasts_exec(record, filtered, tmp_path, policy):
    assert_whole(record(filtered, policy, "exec", filtered, "none", TURNS, 1), tmp_path)


def test_a_filter_that_we_inherit_too(filtered, tmp_path):
    assert_whole(run(filtered, "no-memfd", "exec", BACKTRAIL, "record", "--all", "-o",
                     tmp_path / "t.trail", filtered, "none", TURNS, 1), tmp_path)


@pytest.mark.parametrize("kilobytes", [10_000, 1000])
def test_stays_translated_under_a_file_size_limit(filtered, tmp_path, kilobytes):
    script = f'ulimit -f {kilobytes}; exec "$@"'
    assert_whole(run(need("bash"), "-c", script, "bash", BACKTRAIL, "record", "--all", "-o",
                     tmp_path / "t.trail", filtered, "none", TURNS, 2), tmp_path)


def test_a_file_size_limit_that_leaves_no_room_for_a_large_ring(filtered, tmp_path):
    apart = [need("unshare"), "--user", "--ipc"]  # It then cannot use System V memory either.
    if run(*apart, "true", check=False).returncode:
        pytest.skip("we may not make namespaces")
    assert_whole(run(need("bash"), "-c", 'ulimit -f 14000; exec "$@"', "bash", BACKTRAIL, "record",
                     "--all", "-o", tmp_path / "t.trail", *apart, filtered, "none", TURNS, 0),
                 tmp_path)


@pytest.fixture
def unprivileged():
    return [need("setpriv"), "--bounding-set", "-sys_admin"] * (os.geteuid() == 0)


def test_record_gives_up_rather_than_step(filtered, unprivileged, tmp_path):
    trail = tmp_path / "t.trail"
    result = run(*unprivileged, BACKTRAIL, "record", "-o", trail, filtered, "harsh", "exec",
                 filtered, "none", TURNS, 1)
    assert result.stdout == "done\n"
    assert re.search(r"seccomp filter.*--source step", result.stderr)
    assert "seccomp filter" in backtrail("info", trail).stdout
    assert " ran 1 time" in replay(trail, "record find confine").stdout


def test_the_prompt_steps_where_that_is_the_only_way(filtered, unprivileged):
    result = run(*unprivileged, BACKTRAIL, "debug", "-q", "-batch", "-ex", "starti", "-ex",
                 "record btrace", "-ex", "continue", filtered, "harsh", "exec", filtered, "none",
                 1, 0)
    assert re.search(r'seccomp filter.*as with "step"', result.stderr)
    assert "exited normally" in result.stdout


def test_attaching_to_a_filtered_process(build, filtered, tmp_path):
    """Root reads the filter. Anyone else is refused, rather than left to stall the process."""
    command = [filtered, "no-memfd", "exec", build("guest/sleepers", "-static", "-pthread"), "3"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        with subprocess.Popen([BACKTRAIL, "record", "-p", str(program.pid)], cwd=tmp_path,
                              stderr=subprocess.PIPE, text=True,
                              preexec_fn=start_job) as recorder:
            notice = recorder.stderr.readline()
            recorder.terminate()
        assert program.communicate(b"x", TIMEOUT)[0] == b"x" and program.returncode == 0
    status = Path("/proc/self/status").read_text()
    is_admin = int(re.search(r"CapEff:\t(\w+)", status)[1], 16) >> CAP_SYS_ADMIN & 1
    if "recording process" in notice or (is_admin and "Seccomp:\t0" in status):
        (trail,) = tmp_path.iterdir()
        assert re.search(r"source +soft", backtrail("info", trail).stdout)
    else:
        assert "seccomp filter" in notice

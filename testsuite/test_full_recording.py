"""record --full: the program behaves as it does natively, and all of the recording replays."""

import os
import platform
import signal
import subprocess

import pytest

from full_recordings import assert_verified, verify
from support import BACKTRAIL, IS_SANITIZED, TIMEOUT, backtrail, batch, eventually, need, run
from test_job_control import is_stopped

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs soft")


@pytest.fixture
def check(tmp_path):
    """check(COMMAND...): it has the native output and status, and its recording verifies."""

    def record(*command, wrapper=()):
        native = run(*command, check=False)
        trail = tmp_path / "full.trail"
        ours = run(*wrapper, BACKTRAIL, "record", "--full", "-o", trail, "--", *command,
                   check=False)
        status = native.returncode if native.returncode >= 0 else 128 - native.returncode
        assert (ours.returncode, ours.stdout) == (status, native.stdout), ours.stderr
        return assert_verified(trail)

    return record


@pytest.mark.parametrize("name", ["machine", "races", "awkward_calls"])
@pytest.mark.parametrize("cores", ["all cores", "one core"])
def test_what_a_replay_cannot_repeat(build, check, name, cores):
    one_core = [need("taskset"), "-c", min(os.sched_getaffinity(0))]
    check(build(f"full/{name}", "-pthread", "-lm"), wrapper=one_core * (cores == "one core"))


def test_the_x87_environment_is_stored_without_a_stop(build, check, tmp_path):
    program = build("full/x87_environment", "-static", "-lm")
    check(program, 200_000, "under a timer")
    log = run("env", "BACKTRAIL_LOG=translate", BACKTRAIL, "record", "--full", "-o",
              tmp_path / "logged.trail", "--", program, 1000).stderr
    assert 0 < log.count("needs a stop") < 100


@pytest.mark.parametrize("watched, value", [
    ("*0x10000000", 5),
    ("*0x10000010", 0xffff037f - 2**32),  # The x87 control word, as an int.
])
def test_a_watchpoint_is_reported_though_the_thread_must_be_stepped_on(build, watched, value):
    commands = ["start", "record full", "break getppid", "continue", "delete", f"watch {watched}",
                "continue"]
    output = backtrail("debug", *batch(commands), build("full/watched_stores", "-static")).stdout
    assert "SIGTRAP" not in output
    assert output.count(f"Old value = 0\nNew value = {value}\n") == 1


@pytest.mark.parametrize("watched, reads", [("*0x10000080", 1), ("*0x10000038", 4)])
def test_a_read_of_shared_memory_gets_past_its_watchpoint(build, watched, reads):
    commands = ["start", "record full", "break getppid", "continue", "delete", f"rwatch {watched}",
                *["continue"] * (reads + 1)]
    output = backtrail("debug", *batch(commands), build("full/watched_stores", "-static")).stdout
    assert output.count("Value = 0") == reads and "exited normally" in output


@pytest.mark.parametrize("kind, turns", [("read", 80_000), ("clock", 300_000), ("mutex", 3000)])
def test_loops_that_fill_the_log(build, check, kind, turns):
    assert check(build("full/loops", "-pthread"), kind, turns) > turns


def test_a_storm_of_signals_among_threads_and_children(build, check):
    check(build("guest/fast_timer", "-static", "-pthread"), 50, 1_000_000, "calls")


@pytest.mark.parametrize("policy, threads", [("lenient", 2), ("harsh", 2), ("own-code", 1)])
def test_under_a_seccomp_filter(build, check, policy, threads):
    check(build("guest/filtered", "-static", "-pthread"), policy, 100_000, threads)


@pytest.mark.parametrize("command", [
    ["sh", "-c", "echo a | tr a b; exec env true"],
    ["/usr/bin/python3", "-c", "import threading as t; w = t.Thread(target=print); w.start()"],
    ["sqlite3", ":memory:", "select sum(value) from generate_series(1, 10000)"],
    ["xz", "-T2", "--block-size=1000", "-c", __file__],
], ids=lambda command: command[0])
def test_real_programs(check, command):
    check(need(command[0]), *command[1:])


def test_blocked_threads_and_a_suspension(build, tmp_path):
    trail, copy = tmp_path / "full.trail", tmp_path / "full.1.trail"
    # A sanitizer makes the log slow to read, and the busy thread would fill it in each turn.
    sleepers = build("guest/sleepers", "-pthread", *["-DPAUSES=1000"] * IS_SANITIZED)
    command = [BACKTRAIL, "record", "--full", "-o", trail, sleepers, "8"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0) as recorder:
        pid = int(recorder.stdout.readline())
        for _ in range(5):
            os.kill(pid, signal.SIGSTOP)
            eventually(lambda: is_stopped(recorder.pid))
            os.kill(pid, signal.SIGCONT)
            recorder.stdin.write(b"x")
            assert recorder.stdout.read(1) == b"x"
        recorder.send_signal(signal.SIGUSR1)
        eventually(copy.exists)
        recorder.stdin.write(b"x")
        assert recorder.stdout.read(1) == b"x"
        recorder.stdin.close()
        assert recorder.wait(TIMEOUT) == 0
    assert assert_verified(trail) > assert_verified(copy)


def test_joining_and_leaving_threads_that_are_blocked(build, tmp_path):
    trail = tmp_path / "full.trail"
    with subprocess.Popen([build("guest/sleepers", "-pthread"), "8"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as program:
        program.stdout.readline()
        with subprocess.Popen([BACKTRAIL, "record", "--full", "-o", trail, "-p", str(program.pid)],
                              stderr=subprocess.PIPE) as recorder:
            assert b"recording process" in recorder.stderr.readline()
            for _ in range(20):
                program.stdin.write(b"x")
                assert program.stdout.read(1) == b"x"
            recorder.terminate()
        assert program.communicate(b"y", TIMEOUT)[0] == b"y"
    assert (recorder.returncode, program.returncode) == (0, 0)
    assert_verified(trail)


def losses(program, argument, tmp_path):
    backtrail("record", "--full", "-o", "full.trail", "--", program, argument, cwd=tmp_path)
    report = verify(tmp_path / "full.trail")
    return " ".join(loss["reason"] for loss in report["lost"])


@pytest.mark.parametrize("how, reason", [("killed", "ended without calling exit"),
                                         ("vfork", "cannot be interrupted")])
def test_a_thread_that_cannot_give_up_its_turn(build, tmp_path, how, reason):
    assert reason in losses(build("full/lost_turn", "-pthread"), how, tmp_path)


def test_another_processs_store_to_a_shared_file_is_logged(build, tmp_path):
    assert losses(build("full/outside_stores"), "file", tmp_path) == ""


def test_a_new_thread_writes_its_own_id(build, tmp_path):
    assert losses(build("full/outside_stores"), "tid", tmp_path) == ""


def test_an_unread_file_does_not_show_a_later_librarys_bytes(build, tmp_path):
    recording = backtrail("record", "--full", "-o", "full.trail", build("full/reused_address"),
                          cwd=tmp_path)
    if recording.stdout != "reused\n":
        pytest.skip("the kernel chose another address")
    need("gdb")
    commands = ["output place[1]", "break while_file_is_mapped", "reverse-continue",
                "output place[1]"]
    shown = backtrail("gdb", "-nx", *batch(commands), tmp_path / "full.trail", check=False).stdout
    end, past = shown.split("Breakpoint 1 at")
    assert "69 'E'" in end and "while_file_is_mapped" in past and "69 'E'" not in past

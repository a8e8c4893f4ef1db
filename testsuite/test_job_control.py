"""Stopping and continuing a recorded program, as a shell or a supervisor does."""

import contextlib
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from remote import Client, server
from support import BACKTRAIL, TIMEOUT, eventually, start_job


def stop_signal_of(process):
    """Waits until PROCESS has stopped, as a shell does."""
    flags = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
    result = eventually(lambda: os.waitid(os.P_PID, process.pid, flags))
    assert result.si_code == os.CLD_STOPPED
    return result.si_status


def is_stopped(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return all((task / "stat").read_text().rpartition(") ")[2][0] in "tT" for task in tasks)


def answers(process, wait=TIMEOUT):
    return bool(select.select([process.stdout], [], [], wait)[0]) and process.stdout.read(1)


@contextlib.contextmanager
def job(*command, stdin=subprocess.PIPE, **options):
    with subprocess.Popen([str(word) for word in command], stdin=stdin,
                          stdout=subprocess.PIPE, bufsize=0, preexec_fn=start_job,
                          **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def sleepers(build):
    return build("guest/sleepers", "-static", "-pthread")


def recorded_job(program, directory, *options, threads=8, env=None):
    return job(BACKTRAIL, "record", "--on-crash", *options, program, threads, cwd=directory,
               env={**os.environ, **(env or {})})


def suspend_and_resume(recorder, rounds):
    pid = int(recorder.stdout.readline())
    for _ in range(rounds):
        os.killpg(recorder.pid, signal.SIGTSTP)
        assert stop_signal_of(recorder) == signal.SIGTSTP
        # A thread that the last SIGCONT woke shows as running until it gets a core and traps.
        assert eventually(lambda: is_stopped(pid))
        os.killpg(recorder.pid, signal.SIGCONT)
        recorder.stdin.write(b"x")
        assert answers(recorder) == b"x"
    recorder.stdin.close()
    assert recorder.wait(TIMEOUT) == 0


@pytest.mark.parametrize("threads, rounds", [
    (0, 50), (8, 200), pytest.param(8, 3000, marks=pytest.mark.long),
    pytest.param(500, 100, marks=pytest.mark.long)])
def test_ctrl_z_and_fg(sleepers, tmp_path, threads, rounds):
    with recorded_job(sleepers, tmp_path, threads=threads) as recorder:
        suspend_and_resume(recorder, rounds)


def test_ctrl_z_and_fg_on_every_source(sleepers, source, tmp_path):
    with recorded_job(sleepers, tmp_path, "--source", source.name, env=source.env,
                      threads=2) as recorder:
        suspend_and_resume(recorder, 5)


def test_a_program_that_suspends_itself_gives_the_terminal_back(sleepers, tmp_path):
    with recorded_job(sleepers, tmp_path) as recorder:
        recorder.stdout.readline()
        recorder.stdin.write(b"s")
        assert stop_signal_of(recorder) == signal.SIGTSTP and not answers(recorder, 0)
        os.killpg(recorder.pid, signal.SIGCONT)
        assert answers(recorder) == b"s"


@pytest.mark.parametrize("stop", [signal.SIGSTOP, signal.SIGTTIN])
@pytest.mark.parametrize("continued", ["program", "recorder"])
def test_signals_to_only_one_of_the_two(sleepers, tmp_path, stop, continued):
    with recorded_job(sleepers, tmp_path) as recorder:
        pids = {"program": int(recorder.stdout.readline()), "recorder": recorder.pid}
        os.kill(pids["program"], stop)
        assert stop_signal_of(recorder) == stop and is_stopped(pids["program"])
        os.kill(pids[continued], signal.SIGCONT)
        recorder.stdin.write(b"x")
        assert answers(recorder) == b"x"


def test_a_stopped_program_can_be_killed(sleepers, tmp_path):
    with recorded_job(sleepers, tmp_path) as recorder:
        pid = int(recorder.stdout.readline())
        os.kill(pid, signal.SIGSTOP)
        stop_signal_of(recorder)
        os.kill(pid, signal.SIGKILL)
        assert recorder.wait(TIMEOUT) == 128 + signal.SIGKILL


@pytest.fixture
def attached(sleepers, tmp_path):
    with job(sleepers) as program:
        program.stdout.readline()
        with job(BACKTRAIL, "record", "-p", program.pid, cwd=tmp_path,
                 stderr=subprocess.PIPE) as recorder:
            assert b"recording process" in recorder.stderr.readline()
            yield program, recorder


def leave(recorder):
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(TIMEOUT) == 0


def test_stopping_an_attached_process(attached):
    program, recorder = attached
    for _ in range(200):
        program.send_signal(signal.SIGSTOP)
        assert stop_signal_of(program) == signal.SIGSTOP
        program.stdin.write(b"x")
        assert not answers(program, 0.001)
        program.send_signal(signal.SIGCONT)
        assert answers(program) == b"x"
    leave(recorder)


def test_a_continue_straight_after_a_stop_is_not_lost(attached):
    program, _ = attached
    for turns in range(300):
        program.send_signal(signal.SIGSTOP)
        sum(range(turns * 30))
        program.send_signal(signal.SIGCONT)
        program.stdin.write(b"x")
        assert answers(program) == b"x"


def test_a_stopped_process_stays_stopped_when_we_leave(attached):
    program, recorder = attached
    program.send_signal(signal.SIGSTOP)
    stop_signal_of(program)
    leave(recorder)
    program.stdin.write(b"x")
    assert eventually(lambda: is_stopped(program.pid)) and not answers(program, 0.05)
    program.send_signal(signal.SIGCONT)
    assert answers(program) == b"x"


def suspend_tracer_of(program, tracer):
    """Ctrl-Z and fg, between which PROGRAM must go on working."""
    os.killpg(tracer.pid, signal.SIGTSTP)
    try:
        stop_signal_of(tracer)
        # The signal is a ptrace stop, which a suspended tracer would never end.
        program.send_signal(signal.SIGWINCH)
        program.stdin.write(b"x")
        assert answers(program) == b"x"
    finally:
        os.killpg(tracer.pid, signal.SIGCONT)


def test_ctrl_z_on_the_recorder_does_not_hold_an_attached_process(attached):
    program, recorder = attached
    suspend_tracer_of(program, recorder)
    leave(recorder)


def test_ctrl_z_on_the_server_does_not_hold_an_attached_process(sleepers):
    with job(sleepers) as program:
        program.stdout.readline()
        with server("--attach", ":0", program.pid, preexec_fn=start_job) as tracer, \
                Client(tracer.port) as client:
            # 0x1c is the protocol's number for SIGWINCH.
            assert client.ask("QPassSignals:1c") == "OK"
            client.send("c")
            program.stdin.write(b"x")
            assert answers(program) == b"x"
            suspend_tracer_of(program, tracer)


def test_the_prompt_comes_back_after_ctrl_z_while_an_attached_process_ran(sleepers, tmp_path):
    controller, terminal = os.openpty()
    with open(controller, "wb", buffering=0) as keyboard, open(terminal), job(sleepers) as program:
        program.stdout.readline()
        with job(BACKTRAIL, "debug", "-q", "-p", program.pid, stdin=terminal,
                 env={**os.environ, "XDG_STATE_HOME": str(tmp_path)}) as debugger:
            keyboard.write(b"continue\n")
            assert any(b"Continuing" in line for line in debugger.stdout)
            suspend_tracer_of(program, debugger)
            debugger.send_signal(signal.SIGINT)
            assert any(b"SIGINT" in line for line in debugger.stdout)
            keyboard.write(b"detach\nquit\n")
            assert debugger.wait(TIMEOUT) == 0


def test_ctrl_z_while_threads_start_and_fg_as_they_end(build):
    sleepers = build("guest/sleepers", "-pthread")
    for _ in range(15):
        with job(BACKTRAIL, "record", "--on-crash", sleepers, 40) as recorder:
            recorder.stdout.readline()
            os.killpg(recorder.pid, signal.SIGTSTP)
            assert stop_signal_of(recorder) == signal.SIGTSTP
            recorder.stdin.close()
            os.killpg(recorder.pid, signal.SIGCONT)
            assert recorder.wait(TIMEOUT) == 0


def test_ctrl_z_suspends_a_job_that_has_a_timeout(build):
    with job(BACKTRAIL, "record", "--on-crash", "--timeout", 1000,
             build("guest/sleepers", "-pthread"), 2) as recorder:
        suspend_and_resume(recorder, 3)


def test_a_program_that_stops_itself_times_out(tmp_path):
    with job(BACKTRAIL, "record", "--timeout", 1, "--", "sh", "-c", "kill -STOP $$",
             cwd=tmp_path) as recorder:
        assert recorder.wait(TIMEOUT) == 124

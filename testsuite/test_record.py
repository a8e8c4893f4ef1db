"""backtrail record: the program runs as usual, and a crash is explained."""

import os
import re
import select
import signal
import subprocess

import pytest

from support import BACKTRAIL, TIMEOUT, TOP, backtrail, replay, run, start_job
from transcript import calls, frames, recorded

STATIC = ("-static", "-fno-stack-protector")


def record(directory, *arguments, **options):
    return backtrail("record", *arguments, cwd=directory, check=False, **options)


def test_input_output_and_status_are_the_programs(tmp_path):
    result = record(tmp_path, "-o", "out.trail", "--", "sh", "-c", "cat; echo error >&2; exit 5",
                    input="input\n")
    assert (result.returncode, result.stdout, result.stderr) == (5, "input\n", "error\n")
    assert recorded(replay(tmp_path / "out.trail", "info record").stdout) > 1000


def test_signal_dispositions_and_files_are_inherited(tmp_path):
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/$$/fd"

    def ignore_hangup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    ours = record(tmp_path, "--", "sh", "-c", script, preexec_fn=ignore_hangup)
    assert ours.stdout == run("sh", "-c", script, preexec_fn=ignore_hangup).stdout


def test_the_default_file_name(build, tmp_path):
    result = record(tmp_path, build("crash"))
    [trail] = tmp_path.iterdir()
    assert result.returncode == 7 and re.fullmatch(r"crash\.\d+\.trail", trail.name)
    assert trail.name in result.stderr


@pytest.mark.parametrize("keeping", [[], ["--all"]], ids=str)
def test_on_crash_writes_nothing_otherwise(build, tmp_path, keeping):
    trail = tmp_path / "t.trail"
    record(tmp_path, "--on-crash", "-o", trail, *keeping, build("crash"), "write")
    result = record(tmp_path, "--on-crash", "-o", trail, *keeping, build("crash"))
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (7, "", [trail])
    assert frames(replay(trail, "backtrace").stdout)[0] == "victim"


@pytest.mark.parametrize("how, fatal, bad_return", [
    ("letters", signal.SIGSEGV, True), ("unmapped", signal.SIGSEGV, True),
    ("null", signal.SIGSEGV, False), ("write", signal.SIGSEGV, False),
    ("abort", signal.SIGABRT, False)])
def test_crash_report(build, tmp_path, how, fatal, bad_return):
    result = record(tmp_path, "--on-crash", "-o", "the crash.trail", build("crash", *STATIC), how)
    report = result.stderr
    assert (result.returncode, result.stdout) == (128 + fatal, "")
    assert f"was killed by {fatal.name}" in report
    assert frames(report)[-3:] == ["victim", "caller", "main"]
    assert "in caller () at crash.c:24" in report
    assert ("The return from victim went wrong" in report) == bad_return
    assert report.endswith("  backtrail replay 'the crash.trail'\n")
    assert frames(replay(tmp_path / "the crash.trail", "backtrace").stdout) == frames(report)


@pytest.mark.parametrize("how, keeping, outermost", [
    ("write", [], ["main"]), ("letters", [], []), ("letters", ["--last", "1000"], ["main"])])
def test_crash_report_after_a_long_run(build, tmp_path, how, keeping, outermost):
    """Callers from before the buffer's start come from the stack, unless that is destroyed."""
    report = record(tmp_path, *keeping, build("crash", *STATIC), how, 1000000).stderr
    assert frames(report) == ["victim", "caller", "loop", *outermost]
    assert ("Further callers are older" in report) == (not outermost)


def test_a_closed_output_is_seen_at_once(tmp_path):
    command = [BACKTRAIL, "record", "--on-crash", "sh", "-c", "exec >&-; read answer; exit $answer"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as recorder:
        assert select.select([recorder.stdout], [], [], TIMEOUT)[0]
        assert recorder.stdout.read() == b""
        recorder.stdin.write(b"4\n")
    assert recorder.returncode == 4


def test_ctrl_z_lets_the_program_tidy_up(tmp_path):
    # A loop, since a shell can miss a signal that comes just before it blocks in `read`.
    script = ('trap "echo tidy; kill -STOP $$; echo resumed; exit 3" TSTP; echo ready; '
              'while :; do :; done')
    with subprocess.Popen([BACKTRAIL, "record", "--on-crash", "sh", "-c", script], cwd=tmp_path,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          preexec_fn=start_job) as recorder:
        assert recorder.stdout.readline() == b"ready\n"
        os.killpg(recorder.pid, signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(recorder.pid, os.WUNTRACED)[1])
        assert recorder.stdout.readline() == b"tidy\n"
        os.killpg(recorder.pid, signal.SIGCONT)
        assert recorder.stdout.read() == b"resumed\n"
    assert recorder.returncode == 3


def test_last_and_all_keep_true_numbers(build, source, tmp_path):
    program = build("odd_steps", "-nostdlib", "-static")
    texts = []
    for keeping in (["--all"], ["--last", "10"]):
        record(tmp_path, "--source", source.name, "-o", "t", *keeping, program, env=source.env)
        texts.append(replay(tmp_path / "t", "info record").stdout)
    assert [recorded(text) for text in texts] == [31, 10]
    assert "Lowest recorded instruction number is 22." in texts[1]


def start_recorder(directory, *arguments):
    return subprocess.Popen([BACKTRAIL, "record", "-o", "t.trail", *map(str, arguments)],
                            cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                            text=True)


def last_functions(trail):
    return {name for _, name in calls(replay(trail, "call-history").stdout)}


@pytest.mark.parametrize("keeping", [[], ["--all"]], ids=str)
def test_sigusr1_saves_a_copy_and_sigterm_is_passed_on(build, tmp_path, keeping):
    with start_recorder(tmp_path, *keeping, build("ticks"), 0) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        for number in (1, 2):
            recorder.send_signal(signal.SIGUSR1)
            assert recorder.stderr.readline() == f"backtrail: saved t.{number}.trail\n"
        recorder.terminate()
        assert "killed by SIGTERM" in recorder.stderr.read()
    assert recorder.returncode == 128 + signal.SIGTERM
    for name in ("t.1.trail", "t.2.trail", "t.trail"):
        assert recorded(replay(tmp_path / name, "info record").stdout) > 0


def test_recording_a_running_process_until_ctrl_c(build, tmp_path):
    with subprocess.Popen([build("ticks"), "0"], stdout=subprocess.PIPE) as busy:
        try:
            busy.stdout.readline()
            with start_recorder(tmp_path, "-p", busy.pid) as recorder:
                assert "until Ctrl-C" in recorder.stderr.readline()
                while True:
                    recorder.send_signal(signal.SIGUSR1)
                    copy = tmp_path / recorder.stderr.readline().split()[-1]
                    if recorded(replay(copy, "info record").stdout) > 1000:
                        break
                recorder.send_signal(signal.SIGINT)
            assert recorder.returncode == 0 and busy.poll() is None
        finally:
            busy.kill()
    assert last_functions(tmp_path / "t.trail") == {"tick", "work"}


def test_an_unwritable_file_is_refused_before_the_program_runs(tmp_path):
    result = record(tmp_path, "-o", "absent/t.trail", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (1, "") and "absent" in result.stderr


def test_the_demo():
    text = run(TOP / "doc" / "demo" / "run.sh", env={"BACKTRAIL": str(BACKTRAIL)},
               stderr=subprocess.STDOUT).stdout
    assert "The return from greet_one went wrong" in text
    assert "*to++ = *from++;" in text

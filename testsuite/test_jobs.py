"""record -f: a job behaves as it does natively, and each of its processes has a recording."""

import json
import os
import platform
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import BACKTRAIL, TIMEOUT, backtrail, eventually, need, replay, run
from test_job_control import answers, job

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="stepping a job is too slow")

WAYS_TO_START = ["fork", "vfork", "spawn"]


@pytest.fixture
def family(build):
    return build("jobs/family", "-pthread")


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "trails"


@pytest.fixture
def record(directory):
    """record(OPTIONS, COMMAND...): it has the native output and status."""

    def record_job(options, *command):
        native = run(*command, check=False)
        ours = backtrail("record", "-f", *options.split(), "-o", directory, "--", *command,
                         check=False)
        assert (ours.returncode, ours.stdout) == (native.returncode, native.stdout), ours.stderr
        return ours

    return record_job


def processes_in(directory):
    return json.loads(backtrail("info", "--json", directory).stdout)["processes"]


def saved_in(directory):
    return [process for process in processes_in(directory) if process["file"]]


def is_left_alone(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return "TracerPid:\t0\n" in status and "stop" not in status.partition("State:")[2][:20]


@pytest.mark.parametrize("options", ["", "--all", "--full"])
@pytest.mark.parametrize("way", WAYS_TO_START)
def test_a_grandchild_crashes(family, record, directory, way, options):
    result = record(f"--on-crash {options}", family, way, way, "crash")
    assert "crash () at family.c" in result.stderr

    by_pid = {process["pid"]: process for process in processes_in(directory)}
    [crashed] = saved_in(directory)
    assert os.listdir(directory) == [crashed["file"]] == [f"{family.name}.{crashed['pid']}.trail"]
    assert (crashed["signal"], crashed["status"]) == (signal.SIGSEGV, None)
    grandparent = by_pid[by_pid[crashed["parent"]]["parent"]]
    assert grandparent["command"] == [str(family), way, way, "crash"]
    assert grandparent["parent"] is None

    opened = replay(directory, "bt")
    assert crashed["file"] in opened.stderr and "crash ()" in opened.stdout
    if options == "--full":
        backtrail("verify", directory / crashed["file"])


def test_a_childs_history_is_what_it_has_alone(family, record, directory, tmp_path):
    def calls(trail):
        listing = replay(trail, "set record function-call-history-size unlimited",
                         "record function-call-history 1").stdout
        return [line.split()[1] for line in listing.splitlines()]

    record("--all --on-failure", family, "spawn", "7")
    backtrail("record", "--all", "-o", tmp_path / "alone.trail", family, "7", check=False)
    alone = calls(tmp_path / "alone.trail")
    in_job = calls(directory)
    assert in_job[in_job.index("main"):] == alone[alone.index("main"):]


@pytest.mark.parametrize("options", ["", "--full"])
def test_threads_that_fork_at_once(family, record, directory, options):
    record(options, family, "threads")
    statuses = sorted(process["status"] for process in saved_in(directory) if process["parent"])
    assert statuses == sorted([0, 1, 2, 3, 4] * 4)


def test_probes_do_not_bury_a_crash(family, record, directory):
    script = 'for i in 1 2 3 4 5 6; do "$0" $i; done; "$0" crash; ' * 2 + "exit 9"
    result = record("--on-failure", "sh", "-c", script, family)
    listed = result.stderr.partition("processes failed")[2].splitlines()[1:]
    assert ["SIGSEGV" in line for line in listed[:3]] == [True, True, False]
    assert len(saved_in(directory)) == 15
    assert "crash ()" in replay(directory, "bt").stdout


def test_a_job_that_goes_well_leaves_nothing(family, record, directory):
    assert record("--on-failure --all", family, "fork", "spawn").stderr == ""
    assert not directory.exists()


def test_only_named_programs_are_recorded(family, record, directory, tmp_path):
    wanted = shutil.copy(family, tmp_path / "test_one")
    record("--only test_*", "sh", "-c", '"$0" 1; "$1" fork 2; true', family, wanted)
    assert [process["command"][0] for process in saved_in(directory)] == [str(wanted)] * 2


def test_a_pattern_that_matches_nothing_is_pointed_out(record):
    assert "--only named no program" in record("--only test_*", "sh", "-c", "/bin/true").stderr


@pytest.mark.parametrize("options", ["--all", "--full"])
def test_a_process_is_recorded_again_after_another_program(family, record, directory, tmp_path,
                                                           options):
    wanted = shutil.copy(need("env"), tmp_path / "test_env")
    assert record(f"--only test_* {options}", wanted, "env", "-i", wanted).stderr == ""
    [process] = saved_in(directory)
    assert (process["command"], process["status"]) == ([str(wanted)], 0)


def test_a_helper_that_is_killed_is_no_crash(family, record, directory):
    record("--on-crash", "sh", "-c", "sh -c 'kill $$'; \"$0\" crash; true", family)
    assert [process["signal"] for process in saved_in(directory)] == [signal.SIGSEGV]


def test_a_timeout_ends_a_job_that_keeps_forking(directory):
    result = backtrail("record", "-f", "--on-failure", "--timeout", 1, "-o", directory, "--",
                       "sh", "-c", "while :; do (:); done", check=False)
    assert result.returncode == 124 and saved_in(directory)


def test_names_stay_text(family, record, directory, tmp_path):
    odd = shutil.copy(family, tmp_path / 'a "b\x1b[2J\n')
    result = record("", odd, "fork", "\\ x\t", "")
    assert processes_in(directory)[0]["command"] == [str(odd), "fork", "\\ x\t", ""]
    assert "\x1b" not in result.stderr + backtrail("info", directory).stdout


def test_a_32_bit_child_runs_unrecorded(record, directory, tmp_path):
    exit_with_5 = ".globl _start\n_start: mov $1, %eax; mov $5, %ebx; int $0x80\n"
    (tmp_path / "old.s").write_text(exit_with_5)
    run(need("gcc"), "-m32", "-nostdlib", "-static", "-o", tmp_path / "old", tmp_path / "old.s")
    if run("sh", "-c", tmp_path / "old", check=False).returncode != 5:
        pytest.skip("this kernel runs no 32-bit programs")
    result = record("", "sh", "-c", '"$0"; echo $?', tmp_path / "old")
    assert "32-bit program, and runs unrecorded" in result.stderr
    assert [process["command"][0] for process in saved_in(directory)] == ["sh"]


@pytest.mark.long
def test_a_child_that_the_program_traces_is_let_go(family, record):
    result = record("", need("gdb"), "-q", "-nx", "-batch", "-ex", "set logging file /dev/null",
                    "-ex", "set logging redirect on", "-ex", "set logging enabled on", "-ex", "run",
                    "-ex", "quit $_exitcode", "--args", family, "7")
    assert result.returncode == 7


def test_a_daemon_is_saved_and_let_go(family, directory):
    with job(BACKTRAIL, "record", "-f", "-o", directory, family, "daemon", "echo") as recorder:
        daemon = int(recorder.stdout.readline())
        assert recorder.wait(TIMEOUT) == 0
        assert is_left_alone(daemon)
        assert "backtrail" not in Path(f"/proc/{daemon}/maps").read_text()
        recorder.stdin.write(b"x")
        assert answers(recorder) == b"x"
    assert {process["pid"]: process["status"] for process in saved_in(directory)}[daemon] is None


@pytest.mark.parametrize("options", [[], ["--full"]])
def test_a_hang_is_a_failure(family, directory, options):
    with job(BACKTRAIL, "record", "-f", *options, "--on-failure", "--timeout", 2, "-o", directory,
             family, "fork", "echo", stderr=subprocess.PIPE) as recorder:
        child = int(recorder.stdout.readline())
        assert recorder.wait(TIMEOUT) == 124
        report = recorder.stderr.read().decode()
        assert recorder.stdout.read() == b""
    assert "echo () at family.c" in report and "await () at family.c" in report
    assert child in [process["pid"] for process in saved_in(directory)]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_attaching_takes_the_descendants(family, directory, ending):
    with job(family, "fork", "spawn", "echo") as program:
        grandchild = int(program.stdout.readline())
        with job(BACKTRAIL, "record", "-f", "-o", directory, "-p", program.pid,
                 stderr=subprocess.PIPE) as recorder:
            assert b"recording process" in recorder.stderr.readline()
            assert not is_left_alone(grandchild)
            program.stdin.write(b"x")
            assert answers(program) == b"x"
            recorder.send_signal(ending)
            recorder.stderr.read()
        eventually(lambda: is_left_alone(grandchild))
        assert program.communicate(b"y", TIMEOUT)[0] == b"ystatus 0\nstatus 0\n"
    assert len(saved_in(directory)) == 3


def test_kill_leaves_no_process_of_a_launched_job(family, directory):
    with job(BACKTRAIL, "record", "-f", "-o", directory, family, "fork", "spawn",
             "echo") as recorder:
        recorder.stdout.readline()
        recorder.kill()
        # The pipe closes only when all three have gone.
        assert answers(recorder) == b""


def test_a_failed_run_with_children_hints_at_following(family, tmp_path):
    def hints(*command):
        return "--follow-children" in backtrail("record", "--on", "--", *command, cwd=tmp_path,
                                                check=False).stderr

    assert hints("sh", "-c", '"$0" crash; exit $?', family)
    assert not hints(family, "2") and not hints(family, "fork")


def test_a_file_in_place_of_the_directory_is_refused(family, directory):
    directory.write_text("precious")
    result = backtrail("record", "-f", "-o", directory, family, "fork", check=False)
    assert (result.returncode, result.stdout, directory.read_text()) == (1, "", "precious")
    assert "Not a directory" in result.stderr


def test_a_program_that_loses_its_privileges_is_named(family, directory, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    program = Path(shutil.copy(family, tmp_path / "privileged"))
    os.chown(program, 1, 1)
    program.chmod(0o4755)

    def complains(*launcher):
        return "runs without its set-user-ID" in run(
            *launcher, BACKTRAIL, "record", "-f", "--on-crash", "-o", directory, "--", "env",
            program, "0").stderr

    if os.statvfs(tmp_path).f_flag & os.ST_NOSUID == 0:
        assert not complains()
    assert complains(need("setpriv"), "--bounding-set", "-sys_ptrace,-setuid")


def test_the_end_of_a_long_line_of_forks_is_recorded(build, record, directory):
    result = record("--on-crash", build("jobs/nested_forks"))
    assert "recording has stopped" not in result.stderr
    assert [process["signal"] for process in saved_in(directory)] == [signal.SIGILL]

"""Failures that are not fatal signals, and the moment that `backtrail record` keeps of each."""

import os
import re
import shlex

import pytest

from support import PROGRAMS, backtrail, need, replay, run
from test_real_programs import RUSTUP

MODES = pytest.mark.parametrize("mode", [(), ("-f",), ("--full",), ("-f", "--full")], ids=" ".join)
HANDLER_STATUS = 70
OWN_STATUS = 3


@pytest.fixture(autouse=True)
def in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def handlers(build):
    return build("failures/handlers", "-pthread")


def sanitized(build, sanitizer):
    return build("failures/sanitized", f"-fsanitize={sanitizer}", "-pthread")


def record(*words, **options):
    return backtrail("record", "-o", "out", *words, check=False, **options)


def stack_of(text):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", text, re.M)


def report_of(result):
    return result.stderr[result.stderr.index("backtrail: "):]


def stack_where_advised(result):
    """Runs the command with which the report ends."""
    words = shlex.split(re.search(r"^  backtrail ((?:replay|gdb) .*)", result.stderr, re.M)[1])
    text = backtrail(*words[:-1], "-batch", "-ex", "backtrace", words[-1]).stdout
    return stack_of(text[text.rindex("#0 "):])


@MODES
def test_fault_is_kept_through_a_long_handler(handlers, mode):
    result = record(*mode, "--on-crash", handlers, "exit")
    assert result.returncode == HANDLER_STATUS
    assert "got SIGSEGV, Segmentation fault, and then exited with status 70." in result.stderr
    assert "The faulting address is 0x0, where nothing is mapped." in result.stderr
    assert stack_of(result.stderr) == ["culprit", "main"]
    assert re.search(r"=> 0x\w+ <culprit\+\d+>", result.stderr)
    assert re.search(r"culprit\tat .*\n\nLast instructions", result.stderr)
    assert stack_where_advised(result)[:2] == ["culprit", "main"]


def test_moments_on_each_source(build, source):
    program = build("failures/handlers", "-pthread", "-static")
    result = record("--source", source.name, "--freeze-at", "culprit", program, "exit", "0",
                    env=source.env)
    assert stack_of(result.stderr) == ["culprit", "main"]
    assert "frozen at      culprit, instruction" in backtrail("info", "out").stdout


def test_moment_that_was_dropped_is_not_claimed(handlers):
    result = record("--last", "1000", handlers, "exit")
    assert "The history of that moment was not kept." in result.stderr
    assert "record goto" not in result.stderr


def test_the_end_is_kept_as_well(handlers):
    record(handlers, "exit")
    assert "report" in stack_of(replay("out", "backtrace").stdout)


@pytest.mark.parametrize("how, signal",
                         [("raise", 11), ("return", 11), ("abort", 6), ("assert", 6)])
def test_handler_that_ends_with_a_signal(handlers, how, signal):
    result = record(handlers, how)
    assert result.returncode == 128 + signal
    assert stack_of(result.stderr)[-2:] == ["culprit", "main"]
    assert "report" not in stack_of(result.stderr)
    assert "culprit" in stack_where_advised(result)


def test_registers_are_those_of_the_fault(handlers):
    report = record(handlers, "exit").stderr
    faulting = re.search(r"=> (0x\w+)", report)[1]
    assert re.search(rf" (rip|pc) {faulting}\b", report)


def test_sender_is_named():
    result = record("sh", "-c", "sh -c 'echo $$; kill -SEGV $PPID'; sleep 9")
    sender = result.stdout.strip()
    assert f"sent by process {sender}, of user {os.getuid()}." in result.stderr


@pytest.mark.parametrize("how", ["survive", "survive-many"])
def test_fault_that_is_survived_is_no_crash(handlers, how):
    result = record("--on-crash", handlers, how)
    assert (result.returncode, result.stderr) == (OWN_STATUS, "")
    assert not os.path.exists("out")


@MODES
@pytest.mark.parametrize("how", ["thread", "thread-exits"])
def test_recording_opens_in_the_thread_that_failed(handlers, how, mode):
    record(*mode, handlers, how)
    assert re.search(r"^\* 2 ", replay("out", "info threads").stdout, re.M)


@MODES
def test_freeze_at(handlers, mode):
    result = record(*mode, "--freeze-at", "give_up", handlers, "give-up")
    assert "reached give_up, and then exited with status 3." in result.stderr
    assert stack_where_advised(result)[:2] == ["give_up", "main"]


def test_freeze_at_a_hot_function_in_a_library(handlers):
    result = record("--freeze-at", "snprintf", handlers, "give-up")
    assert result.returncode == OWN_STATUS
    assert stack_of(result.stderr)[-3:] == ["fill_ring", "give_up", "main"]


def test_freeze_at_mistakes(handlers):
    assert "'nowhere' named no code" in record("--freeze-at", "nowhere", handlers, "give-up").stderr
    for location in ("", "12", "*0x10", "handlers.c:0"):
        result = record("--freeze-at", location, "echo", "ran")
        assert result.returncode and not result.stdout
        assert f"--freeze-at '{location}': " in result.stderr


@MODES
@pytest.mark.parametrize("sanitizer, mistake", [
    ("address", "none"), ("address", "leak"), ("address", "overrun"), ("leak", "leak"),
    ("undefined", "overflow"), ("thread", "none"), ("thread", "race")])
def test_sanitized_program_ends_as_it_does_natively(build, sanitizer, mistake, mode):
    def findings(result):
        return re.findall(r"SUMMARY: \w+: [\w -]+|runtime error: .*", result.stderr)

    program = sanitized(build, sanitizer)
    options = {"env": {"ASAN_OPTIONS": "symbolize=0", "TSAN_OPTIONS": "symbolize=0",
                       "LSAN_OPTIONS": "symbolize=0"}}
    native = run(program, mistake, check=False, **options)
    recorded = record(*mode, program, mistake, **options)
    assert bool(findings(native)) == (mistake != "none")
    assert (recorded.returncode, findings(recorded)) == (native.returncode, findings(native))
    assert stack_of(replay("out", "backtrace").stdout)


@pytest.mark.parametrize("sanitizer, mistake, function", [
    ("address", "overrun", "culprit"), ("undefined", "overflow", "culprit"),
    ("thread", "race", "race")])
def test_report_starts_from_the_sanitizers(build, sanitizer, mistake, function):
    result = record(sanitized(build, sanitizer), mistake, env={"UBSAN_OPTIONS": "halt_on_error=1"})
    assert "had a sanitizer's report" in result.stderr
    assert function in stack_of(report_of(result))
    assert function in stack_where_advised(result)


def test_failures_are_ranked(build, handlers):
    program = sanitized(build, "address")
    script = f"{program} status; {program} leak; {handlers} exit; true"
    result = record("-f", "--on-failure", "sh", "-c", script, env={"ASAN_OPTIONS": "symbolize=0"})
    listed = result.stderr[result.stderr.index("3 processes failed"):]
    assert re.findall(r": (status .*?)  \[", listed) == [
        "status 70, after a crash", "status 1, after a sanitizer report", "status 1"]


def test_leak_check_works_in_a_process_that_is_not_recorded(build):
    result = record("-f", "--only=sh", "sh", "-c", f"{sanitized(build, 'leak')} leak; echo $?")
    assert result.stdout == "23\n"
    assert "detected memory leaks" in result.stderr


@pytest.mark.parametrize("mode", [(), ("-f",), ("-f", "--only=sh")], ids=" ".join)
def test_strace_can_trace_its_child(mode):
    result = record(*mode, need("strace"), "-e", "trace=write", "echo", "hello")
    assert (result.returncode, result.stdout) == (0, "hello\n")
    assert 'write(1, "hello\\n", 6)' in result.stderr


def test_gdb_can_trace_its_child(handlers):
    result = record("-f", "--only=sh", need("gdb"), "-nx", "-batch", "-ex", "run", "--args",
                    handlers, "exit")
    assert re.search(r"received signal SIGSEGV.*\n.*culprit", result.stdout)


def test_rust_panic():
    if run(need("rustc"), "--version", env=RUSTUP, check=False).returncode:
        pytest.skip("rustc has no toolchain")
    run("rustc", "-g", PROGRAMS / "failures" / "panics.rs", env=RUSTUP)
    result = record("./panics", env={"RUST_BACKTRACE": "1"})
    assert "panicked, and then exited with status 101." in result.stderr
    assert "panics::culprit" in stack_where_advised(result)
    assert "backtrail: " not in record("./panics", "catch").stderr
    unwatched = record("./panics", "catch", "many")
    assert unwatched.returncode == 101 and "backtrail: " not in unwatched.stderr

    run("rustc", "-g", PROGRAMS / "failures" / "joined.rs", env=RUSTUP)
    result = record("./joined", env={"RUST_BACKTRACE": "0"})
    last, _, result.stderr = result.stderr.partition("Before that, thread 2 had panicked:")
    assert "joined::main" in stack_of(last) and "joined::culprit" in stack_of(result.stderr)
    assert "joined::culprit" in stack_where_advised(result)


def test_go_panic():
    go = need("go")
    source = PROGRAMS / "failures" / "goroutines.go"
    run(go, "build", "-o", "whole", source)
    result = record("./whole")
    assert re.search(r"main.consume \(\) at \S*goroutines.go:17\n", report_of(result))
    thread = re.search(r"panicked, in thread (\d+)", result.stderr)[1]
    assert re.search(rf"^\* {thread} ", replay("out", "info threads").stdout, re.M)

    # As `go test` links them.
    run(go, "build", "-ldflags=-s -w", "-o", "stripped", source)
    assert "panicked, in thread" in record("./stripped").stderr

"""`backtrail gdb`: at a terminal, in batch mode, and as an editor's GDB."""

import os
import pty
import re
import signal

import pexpect
import pytest

from remote import MARK, SETTINGS, MachineInterface, marked, spawn
from support import BACKTRAIL, backtrail, batch, debug, need, shared
from transcript import frames, recorded

PROMPT = "(gdb) "


@pytest.fixture(autouse=True)
def leaves_nothing_behind(tmp_path_factory, monkeypatch):
    need("gdb")
    directory = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(directory))
    yield
    assert list(directory.iterdir()) == []


def in_batch(commands, *operands):
    result = backtrail("gdb", *SETTINGS, *batch(marked(commands)), "--", *operands)
    return result.stdout.split(MARK)


def answer(terminal, line):
    terminal.sendline(line)
    terminal.expect_exact(PROMPT)
    return terminal.before


def test_stops_at_main_and_records_every_run(build):
    start, first, _, run, back, rerun, again, pid = in_batch(
        ["info record", "break done", "continue", "reverse-finish", "run", "reverse-finish",
         "info inferiors"], build("greeter"), "two words", "-q")
    assert "main (argc=3" in start and recorded(first) == 0
    for text in (run, rerun):
        assert "argument <two words>\nargument <-q>" in text
    assert "done();" in back and "done();" in again
    assert not os.path.exists("/proc/" + pid.split("process ")[1].split()[0])


def test_a_program_without_symbols(build):
    _, _, info = in_batch(["stepi 3", "info record"], build("calls", "-s"))
    assert recorded(info) == 3


@pytest.mark.xml
def test_a_trace(build, tmp_path):
    trace = tmp_path / "crash.trail"
    debug(build("crash"), "start", "record btrace", "continue", f"record save {trace}",
          args=["write"])
    _, stack, _, info, early = in_batch(["bt", "monitor window 1,5", "info record", "bt"], trace)
    assert [frame.split()[0] for frame in frames(stack)] == ["victim", "caller", "main"]
    assert recorded(info) == 5 and len(frames(early)) == 1 and "in main" in early


def test_a_foreign_trace_takes_gdb_multiarch(monkeypatch):
    monkeypatch.delenv("GDB", raising=False)
    need("gdb-multiarch")
    _, architecture, _, code = in_batch(["show architecture", "reverse-stepi", "x/i $pc"],
                                        shared("traces/ete-spec-1"))
    assert "aarch64" in architecture and re.search(r"=> 0x\w+:\t[a-z]", code)


def test_terminal_and_control_c(build):
    terminal = spawn(BACKTRAIL, "gdb", "-q", *SETTINGS, "--", build("greeter"))
    terminal.expect_exact(PROMPT)
    terminal.sendintr()
    terminal.expect_exact("Quit")
    terminal.expect_exact(PROMPT)

    os.killpg(terminal.pid, signal.SIGCONT)

    for word in ("one", "two"):
        terminal.sendline("continue")
        terminal.expect_exact("Continuing.")
        terminal.sendline(word)
        terminal.expect_exact(f"heard {word}")
        assert "received signal" not in terminal.before
        terminal.sendintr()
        terminal.expect_exact("received signal SIGINT")
        terminal.expect_exact(PROMPT)
    assert recorded(answer(terminal, "info record")) > 1000

    answer(terminal, "set confirm off")
    terminal.sendline("quit 5")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 5


@pytest.mark.parametrize("non_stop", ["off", "on"])
def test_as_the_gdb_of_an_editor(build, non_stop):
    keyboard, terminal = pty.openpty()
    with MachineInterface(BACKTRAIL, "gdb", *SETTINGS, "--interpreter=mi",
                          f"--tty={os.ttyname(terminal)}") as session:
        session.ask(f"-file-exec-and-symbols {build('greeter')}")
        session.ask(f"-gdb-set non-stop {non_stop}")
        session.ask("-exec-arguments hello")
        session.ask("-break-insert done")
        session.ask("-exec-run")
        assert b"argument <hello>" in os.read(keyboard, 1000)

        session.process.send_signal(signal.SIGINT)
        assert session.stop()["signal-name"] == "SIGINT"
        os.write(keyboard, b"\x04")
        assert session.move("-exec-continue")["func"] == "done"
        assert session.move("-exec-finish --reverse")["func"] == "main"
    os.close(keyboard)
    os.close(terminal)


def test_being_killed(build):
    with MachineInterface(BACKTRAIL, "gdb", *SETTINGS, "-i=mi", "--", build("calls")) as session:
        assert "func=\"main\"" in session.ask("-stack-info-frame")
        session.process.kill()
        # The pipe closes when the server, GDB and the program have all gone.
        session.process.stdout.read()


@pytest.mark.parametrize("arguments, env, message", [
    (["./missing"], {}, "No such file"),
    ([__file__], {}, "test_gdb_command.py"),
    (["true"], {"GDB": "/missing/gdb"}, "$GDB: /missing/gdb"),
])
def test_mistakes(arguments, env, message):
    result = backtrail("gdb", *arguments, env=env, check=False)
    assert result.returncode == 1 and message in result.stderr

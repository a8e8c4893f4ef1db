"""A process that we only attached to survives every way of leaving, in every front end.

Where the front end has breakpoints, one is in the process as we leave: at a function that the
process calls only once its input ends, so that a trap left behind kills it.
"""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from remote import SETTINGS, Client, server
from support import BACKTRAIL, TIMEOUT, backtrail, batch, eventually, need, run

SIGNALS = [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE,
           signal.SIGKILL, signal.SIGUSR2]
each_signal = pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
GDB = ["gdb", "-q", *SETTINGS, "-iex", "set confirm off",
       "-iex", "set breakpoint always-inserted on"]


def status_of(pid, field):
    return Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]


class Reader:
    """A running programs/reader.c."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.last_words = int(process.stdout.readline(), 16)
        self.code = self.read_code()
        # Until it waits for input, a step would end at once, and take the traps out again.
        self.await_resumed()

    def read_code(self):
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(self.last_words)
            return memory.read(4)

    def await_trap(self):
        eventually(lambda: self.read_code() != self.code)

    def await_resumed(self):
        eventually(lambda: status_of(self.pid, "State") == "S")

    def assert_unharmed(self):
        eventually(lambda: status_of(self.pid, "TracerPid") == "0")
        assert self.process.communicate(timeout=TIMEOUT)[0] == "goodbye\n"
        assert self.process.returncode == 0


@pytest.fixture
def reader(build):
    with subprocess.Popen([build("reader")], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        try:
            yield Reader(process)
        finally:
            process.kill()


@contextmanager
def front_end(*arguments, commands=()):
    """A running backtrail that reads COMMANDS, and then more, from a pipe."""
    with subprocess.Popen([BACKTRAIL, *map(str, arguments)], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL, text=True, start_new_session=True) as process:
        try:
            process.stdin.write("".join(command + "\n" for command in commands))
            process.stdin.flush()
            yield process
        finally:
            process.kill()


def signal_and_leave(process, number):
    """Some signals only interrupt a front end, which then finds that its input has ended."""
    process.send_signal(number)
    process.stdin.close()
    process.wait(TIMEOUT)


@pytest.mark.parametrize("arguments", ["-p {pid}", "--pid={pid}", "-pid {pid}", "{program} {pid}",
                                       "-ex attach~{pid}"])
def test_gdb_attaches_through_us(reader, arguments):
    need("gdb")
    words = [word.format(pid=reader.pid, program=reader.process.args[0]).replace("~", " ")
             for word in arguments.split()]
    result = backtrail(*GDB, *words, *batch(["break last_words", "bt", "info record"]))
    assert " in main " in result.stdout and "record-btrace" in result.stdout
    reader.assert_unharmed()


def test_gdb_is_given_a_process_and_also_a_program(reader, build):
    need("gdb")
    backtrail(*GDB, "-batch", "-p", reader.pid, "--", build("calls"))
    reader.assert_unharmed()


@pytest.mark.parametrize("last_commands", [[], ["quit"], ["detach"]], ids=str)
@pytest.mark.parametrize("command", [["debug", "-q"], GDB], ids=lambda command: command[0])
def test_quitting_and_the_end_of_input(reader, command, last_commands):
    need("gdb")
    commands = ["record stop", f"break *{reader.last_words}", "stepi", *last_commands]
    with front_end(*command, "-p", reader.pid, commands=commands) as process:
        reader.await_trap()
        process.stdin.close()
        reader.process.stdin.write("this ends the system call that is being stepped")
        reader.process.stdin.flush()
        process.wait(TIMEOUT)
    reader.assert_unharmed()


@each_signal
@pytest.mark.parametrize("attaching", ["option", "command"])
def test_a_signal_to_the_prompt(reader, attaching, number):
    arguments = ["-p", reader.pid] if attaching == "option" else ["-ex", f"attach {reader.pid}",
                                                                  reader.process.args[0]]
    commands = [f"break *{reader.last_words}", "continue"]
    with front_end("debug", "-q", *arguments, commands=commands) as process:
        reader.await_trap()
        signal_and_leave(process, number)
    reader.assert_unharmed()


@each_signal
def test_a_signal_to_backtrail_gdb(reader, number):
    need("gdb")
    commands = ["record stop", f"break *{reader.last_words}"]
    with front_end(*GDB, "-p", reader.pid, commands=commands) as process:
        reader.await_trap()
        signal_and_leave(process, number)
    reader.assert_unharmed()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_gdb_itself_ends_while_the_process_runs(reader, tmp_path, number):
    need("gdb")
    commands = [f"shell echo $PPID >{tmp_path}/pid", "record stop", f"break *{reader.last_words}",
                "continue"]
    with front_end(*GDB, "-p", reader.pid, commands=commands) as process:
        reader.await_trap()
        reader.await_resumed()
        os.kill(int((tmp_path / "pid").read_text()), number)
        process.wait(TIMEOUT)
    reader.assert_unharmed()


def break_and_continue(client, reader):
    assert client.ask(f"Z0,{reader.last_words:x},1") == "OK"
    client.send("c")
    reader.await_trap()
    reader.await_resumed()


@each_signal
def test_a_signal_to_the_server(reader, number):
    with server("--attach", ":0", reader.pid) as process, Client(process.port) as client:
        break_and_continue(client, reader)
        process.send_signal(number)
        process.wait(TIMEOUT)
    reader.assert_unharmed()


def test_a_server_of_another_program_is_killed(reader, build):
    with server(":0", build("calls")) as process, Client(process.port) as client:
        assert client.ask("!") == "OK" and client.ask(f"vAttach;{reader.pid:x}")[0] == "T"
        assert client.ask(f"Z0,{reader.last_words:x},1") == "OK"
        reader.await_trap()
        process.kill()
        reader.assert_unharmed()


def test_a_lost_connection(reader):
    with server("--once", "--attach", ":0", reader.pid) as process:
        with Client(process.port) as client:
            break_and_continue(client, reader)
        process.wait(TIMEOUT)
    reader.assert_unharmed()


@each_signal
def test_a_signal_to_the_recorder(reader, tmp_path, number):
    with front_end("record", "-o", tmp_path / "trail", "-p", reader.pid) as process:
        eventually(lambda: status_of(reader.pid, "TracerPid") != "0")
        reader.await_resumed()
        signal_and_leave(process, number)
    reader.assert_unharmed()


@pytest.mark.parametrize("command", [["debug"], GDB], ids=lambda command: command[0])
def test_kill_still_kills(reader, command):
    need("gdb")
    run(BACKTRAIL, *command, *batch(["kill"]), "-p", reader.pid)
    assert reader.process.wait(TIMEOUT) == -signal.SIGKILL

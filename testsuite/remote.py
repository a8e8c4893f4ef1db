"""Running the GDB server, and talking to it through GDB or with bare packets."""

import functools
import os
import re
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager

import pexpect
import pytest

from support import BACKTRAIL, TIMEOUT, batch, need, run

MARK = "@@@\n"
# The C library's debug information takes GDB longer to read than most tests take.
SETTINGS = ["-nx", "-iex", "set debuginfod enabled off", "-iex", "set debug-file-directory /none",
            "-iex", "set remotetimeout 120", "-iex", "maint set internal-error corefile no",
            # A GDB that is not the system's looks elsewhere for the pretty-printers.
            "-iex", "add-auto-load-scripts-directory /usr/share/gdb/auto-load",
            "-iex", "add-auto-load-safe-path /usr/share/gdb/auto-load"]
START = ["tbreak main", "continue", "record btrace"]
TO_DONE = ["tbreak done", "continue"]
# Before GDB 16, and from then on.
HISTORY_EDGE = re.compile("No more reverse-execution history|Reached end of recorded history")


def marked(commands):
    return [line for command in commands for line in ("echo @@@\\n", command)]


def in_gdb(setup, commands, program=(), debugger="gdb", sysroot="", env=None):
    """What stock GDB prints for each of COMMANDS, after SETUP."""
    result = run(need(debugger), *SETTINGS, "-iex", f"set sysroot {sysroot}",
                 *batch([*setup, *marked(commands)]), *program, env=env, check=False,
                 stderr=subprocess.STDOUT)
    answers = result.stdout.split(MARK)[1:]
    assert len(answers) == len(commands) and "internal-error" not in result.stdout, result.stdout
    return answers


@functools.lru_cache(maxsize=None)
def configuration(gdb):
    return run(gdb, "--configuration").stdout


@functools.lru_cache(maxsize=None)
def major_version(debugger):
    return int(re.search(r" (\d+)\.", run(debugger, "--version").stdout)[1])


def need_xml():
    if "--without-expat" in configuration(need("gdb")):
        pytest.skip("this GDB was built without XML support")


def need_lldb():
    if major_version(need("lldb")) < 21:
        pytest.skip("LLDB runs backwards from version 21 on")
    return need("lldb")


def lldb_options(commands, directory):
    """The options that make LLDB run all of COMMANDS, whatever they lead to, and leave."""
    script = directory / "commands.lldb"
    script.write_text("".join(f"{command}\n" for command in [*commands, "version"]))
    return ["-b", "-x", "-O", "settings set auto-confirm true",
            "-o", f"command source -e 0 -c 0 {script}"]


def lldb_answers(output, commands):
    answers = re.split(r"(?m)^\(lldb\) .*\n", output.partition("Executing commands in")[2])[1:-1]
    assert len(answers) == len(commands), output
    return answers


def in_our_lldb(operands, directory, *commands):
    """What `backtrail lldb` prints for each of COMMANDS."""
    need_lldb()
    result = run(BACKTRAIL, "lldb", *lldb_options(commands, directory), "--", *operands,
                 stderr=subprocess.STDOUT)
    return lldb_answers(result.stdout, commands)


def through_pipe(*arguments, target="remote"):
    return f"target {target} | {BACKTRAIL} serve " + " ".join(map(str, arguments))


def served(program, *commands, args=(), source=None, setup=START, **options):
    """Serve PROGRAM, run SETUP, and give what each of COMMANDS prints."""
    choice = ["--source", source.name] if source else []
    return in_gdb([through_pipe(*choice, "-", program, *args), *setup], commands, [program],
                  env=source and source.env, **options)


@contextmanager
def server(*arguments, prefix=(), **options):
    """A running `backtrail serve`, with its `greeting`, `port` and `program_pid`."""
    command = [*prefix, BACKTRAIL, "serve", *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
                          **options) as process:
        try:
            process.greeting = ""
            while "Listening on" not in process.greeting:
                line = process.stderr.readline()
                assert line, process.greeting
                process.greeting += line
            port = re.search(r"port (\d+)", process.greeting)
            pid = re.search(r"pid = (\d+)", process.greeting)
            process.port = port and int(port[1])
            process.program_pid = pid and int(pid[1])
            yield process
        finally:
            process.terminate()


def frame(payload):
    return b"$%s#%02x" % (payload, sum(payload) % 256)


class Client:
    """Speaks the protocol to a server on a loopback port."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self.input = b""

    def __enter__(self):
        return self

    def __exit__(self, *problem):
        self.socket.close()

    def receive(self):
        """The next packet, or None once the server has closed the connection."""
        while not (found := re.search(rb"\$([^#]*)#..", self.input)):
            try:
                more = self.socket.recv(1 << 16)
            except ConnectionResetError:
                return None
            if not more:
                return None
            self.input += more
        assert found[0] == frame(found[1])
        self.input = self.input[found.end():]
        return found[1].decode("latin-1")

    def send(self, payload):
        self.socket.sendall(frame(payload.encode("latin-1")))

    def ask(self, payload):
        self.send(payload)
        return self.receive()

    def read(self, document, annex=""):
        """All of a qXfer document, or the error."""
        text = ""
        while (piece := self.ask(f"qXfer:{document}:read:{annex}:{len(text):x},8000"))[0] == "m":
            text += piece[1:]
        return text + piece[1:] if piece[0] == "l" else piece

    def blocks(self, annex):
        """(begin, end) of each block, newest first."""
        text = self.read("btrace", annex)
        assert text.startswith("<!DOCTYPE"), text
        return [(int(begin, 16), int(end, 16))
                for begin, end in re.findall(r'begin="(\w+)" end="(\w+)"', text)]


def spawn(*command, env=None):
    """COMMAND on a terminal of its own."""
    return pexpect.spawn(str(command[0]), [str(word) for word in command[1:]], timeout=TIMEOUT,
                         env={**os.environ, "TERM": "dumb", **(env or {})}, encoding="utf-8",
                         dimensions=(500, 200))


def close_terminal(child):
    """By itself, pexpect gives the child a fixed time to end, and then raises an error."""
    child.kill(signal.SIGKILL)
    child.wait()
    child.ptyproc.delayafterclose = 0
    child.close()


class Piped:
    """A debugger on pipes, which is killed if it takes too long."""

    def __init__(self, *command, **options):
        self.process = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, start_new_session=True, **options)
        self.watchdog = threading.Timer(TIMEOUT, os.killpg, (self.process.pid, signal.SIGKILL))
        self.watchdog.start()
        self.unread = []

    def __enter__(self):
        return self

    def __exit__(self, *problem):
        self.process.terminate()
        self.process.communicate()
        timed_out = self.watchdog.finished.is_set()
        self.watchdog.cancel()
        assert not timed_out


class MachineInterface(Piped):
    """GDB/MI over pipes, as an editor drives it."""

    def __init__(self, *command):
        super().__init__(*command, stderr=subprocess.STDOUT, text=True, errors="backslashreplace",
                         bufsize=1)

    def take(self, prefix):
        """The oldest line that starts with PREFIX and has not been taken."""
        while not (found := [line for line in self.unread if line.startswith(prefix)]):
            self.unread.append(self.process.stdout.readline())
            assert self.unread[-1], "".join(self.unread)
        self.unread.remove(found[0])
        return found[0]

    def ask(self, command):
        """The result, after the console output that came before it."""
        self.process.stdin.write(f"7{command}\n")
        result = self.take("7^")
        assert not result.startswith("7^error"), result
        console = [line for line in self.unread if line.startswith("~")]
        self.unread = [line for line in self.unread if not line.startswith("~")]
        return "".join(console) + result

    def stop(self):
        """The fields of the next stop."""
        return dict(reversed(re.findall(r'([\w-]+)="([^"]*)"', self.take("*stopped"))))

    def move(self, command):
        self.ask(command)
        return self.stop()

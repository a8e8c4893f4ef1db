"""The prompt on a terminal."""

import os
import termios

import pexpect
import pytest

from remote import close_terminal
from support import BACKTRAIL, need

PROMPT = "(backtrail) "


class Terminal:
    def __init__(self, *arguments, **env):
        self.child = pexpect.spawn(
            str(BACKTRAIL), ["debug", "-q", *map(str, arguments)], encoding="utf-8", timeout=60,
            env={**os.environ, "TERM": "dumb", **env}, dimensions=(50, 200))
        self.child.delaybeforesend = None
        self.until(PROMPT)

    def until(self, text):
        self.child.expect_exact(text)
        return self.child.before.replace("\r\n", "\n")

    def type(self, keys, until=PROMPT):
        self.child.send(keys)
        return self.until(until)

    def run(self, *lines):
        """The output of the last line."""
        return [self.type(line + "\n").partition("\n")[2] for line in lines][-1]

    def status(self):
        self.child.expect(pexpect.EOF)
        return self.child.wait()


@pytest.fixture
def terminal():
    opened = []

    def open_terminal(*arguments, **env):
        opened.append(Terminal(*arguments, **env))
        return opened[-1]

    yield open_terminal
    for each in opened:
        close_terminal(each.child)


def test_enter_repeats_what_gdb_repeats(build, terminal):
    prompt = terminal(build("calls"))
    assert prompt.run("start", "") == ""
    assert prompt.run("rec b", "n", "") == "34\t\t\ttotal += mid(i);\n"
    assert prompt.run("b done", "c", "instruction-history 1,2", "") == ""
    assert prompt.run("rec inst +", "").startswith("13\t")
    assert prompt.run("x/2xb &greeting", "").endswith("<greeting+2>:\t0x6c\t0x6c\n")
    assert prompt.run("list 1,3", "").startswith("4\t")
    assert "#3\t" in prompt.run("set record instruction-history-size 2", "record find leaf", "")


@pytest.mark.parametrize("keys, completed", [
    ("reverse-f\t", "reverse-finish"),
    ("rec fun\t", "rec function-call-history"),
    ("set record btrace on\tdr\t", "set record btrace on-overflow drain"),
    ("break facto\t", "break factorial"),
    ("help info thr\t", "help info threads"),
    ("thread apply all backt\t", "thread apply all backtrace"),
])
def test_completion(build, terminal, keys, completed):
    assert terminal(build("calls")).type(keys + "\n", until="\n").strip() == completed


def test_editing_and_saved_history(build, terminal):
    first = terminal(build("calls"))
    assert "Breakpoint 1 at" in first.type("leaf\x01break \n")
    first.child.sendeof()
    assert first.status() == 0
    assert "line 7" in terminal(build("calls")).type("\x10\n")


def test_ctrl_c_drops_the_line_being_typed(build, terminal):
    prompt = terminal(build("calls"))
    prompt.type("bogus", until="bogus")
    assert "Quit" in prompt.type("\x03")
    assert prompt.run("info record") == "No recording is currently active.\n"


def test_ctrl_c_interrupts_the_program(build, source, terminal):
    prompt = terminal(build("ticks"), 0, **source.env)
    prompt.run("break work", "run", source.record)
    for _ in range(2):
        prompt.type("continue\n", until="Continuing.")
        assert "Program received signal SIGINT, Interrupt." in prompt.type("\x03")
    assert "Recorded" in prompt.run("info record")


def test_ctrl_c_ends_a_long_listing(build, terminal):
    prompt = terminal(build("ticks"), 3000000)
    prompt.run("start", "set record btrace on-overflow drain", "record btrace", "continue")
    prompt.type("instruction-history 1,99999999\n", until="<tick+")
    assert "Quit" in prompt.type("\x03")
    assert "#0 " in prompt.run("record goto 100000")
    assert prompt.run("instruction-history 7,7").startswith("7\t")


def test_ctrl_c_ends_a_long_replay_at_a_usable_place(build, terminal):
    prompt = terminal(build("ticks"), 20000000)
    prompt.run("start", "set record btrace on-overflow drain", "record btrace", "continue",
               "break tick", "ignore 2 100000000")
    prompt.type("reverse-continue\n", until="Continuing.")
    assert "Replay interrupted." in prompt.type("\x03")
    assert "Replay in progress." in prompt.run("reverse-stepi", "info record")


def test_the_program_has_the_terminal_and_its_own_modes(terminal):
    prompt = terminal(need("sh"), "-c", "stty -echo; echo ask; read a; kill -INT $$; read b; "
                                        'echo "got $a $b"')
    prompt.type("run\n", until="ask\r\n")
    assert "one" not in prompt.type("one\n")
    prompt.type("continue\n", until="Continuing.")
    while termios.tcgetattr(prompt.child.child_fd)[3] & termios.ECHO:
        pass
    assert prompt.type("two\n").startswith("\ngot one two\n")
    prompt.type("info record\n", until="info record")


def test_questions(build, terminal):
    prompt = terminal(build("calls"))
    prompt.type("break nothing\n", until="(y or [n]) ")
    assert "pending" not in prompt.type("\n")
    prompt.run("start")
    prompt.type("kill\n", until="(y or n) ")
    prompt.type("what\n", until="Please answer y or n.")
    assert "Not confirmed." in prompt.type("n\n")
    prompt.type("quit\n", until="Quit anyway? (y or n) ")
    prompt.child.sendline("y")
    assert prompt.status() == 0


def test_the_user_is_asked_at_the_limit(build, source, terminal):
    prompt = terminal(build("calls"), **source.env)
    prompt.run("start", "set record btrace insn-number-max 30",
               "set record btrace stop-at-limit on", source.record, "break done")
    prompt.type("continue\n", until="([y] or n) ")
    assert "Process record: stopped by user." in prompt.type("n\n")
    assert "Lowest recorded instruction number is 1." in prompt.run("info record")
    prompt.type("continue\n", until="([y] or n) ")
    assert "Breakpoint 2, done" in prompt.type("\n")
    assert "Log contains 30 instructions." in prompt.run("info record")


@pytest.mark.parametrize("no_color, is_coloured", [("", True), ("1", False)])
def test_colour(build, terminal, no_color, is_coloured):
    prompt = terminal(build("calls"), TERM="xterm", NO_COLOR=no_color)
    assert ("\033[33mmain\033[m" in prompt.run("start")) == is_coloured

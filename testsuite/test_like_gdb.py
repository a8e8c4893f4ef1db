"""The same commands in stock GDB and in backtrail give the same output."""

import re
import subprocess

import pytest

from support import SOURCES, debug, gdb

MARK = "@@@ "
TO_DONE = ["break done", "continue", "delete"]
STEPS = ["reverse-stepi", "reverse-nexti", "reverse-step", "reverse-next",
         "stepi", "nexti", "step", "next", "finish"]
MOVES = [*STEPS, "reverse-finish"]
AFTER_RECURSIVE_CALLS = range(123, 129)

# What differs on purpose: values of variables, the spelling of instructions, and ids.
DIFFERENCES = [
    (r"(?m)^((?:#\d+ +|.*reakpoint \d+, )?(?:0x\w+ in )?[^\s(]+) \([^\n\t]*\)( at | from |$)",
     r"\1 ()\2"),
    (r"(?m)^(.*0x[0-9a-f]+(?: <.*>)?:\t(?:(?:[0-9a-f]{2} ?)+ *\t)?)(?:[a-z]{2}|jmp).*$", r"\1"),
    (r"(?m)^(Value returned|Run till exit|Run back to|Recording format|Buffer size).*\n", ""),
    (r"(?m)^(\(More stack frames|Will ignore).*\n", ""),
    (r":\t\n(Cannot access)", r":\t\1"),
    (r"(Thread|process) [\d.]+", r"\1"),
    (r"(?m)^\d+\t(in \S+|\S+: No such file or directory\.)\n", ""),
    (r" from /\S*/", " from "),
    # GDB says this even of a stack that has reached main().
    (r"(?m)^(#\d+ +(?:0x\w+ in )?main \(.*\n)Backtrace stopped: not enough.*\n", r"\1"),
]


def answers(result):
    """The normalised output of each command after the first mark."""
    text = result.stdout
    for pattern, replacement in DIFFERENCES:
        text = re.sub(pattern, replacement, text)
    return text.split(MARK)[1:]


def marked(commands):
    return [line for command in commands for line in (f"echo {MARK}{command}\\n", command)]


def assert_same(ours, theirs, commands):
    assert len(ours) == len(theirs) == len(commands)
    wrong = [f"after {commands[index - 1]!r}:\n--- GDB\n{expected}--- backtrail\n{actual}"
             for index, (actual, expected) in enumerate(zip(ours, theirs)) if actual != expected]
    assert not wrong, f"{len(wrong)} differ\n" + "\n".join(wrong[:12])


@pytest.fixture
def compare(btrace_oracle):
    """compare(program, commands): records main() up to done(), then runs COMMANDS in both."""

    def compare_recorded(program, commands, prelude=TO_DONE):
        options = dict(stderr=subprocess.STDOUT, check=False)
        theirs = gdb(program, "set sysroot /", f"target remote | {btrace_oracle} {program}",
                     "tbreak main", "continue", "record btrace bts", *prelude,
                     *marked(commands), **options)
        for source in SOURCES:
            ours = debug(program, "start", source.record, *prelude, *marked(commands),
                         source=source, **options)
            assert_same(answers(ours), answers(theirs), commands)

    return compare_recorded


def compare_live(program, commands):
    options = dict(stderr=subprocess.STDOUT, check=False)
    theirs = gdb(program, "set print thread-events off", "start", *marked(commands), **options)
    ours = debug(program, "start", *marked(commands), **options)
    assert_same(answers(ours), answers(theirs), commands)


def history_length(program):
    text = debug(program, "start", "record btrace", *TO_DONE, "info record").stdout
    return int(re.search(r"Recorded (\d+)", text)[1])


def from_each(numbers, moves):
    return [command for number in numbers for move in moves
            for command in (f"record goto {number}", move, "info record")]


def test_histories_and_their_modifiers(build, compare):
    compare(build("calls"), [
        "info record",
        "record instruction-history 1,999",
        *(f"record instruction-history /{letters} 1,40" for letters in "s m r b f p pf".split()),
        "record instruction-history /m /pf 5,9",
        *(f"record function-call-history {modifiers} 1,99"
          for modifiers in ["", "/c", "/i", "/l", "/cli", "/l /c"]),
        "record goto 20",
        "record instruction-history 15,25",
        "record instruction-history /p 15,25",
    ])


@pytest.mark.parametrize("history", ["instruction-history", "function-call-history"])
def test_paging(build, compare, history):
    def pages(*arguments):
        return [f"record {history} {argument}".strip() for argument in arguments]

    compare(build("calls"), [
        *pages("", "", "-", "-", "+", "3", "", "-", "-", "-", "-", "+", "2,4", "+", "5,+3", "-",
               "9,-3", "", "3,-3", "20,9999", "", "-"),
        "record goto 30", *pages("-", "-", "+"),
        "record goto 31", *pages("+", "+", "-"),
        "record goto 2", *pages("-", "-"),
        "record goto 190", *pages("+", "+"),
        "record goto end", *pages("-", "+", "+"),
        f"set record {history}-size 3", f"show record {history}-size", *pages("7", "", "-"),
        f"set record {history}-size 0", f"show record {history}-size",
        "reverse-stepi", *pages(""),
    ])


def test_messages(build, compare):
    ranges = ["0", "9999", "5,2", "4294967296", "1,4294967296", "3,+0", "3,-0", "3,-4", "-3", "5 6",
              "/x", "/", "3,", "3,+", "x", "2,3 4"]
    compare(build("calls"), [
        *(f"record {history}-history {argument}"
          for history in ["instruction", "function-call"] for argument in ranges),
        *(f"record goto {argument}" for argument in ["0", "9999", "4294967296", "", "5", "5"]),
        "record delete", "record goto begin", "reverse-stepi", "reverse-continue",
        "reverse-finish", "record goto 2+3", "record goto end", "record delete", "record btrace",
        "set record instruction-history-size 3000000000", "show record btrace cpu",
        "set record btrace cpu intel: 6/85/4", "show record btrace cpu",
        "show record btrace replay-memory-access", "record stop", "info record", "record stop",
        "record instruction-history", "record goto 1", "record btrace bogus", "bogus", "info bogus",
    ])


def test_backtraces_in_replay(build, compare):
    program = build("calls")
    compare(program, [command for number in range(1, history_length(program), 3)
                      for command in (f"record goto {number}", "backtrace")])


def test_each_move_from_each_place(build, compare):
    program = build("calls")
    numbers = [*range(1, 45), *range(86, history_length(program) + 1)]
    # After a recursive call has returned, GDB goes back to that call, not to the frame's own.
    finishing = [number for number in numbers if number not in AFTER_RECURSIVE_CALLS]
    compare(program, from_each(numbers, STEPS) + from_each(finishing, ["reverse-finish"]))


def test_moves_in_optimised_code(build, compare):
    program = build("optimised", "-O2")
    compare(program, from_each(range(1, history_length(program) + 1), MOVES))


def test_tail_calls(build, compare):
    """Without inlining: in replay GDB leaves out the function that holds an inlined call."""
    program = build("optimised", "-O2", "-fno-inline")
    compare(program, ["record function-call-history /cli 1,99",
                      *(command for number in range(1, history_length(program))
                        for command in (f"record goto {number}", "backtrace"))])


def test_lazy_binding(build, compare):
    program = build("lazy_call", "-Wl,-z,lazy")
    end = history_length(program)
    compare(program, ["record function-call-history /ci 1,99",
                      *from_each(range(end - 18, end), MOVES), "record goto end",
                      *["reverse-next", "info record"] * 5, *["next", "info record"] * 3])


def test_breakpoints_in_both_directions(build, compare):
    compare(build("calls"), [
        "break leaf", "tbreak calls.c:14", "break *factorial",
        *["reverse-continue", "info record"] * 4, "info breakpoints", "disable 5",
        "reverse-continue", "reverse-continue", "reverse-continue 2", "info record",
        "reverse-continue", "continue", "ignore 3 1", "continue", "info record", "next", "next",
        "set exec-direction reverse", "next", "step", "finish", "continue", "reverse-next",
        "set exec-direction forward", "delete 3", "enable 5", "continue", "delete", "continue",
        "info record", "step", "info record", "reverse-step 3", "stepi 4",
    ])


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-static",)], ids=str)
def test_live_stepping(build, flags):
    compare_live(build("calls", *flags), [
        "next", *["step"] * 4, "backtrace", "up", "up", "up", "down", "frame 0", "frame 7",
        "down", "finish", "stepi", "nexti 2", "next 3", "break factorial", "continue",
        "continue 2", "backtrace 2", "backtrace -1", "delete", "up", "finish", "backtrace",
        *["step"] * 12, "continue", "backtrace", "step",
    ])


def test_live_stepping_in_optimised_code(build):
    program = build("optimised", "-O2")
    compare_live(program, ["step"] * 16)
    compare_live(program, ["next"] * 5)


def test_listing_and_examining(build):
    compare_live(build("calls"), [
        "list", "list -", "list", "list", "list", "list mid", "list", "list 3,6", "list calls.c:20",
        "list 12,", "list ,12", "list 99", "x/s &greeting", "x/6c &greeting", "x/3xb &greeting",
        "x", "x/2dw &total", "x/tb &greeting", "x/3oh &greeting", "x/3i $pc", "x/2i main",
        "x/x 0", "disassemble leaf", "disassemble /r", "disassemble mid,+8",
        "info registers rip cs", "info signals SIGSEGV", "info signals 14",
    ])

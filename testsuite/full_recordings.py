"""What the tests of `record full` at the prompt and in GDB share."""

import json
import platform
import re
import subprocess

import pytest

import trail_reader
from remote import MARK, SETTINGS, in_gdb, marked
from support import backtrail, batch, need

needs_values = pytest.mark.skipif(platform.machine() != "x86_64",
                                  reason="values are recorded on x86-64")

MOVES = ["reverse-finish", "reverse-next", "reverse-next", "reverse-step", "reverse-step",
         "reverse-stepi", "reverse-nexti", "reverse-finish", "reverse-next", "reverse-step",
         "reverse-step", "reverse-step", "step", "next", "stepi", "nexti", "finish", "next"]
BOTH_WAYS = ["reverse-continue"] * 3 + ["continue"] * 2 + ["reverse-continue"]


def record_full(program, directory, *arguments):
    trace = directory / "full.trail"
    backtrail("record", "--full", "-o", trace, "--", program, *arguments, check=False)
    return trace


def verify(trail):
    return json.loads(backtrail("verify", "--json", trail, check=False).stdout)


def assert_verified(trail):
    """Returns the number of instructions."""
    report = verify(trail)
    assert report["lost"] == [] and report["verified"] == report["instructions"] > 0
    return report["instructions"]


def with_altered_read(trace, directory):
    """A copy in which the program reads something other than "hello", and a pattern for why."""
    values = trail_reader.Values(trace)
    values.alter(next(event for event in values.events
                      if event.kind == "write" and event.data.startswith(b"hello")), "data")
    altered = directory / "altered.trail"
    values.save(altered)
    report = verify(altered)
    return altered, re.escape(report["lost"][0]["reason"])


def in_our_gdb(operand, *commands):
    """What `backtrail gdb` prints for each of COMMANDS."""
    need("gdb")
    result = backtrail("gdb", *SETTINGS, *batch(marked([*commands, "echo"])), "--", operand,
                       check=False, stderr=subprocess.STDOUT)
    answers = result.stdout.split(MARK)[1:-1]
    assert len(answers) == len(commands), result.stdout
    assert not re.search("Python|Traceback|internal-error", result.stdout), result.stdout
    return answers


def in_stock_recording(program, *commands):
    """The same from GDB's own `record full`, which has run from main() to done()."""
    # GDB 13 misses hardware watchpoints when it goes backwards through its own recording.
    setup = ["set can-use-hw-watchpoints 0", "tbreak main", "run", "record full", "tbreak done",
             "continue"]
    return [answer.replace("Watchpoint", "Hardware watchpoint")
            for answer in in_gdb(setup, commands, [program])]

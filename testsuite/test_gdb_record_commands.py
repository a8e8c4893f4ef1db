"""GDB's `record` commands inside `backtrail gdb`."""

import subprocess

import pytest

from remote import MARK, SETTINGS, marked
from support import backtrail, batch, debug, need
from transcript import recorded

COMMANDS = ["record", "record full", "record btrace", "record btrace bts", "record btrace pt",
            "record goto begin", "record goto 1", "record goto end", "record delete",
            "record instruction-history", "record function-call-history", "record save saved",
            "record full restore missing", "target record-full", "info record", "record stop"]


def in_batch(commands, operand, **options):
    need("gdb")
    result = backtrail("gdb", *SETTINGS, *batch(marked(commands)), "--", operand, check=False,
                       stderr=subprocess.STDOUT, **options)
    answers = result.stdout.split(MARK)[1:]
    assert len(answers) == len(commands), result.stdout
    assert "Python" not in result.stdout and "Traceback" not in result.stdout
    return answers


@pytest.mark.xml
def test_a_bare_record_keeps_no_values(build):
    twice, _, start, _, info = in_batch(["record", "record stop", "record", "stepi 3",
                                         "info record"], build("calls"))
    assert "already being recorded" in twice
    assert "past values of registers and memory are not kept" in start
    assert recorded(info) == 3


@pytest.mark.parametrize("subject", ["program", "trace"])
def test_no_command_gives_a_python_error(build, tmp_path, subject):
    operand = build("calls")
    if subject == "trace":
        debug(operand, "start", "record btrace", "next 2", f"record save {tmp_path}/calls.trail")
        operand = tmp_path / "calls.trail"
    # Each is tried with a recording and without, and followed by what runs our hooks.
    in_batch([line for command in COMMANDS
              for line in ("record btrace", "stepi", command, "record stop", command, "stepi",
                           "bt")], operand, cwd=tmp_path)


def test_a_recording_saved_at_a_crash_has_the_signal(build, tmp_path):
    need("gdb")
    trace = tmp_path / "crash.trail"
    backtrail("gdb", *SETTINGS, *batch(["continue", f"monitor record save {trace}"]), "--",
              build("crash"), "write")
    assert "ends with SIGSEGV" in backtrail("replay", trace).stdout

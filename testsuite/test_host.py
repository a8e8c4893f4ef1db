"""Process control, in what differs between x86-64 and AArch64."""

import platform
import re

import pytest

from stress_driver import STEP, address_of, record
from remote import served
from support import debug, gdb
from transcript import frames, instructions, sections

IS_ARM = platform.machine() == "aarch64"
only_on_arm = pytest.mark.skipif(not IS_ARM, reason="this is not AArch64")


@pytest.fixture
def program(build):
    return build("exclusive", "-static", *["-mno-outline-atomics"] * IS_ARM)


def test_atomics_and_a_restarted_call(build, program, source):
    if IS_ARM and source != STEP:
        # The simulation single-steps, and so cannot get through a load-exclusive.
        program = build("exclusive", "-static", "-march=armv8.1-a")
    recording = record(source, program)
    assert recording.status == 5 and not recording.gaps
    assert f"{address_of(program, 'on_alarm'):x}" in recording.addresses


def test_a_watchpoint_stops_after_the_write(build, source):
    program = build("calls", "-static")

    def watch(source):
        *stops, listing = served(program, "watch total", "continue", "continue",
                                 "record instruction-history 1,9999", source=source)
        assert re.findall(r"New value = (\d+)", "".join(stops)) == ["2", "6"]
        return instructions(listing)

    assert watch(source) == watch(STEP) != []


@only_on_arm
def test_an_atomic_sequence_is_listed_as_it_ran(program):
    listing = sections(program, "break count", "break done", "run", STEP.record, "continue",
                       "record instruction-history 1,9999")[-1]
    kinds = re.findall(r"\b(?:(ld)a?xr|(st)l?xr)\b", listing)
    assert ["".join(kind) for kind in kinds] == ["ld", "st", "ld", "st", "ld"]


@only_on_arm
def test_registers_and_frames_are_gdbs(build):
    program = build("calls", "-static")
    commands = ["break factorial", "run", "continue", "stepi 3", "backtrace",
                "info registers x0 x30 pc"]
    ours, theirs = debug(program, *commands).stdout, gdb(program, *commands).stdout
    assert frames(ours) == re.findall(r"(?m)^#\d+ +(?:0x\w+ in )?(\w+)", theirs) != []
    rows = r"(?m)^(x0|x30|pc) +(0x\w+)"
    assert re.findall(rows, ours) == re.findall(rows, theirs) != []

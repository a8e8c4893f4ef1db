"""Picking apart what the prompt prints."""

import re

from support import debug

SECTION = "@@@\n"


def sections(program, *commands, **options):
    """The standard output of each command, in order."""
    marked = [line for command in commands for line in ("echo @@@\\n", command)]
    return debug(program, *marked, **options).stdout.split(SECTION)[1:]


def instructions(text):
    """(number, address) for each row of an instruction history."""
    rows = re.findall(r"(?m)^(\d+)\t(?:=> |   )(0x[0-9a-f]+)", text)
    return [(int(number), int(address, 16)) for number, address in rows]


def calls(text):
    """(level, name) for each row of a call history."""
    rows = re.findall(r"(?m)^\d+\t( *)([^\t\n]+)", text)
    return [(len(indent) // 2, name) for indent, name in rows]


def frames(text):
    """The function of each frame."""
    return re.findall(r"(?m)^#\d+ +(?:0x[0-9a-f]+ in )?(.+?)(?: \(\).*)?$", text)


def recorded(text):
    """The number of instructions in the output of `info record`."""
    return int(re.search(r"Recorded (\d+) instructions", text)[1])


def position(text):
    """The replay position in the output of `info record`, or None."""
    found = re.search(r"At instruction (\d+)", text)
    return found and int(found[1])

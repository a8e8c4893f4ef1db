"""Forks: the frames that a child inherits, following it, and catchpoints."""

import re

import pytest

from support import backtrail, replay

INHERITED = ["culprit", "in_child", "spawn", "supervise", "main"]


@pytest.fixture(scope="module")
def forker(build):
    return build("forker", "-static")


def functions(backtrace):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) \(", backtrace, re.M)


def record_child(directory, source, *command, options=()):
    result = backtrail("record", "-f", "--on-crash", "--source", source.name, *options, "-o",
                       directory, "--", *command, env=source.env)
    (trail,) = directory.glob("*.trail")
    return trail, result.stderr


def test_a_child_shows_the_frames_that_it_inherited(forker, source, tmp_path):
    trail, report = record_child(tmp_path, source, forker, "crash")
    assert functions(report) == INHERITED
    assert functions(replay(trail, "bt").stdout) == INHERITED
    at_start = replay(trail, "record goto begin", "bt").stdout
    assert functions(at_start)[-4:] == ["split", "spawn", "supervise", "main"]


@pytest.mark.parametrize("options", [(), ("--all",), ("--last", "20")], ids=" ".join)
def test_inherited_frames_that_longjmp_leaves_are_gone(forker, source, tmp_path, options):
    trail, _ = record_child(tmp_path, source, forker, "jump", options=options)
    assert functions(replay(trail, "bt").stdout) == ["culprit", "supervise", "main"]

"""Answers about lines, calls and source text that are easy to get plausibly wrong."""

import os
import re
import shutil

import pytest

from support import PROGRAMS, SOURCES, backtrail, debug, gdb, need, replay, run

TO_THE_END = ("break exit", "continue")


def counts(text):
    return re.findall(r"^.* (?:ran \d+ times?|has no code.*)\.$", text, re.M)


def test_a_line_without_code_did_not_run(build, source):
    result = debug(build("empty_lines", "-O2"), "start", source.record, *TO_THE_END,
                   "record find empty_lines.c:8", "record find empty_lines.c:9", source=source)
    assert counts(result.stdout) == ["empty_lines.c:8 has no code; the next line that has is 9.",
                                     *["empty_lines.c:9 ran 20 times."] * 2]


def test_the_opening_line_is_not_counted_as_the_loop_after_it(build, source):
    result = debug(build("empty_lines"), "start", source.record, *TO_THE_END,
                   *(f"record find empty_lines.c:{line}" for line in (8, 12, 14, 16)),
                   source=source)
    assert counts(result.stdout) == ["empty_lines.c:8 ran 0 times.",
                                     "empty_lines.c:12 has no code; the next line that has is 14.",
                                     *["empty_lines.c:14 ran 1 time."] * 2,
                                     "empty_lines.c:16 ran 7 times."]


@pytest.mark.parametrize("level, lines", [("-O0", [5, 8, 9, 12, 14, 16]), ("-O2", [3, 6, 8, 9])])
def test_info_line_is_as_in_gdb(build, level, lines):
    program = build("empty_lines", level)
    commands = [f"info line empty_lines.c:{line}" for line in lines]
    expected = gdb(program, *commands).stdout
    assert "but contains no code" in expected
    assert debug(program, *commands).stdout == expected


@pytest.mark.parametrize("source", [
    pytest.param(source, id=source.name, marks=[] if source.name == "soft" else pytest.mark.long)
    for source in SOURCES])
def test_a_long_call_is_one_row(build, source):
    calls = 10100
    listings = [f"call-history {modifiers} {where}" for modifiers in ("/u", "/d1")
                for where in ("1,+5", "1,1000000")]
    result = debug(build("long_call"), "start", "set record btrace on-overflow drain",
                   source.record, "break 10", "continue", "call-history /u", *listings,
                   args=[calls], source=source)
    assert re.findall(r"^\d+\t\w+$", result.stdout, re.M) == ["1\tmain"] * (1 + len(listings))


class Project:
    """A source file and its program, which are older than anything that the test writes."""

    def __init__(self, directory):
        self.text = directory / "calls.c"
        self.program = directory / "calls"
        self.trail = directory / "calls.trail"
        shutil.copy(PROGRAMS / "calls.c", self.text)
        self.compile()
        self.age(self.text, 300)
        self.age(self.program, 200)

    @staticmethod
    def age(path, seconds):
        moment = path.stat().st_mtime - seconds
        os.utime(path, (moment, moment))

    def compile(self):
        run(need("gcc"), "-g", "-Wl,--build-id", "-o", self.program, self.text)

    def record(self, source):
        debug(self.program, "start", source.record, "break leaf", "continue",
              f"record save {self.trail}", source=source)
        self.age(self.trail, 100)

    def edit(self):
        self.text.write_text("\n" + self.text.read_text())


def warnings(result):
    return re.findall("^warning: Source file (.*)", result.stderr, re.M)


SHOWING_SOURCE = ["list", "list main", "frame", "reverse-step", "record goto begin",
                  "instruction-history /s 1,20", "instruction-history /m 1,20",
                  "disassemble /s main"]


def test_a_file_edited_after_the_recording(source, tmp_path):
    project = Project(tmp_path)
    project.record(source)
    assert not warnings(replay(project.trail, *SHOWING_SOURCE))

    project.edit()
    expected = [f"{project.text} is more recent than the recording."]
    for command in SHOWING_SOURCE:
        assert warnings(replay(project.trail, command)) == expected, command
    project.program.unlink()
    assert warnings(replay(project.trail, *SHOWING_SOURCE)) == expected


def test_an_edit_is_noticed_in_a_later_copy_of_the_recording(tmp_path):
    project = Project(tmp_path)
    backtrail("record", "--all", "-o", project.trail, project.program, check=False)
    project.program.unlink()
    project.age(project.trail, -100)
    far_east = {"TZ": "EAST-12"}
    assert not warnings(backtrail("replay", "-batch", "-ex", "record goto begin", "-ex",
                                  "list main", project.trail, env=far_east))
    project.edit()
    assert warnings(replay(project.trail, "list main")) == [
        f"{project.text} is more recent than the recording."]


def test_an_edit_that_is_older_than_the_recording(tmp_path):
    project = Project(tmp_path)
    project.edit()
    backtrail("record", "--all", "-o", project.trail, project.program, check=False)
    assert warnings(replay(project.trail, "list main")) == [
        f"{project.text} is more recent than executable."]
    project.compile()
    assert warnings(replay(project.trail, "list main")) == [
        f"{project.text} may have changed: {project.program} has been rebuilt."]


def test_a_file_edited_before_a_live_session(tmp_path):
    project = Project(tmp_path)
    assert not warnings(debug(project.program, "start", "next", "list"))
    project.edit()
    assert warnings(debug(project.program, "start", "next", "list")) == [
        f"{project.text} is more recent than executable."]

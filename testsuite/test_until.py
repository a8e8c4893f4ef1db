"""until, advance, clear and bookmarks at the prompt, compared with stock GDB."""

import re
import subprocess

import pytest

from full_recordings import needs_values
from remote import MARK, marked
from support import debug, gdb, replay

IN_DESCEND = ["tbreak descend", "continue"]
WALKS = {
    "loop": ["until", "until", "until", "until", "until"],
    "same frame": [*IN_DESCEND, "until 13", "backtrace", "until 6", "backtrace"],
    "any frame": [*IN_DESCEND, "advance 13", "backtrace", "advance add",
                  "advance 22", "advance 22"],
    "return to the goal": [*IN_DESCEND, "advance 14", "until 13", "backtrace"],
    "outer frame": ["advance 13", "up 2", "until 14", "backtrace"],
    "breakpoint": ["break add", "until 22", "delete", "advance main", "advance"],
}
PASTS = {"live": [], "history": ["record btrace"], "values": ["record full"]}


def answers(debugger, program, setup, commands):
    text = debugger(program, "start", *setup, *marked(commands), check=False,
                    stderr=subprocess.STDOUT).stdout
    return text.split(MARK)[1:]


def places(text):
    """The functions and source lines that were printed."""
    return re.findall(r"(\w+) \(.*\) at until\.c:(\d+)|^(\d+)\t", text, re.M)


@pytest.mark.parametrize("past", ["live", "history", pytest.param("values", marks=needs_values)])
@pytest.mark.parametrize("walk", WALKS)
def test_moves_end_where_gdbs_do(build, walk, past):
    program = build("until")
    commands = [command for command in WALKS[walk] if past == "live" or command != "advance main"]
    setup = PASTS[past] and [*PASTS[past], "advance 24", "stepi", "record goto begin"]
    expected = [places(text) for text in answers(gdb, program, [], commands)]
    assert any(expected)
    assert [places(text) for text in answers(debug, program, setup, commands)] == expected


@pytest.mark.parametrize("past", ["history", pytest.param("values", marks=needs_values)])
def test_moves_backwards(build, past):
    setup = [*PASTS[past], "advance 22", "set exec-direction reverse"]
    commands = ["advance 14", "until 11", "backtrace", "advance 22", "until 20", "until 6"]
    texts = answers(debug, build("until"), setup, commands)
    assert [places(text)[0][:2] for text in texts[:5]] == [
        ("descend", "14"), ("descend", "11"), ("descend", "11"), ("main", "21"), ("main", "20")]
    assert len(places(texts[2])) == 2
    assert "No more reverse-execution history" in texts[5]


def test_clear_answers_as_gdb_does(build):
    commands = ["break add", "break 6", "clear add", "clear add", "break 21", "clear until.c:22",
                "clear 21", "clear 21", "break 7", "break 8", "clear 8", "clear nothing", "clear",
                "break", "clear", "clear", "break *descend", "clear descend", "clear *descend",
                "clear *descend"]
    program = build("until")
    ours, theirs = (answers(debugger, program, [], commands) for debugger in (debug, gdb))
    for command, our, their in zip(commands, ours, theirs):
        assert our == their or command.startswith("break"), command


def test_until_needs_a_process(build):
    assert debug(build("until"), "until", "advance 6", check=False).stderr == \
        "The program is not being run.\n" * 2


@pytest.mark.parametrize("past", ["history", pytest.param("values", marks=needs_values)])
def test_bookmarks_answer_as_gdbs_do(build, past):
    commands = ["info bookmarks", "delete bookmark", "bookmark", "next", "next", "bookmark",
                "advance 22", "bookmark", "info bookmarks", "goto-bookmark 2", "goto-bookmark end",
                "goto-bookmark 1", "goto-bookmark 3", "goto-bookmark start", "goto-bookmark",
                "goto-bookmark 9", "goto-bookmark '1", "delete bookmark 2 7", "info bookmarks 2-3",
                "info bookmarks 9", "delete bookmark", "info bookmarks"]
    program = build("until")
    ours = answers(debug, program, [*PASTS[past], "stepi"], commands)
    # GDB 13 takes the words after its goto-bookmark for symbols.
    theirs = answers(gdb, program, ["record full", "stepi"],
                     [re.sub("goto-bookmark (end|start)", r"record goto \1", command)
                      for command in commands])
    for command, our, their in zip(commands, ours, theirs):
        if places(their):
            assert places(our)[-1] == places(their)[-1], command
        elif command != "info bookmarks 2-3":
            assert re.sub("'\\d+'", "", our) == re.sub("'\\d+'", "", their), command


def test_a_bookmark_does_not_outlive_its_history(build, tmp_path):
    result = debug(build("until"), "start", "bookmark", "record btrace", "next", "bookmark", "next",
                   f"record save {tmp_path}/run.trail", "start", "record btrace", "next 3",
                   "goto-bookmark 1", check=False)
    assert "No recording is currently active" in result.stderr
    assert "The history of bookmark 1 is no longer kept" in result.stderr
    output = replay(tmp_path / "run.trail", "record goto 3", "bookmark", "record goto end",
                    "goto-bookmark 1", "info record").stdout
    assert "At instruction 3." in output


def test_abbreviations_keep_their_meaning(build):
    for short, whole in ("fi", "finish"), ("info b", "info breakpoints"), ("u", "until"), \
            ("d b", "delete breakpoints"):
        texts = answers(debug, build("until"), [], [f"help {short}", f"help {whole}"])
        assert texts[0] == texts[1]

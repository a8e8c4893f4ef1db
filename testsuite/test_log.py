"""BACKTRAIL_LOG=TOPIC,..."""

import re

import pytest

from support import HARDWARE, SOURCES, backtrail, debug

LINE = re.compile(r"(?m)^\[\d+\.\d{6} (\w+)\] (.*)$")
SESSION = ["start", "record btrace soft", "break leaf", "continue"]
needs_soft = pytest.mark.skipif(SOURCES[0].name != "soft", reason="it translates x86-64")


@needs_soft
@pytest.mark.parametrize("topics", ["", "ptrace", "translate", "ptrace,translate"])
def test_only_the_topics_asked_for_are_logged(build, topics):
    quiet = debug(build("calls"), *SESSION)
    logged = debug(build("calls"), *SESSION, env={"BACKTRAIL_LOG": topics})
    assert {topic for topic, _ in LINE.findall(logged.stderr)} == set(topics.split(",")) - {""}
    assert logged.stdout == quiet.stdout


def test_an_unknown_topic_is_refused(build):
    result = debug(build("calls"), "run", env={"BACKTRAIL_LOG": "ptrace,bogus"}, check=False)
    assert result.returncode != 0 and result.stdout == ""
    assert "BACKTRAIL_LOG has no topic 'bogus'" in result.stderr


def test_packets_are_logged_in_both_directions_and_escaped(build):
    result = backtrail("serve", "--once", "-", build("calls"), input="+$?#3f+$\x1b#1b+",
                       env={"BACKTRAIL_LOG": "remote"})
    reply = re.search(r"\$(T05.*?)#", result.stdout)[1]
    assert LINE.findall(result.stderr)[:2] == [("remote", "<- $?"), ("remote", f"-> ${reply}")]
    assert len(LINE.findall(result.stderr)) == 4 and "\x1b" not in result.stderr


@pytest.mark.parametrize("source", HARDWARE, ids=lambda source: source.name)
def test_the_log_shows_captures_and_new_code(build, source):
    commands = ["start", source.record, "break leaf", "continue", "record find leaf"]
    quiet = debug(build("calls"), *commands, source=source)
    logged = debug(build("calls"), *commands, source=source, env={"BACKTRAIL_LOG": "decode"})
    main = int(quiet.stdout.split("Temporary breakpoint 1 at ")[1].split(":")[0], 16)
    ranges = [int(part.split(":")[0], 16) for part in logged.stderr.split("new range at ")[1:]]
    assert ranges and ranges[0] % 4096 == main % 4096
    assert "capture of " in logged.stderr
    assert "capture of " not in quiet.stderr

"""The order between threads, against the times that the program itself has read."""

import json
import platform
import re

import pytest

from support import Source, backtrail, replay
from transcript import sections

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs `soft`")

# What the tracer's clock and the program's may differ by.
SLACK_US = 5


@pytest.fixture
def program(build):
    return build("pipe_turns", "-pthread", "-static")


def record(program, trail, *options, arguments=()):
    output = backtrail("record", *options, "-o", trail, "--", program, *arguments).stdout
    return [[int(time) / 1000 for time in line.split()] for line in output.splitlines()]


def rows_of(listing):
    return dict(re.findall(r"^[* ] (\d+)\t(.*)", listing, re.M))


def numbers_of(trail, function, thread=1):
    listing = replay(trail, f"thread {thread}", f"record find {function}").stdout
    return re.findall(r"^(\d+)\t#", listing, re.M)


@pytest.mark.parametrize("options", ["", "--all", "--full", "--source step"])
def test_perfetto_has_the_times_that_the_program_saw(program, tmp_path, options):
    trail = tmp_path / "t.trail"
    truth = record(program, trail, *options.split())
    export = backtrail("export", "--format", "perfetto", "--wall-time", trail).stdout
    events = json.loads(export)["traceEvents"]
    _, *turns, _ = sorted((event["ts"], event["tid"]) for event in events
                          if event.get("name") == "work")
    assert [thread for _, thread in turns] == [1, 2] * 3
    for (time, _), (before, after) in zip(turns, truth):
        assert before - SLACK_US <= time <= after + SLACK_US


def test_the_other_thread_is_found_waiting(program, tmp_path):
    trail = tmp_path / "t.trail"
    record(program, trail)
    first, _, second_turn, _, last = numbers_of(trail, "work")

    def other_at(number):
        return rows_of(replay(trail, f"record threads {number}").stdout)["2"]

    assert other_at(first) == "had not started"
    assert other_at(last) == "had ended"
    number, place = other_at(second_turn).split("\t")
    assert "read, called from take_turn at" in place
    turns_of_other = [int(each) for each in numbers_of(trail, "work", 2)]
    assert turns_of_other[0] < int(number) < turns_of_other[1]


def test_a_thread_that_only_computes_has_bounds(program, tmp_path):
    trail = tmp_path / "t.trail"
    rounds = 200_000_000
    record(program, trail, "--all", arguments=[rounds])
    listing = replay(trail, f"record threads {numbers_of(trail, 'work')[1]}").stdout
    first, last = re.fullmatch(r"about \d+ \((\d+) to (\d+)\)\tcompute at .*",
                               rows_of(listing)["2"]).groups()
    assert int(last) - int(first) < rounds


@pytest.mark.parametrize("source", [Source("soft"), Source("step")], ids=["soft", "step"])
def test_threads_of_a_live_process(program, source):
    *_, listing = sections(program, "start", source.record, "break work", "continue", "continue",
                           "continue", "record threads", source=source)
    assert "read, called from take_turn" in rows_of(listing)["1"]
    assert "\twork at" in rows_of(listing)["2"]


def test_a_program_may_forbid_the_counter(build, tmp_path):
    result = backtrail("record", "--all", "-o", tmp_path / "t.trail", "--",
                       build("no_counter", "-static", "-pthread"))
    assert result.stdout == "done\n"
    assert "SIGSEGV" not in backtrail("export", "--format", "jsonl", tmp_path / "t.trail").stdout

"""Many threads at once: those beyond the first few busy ones get a smaller ring."""

import platform
import re

import pytest

from support import backtrail, debug, info, replay

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it translates x86-64")

THREADS = 36
WHOLE_RINGS = 32
# Each takes at least one word of the ring, so these overflow a small one.
TURNS = 80_000


@pytest.fixture
def crowd(build):
    return build("crowd", "-pthread", "-Wl,-z,now")


def record(crowd, trace, *options, threads=THREADS, turns=TURNS):
    backtrail("record", "--source", "soft", *options, "-o", trace, "--", crowd, threads, turns)
    return info(trace)["threads"][1:]


def calls_of_turn(trace, thread):
    listing = replay(trace, f"thread {thread['id']}", "record function-call-history 1,1000000")
    return listing.stdout.count("\tturn\n")


def test_later_busy_threads_keep_less(crowd, tmp_path):
    threads = record(crowd, tmp_path / "trace")
    shortened = [thread for thread in threads if thread["dropped"]]
    # The first thread has a whole ring too, as has any other that starts while there are few.
    assert len(shortened) == THREADS - (WHOLE_RINGS - 1)
    assert not any(thread["gaps"] for thread in threads)
    assert 10_000 < calls_of_turn(tmp_path / "trace", shortened[0]) < TURNS


@pytest.mark.parametrize("option", ["--all", "--full"])
def test_a_small_ring_that_is_drained_loses_nothing(crowd, tmp_path, option):
    threads = record(crowd, tmp_path / "trace", option)
    lengths = [thread["instructions"] for thread in threads]
    assert not any(thread["gaps"] or thread["dropped"] for thread in threads)
    # They differ only in how they pass the barriers, and end.
    assert max(lengths) - min(lengths) < 20_000 < TURNS < min(lengths)
    if option == "--full":
        backtrail("verify", tmp_path / "trace")


@pytest.mark.parametrize("option", ["--all", "--full"])
def test_the_first_thread_s_large_ring_loses_nothing(build, tmp_path, option):
    turns = 5_000_000  # Each takes at least one word, so the ring wraps.
    backtrail("record", "--source", "soft", option, "-o", tmp_path / "trace", "--", build("relay"),
              turns, "end")
    summary = replay(tmp_path / "trace", "record summary").stdout
    assert re.search(rf"^ *{turns} .* work$", summary, re.MULTILINE)


def test_hundreds_of_threads_stop_and_end(crowd, tmp_path):
    threads = record(crowd, tmp_path / "trace", threads=300, turns=1)
    assert [thread["exit_status"] for thread in threads] == [0] * 300
    assert not any(thread["gaps"] for thread in threads)
    listing = debug(crowd, "break main", "run", "record btrace soft", "break turn", "continue",
                    "info threads", "delete", "continue", args=(100, 1)).stdout
    assert listing.count(' "crowd" ') >= 101 and "exited normally" in listing

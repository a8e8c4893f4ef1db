"""Programs that make threads or load code without end: what goes, and that the rest is right."""

import json

import pytest

from support import SOURCES, backtrail, debug, info, replay

pytestmark = pytest.mark.skipif(SOURCES[0].name != "soft", reason="too slow when single-stepped")

MAX_ENDED_THREADS = 2000
THREADS = MAX_ENDED_THREADS + 100


@pytest.fixture
def threads(build):
    return build("many_threads", "-pthread")


@pytest.mark.parametrize("options", [["--last", 1000], []], ids=["last", "ring"])
def test_the_threads_that_ended_first_are_dropped(threads, tmp_path, options):
    trail = tmp_path / "out.trail"
    result = backtrail("record", *options, "-o", trail, "--", threads, "in-turn", THREADS)
    assert result.stderr.count("those that ended first are being dropped") == 1
    described = info(trail)
    dropped = described["dropped_threads"]
    assert dropped == THREADS + 1 - MAX_ENDED_THREADS
    kept = [thread["id"] for thread in described["threads"]]
    assert kept == [1, *range(dropped + 2, THREADS + 2)]
    assert f"{dropped} of the threads that had ended" in backtrail("info", trail).stdout


def test_all_keeps_every_thread_in_the_file(threads, tmp_path):
    trail = tmp_path / "out.trail"
    result = backtrail("record", "--all", "-o", trail, "--", threads, "in-turn", THREADS)
    described = info(trail)
    assert (result.stderr, described["dropped_threads"]) == ("", 0)
    assert len(described["threads"]) == THREADS + 1
    assert all(thread["exit_status"] == 0 and not thread["gaps"] for thread in described["threads"])
    assert "ran 1 time" in replay(trail, "thread 2", "record find serve").stdout


def test_ended_threads_count_against_the_memory_limit(threads, tmp_path):
    trail = tmp_path / "out.trail"
    result = debug(threads, "set record btrace memory-limit 100k",
                   "set record btrace on-overflow drain", "break main", "run", "record btrace soft",
                   "continue", f"record save {trail}", args=["in-turn", 300])
    assert "threads that ended first are being dropped" in result.stderr
    described = info(trail)
    assert 10 < len(described["threads"]) < 100
    assert described["dropped_threads"] + len(described["threads"]) == 301
    assert described["threads"][-1]["id"] == 301 and described["threads"][-1]["instructions"]


def test_libraries_keep_their_names_while_older_ones_are_let_go(build, tmp_path):
    count, trail = 400, tmp_path / "out.trail"
    library = build("many_libraries", "-DLIBRARY", "-shared", "-fPIC")
    backtrail("record", "--last", 500_000, "-o", trail, "--", build("endless_code", "-O1"), "load",
              count, library, cwd=tmp_path)
    rows = map(json.loads, backtrail("export", "--format", "jsonl", trail).stdout.splitlines())
    calls = [row["module"] for row in rows if row.get("function") == "plugin"]
    assert len(calls) > 10
    assert calls == [f"{tmp_path}/copy-{number}.so" for number in range(count - len(calls), count)]
    assert f"{tmp_path}/copy-0.so" not in [module["path"] for module in info(trail)["modules"]]

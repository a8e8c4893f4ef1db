"""How a full recording of several threads ends: at a crash, and with a thread that slept."""

import re

import pytest

from full_recordings import in_our_gdb, needs_values, record_full
from support import backtrail, info, replay

pytestmark = needs_values


def test_no_thread_runs_between_a_fault_and_the_end(build, tmp_path):
    program = build("full/fault_among_threads", "-pthread")
    for _ in range(4):
        shown = replay(record_full(program, tmp_path), "x/gd &count", "x/gd &count_at_fault")
        at_end, at_fault = re.findall(r">:\t(\d+)", shown.stdout)
        assert at_end == at_fault


def record_sleeper(build, directory, *arguments):
    """The window, in which thread 1 does not run, and the report."""
    trail = directory / "window.trail"
    result = backtrail("record", "--full", "--last", 100_000, "-o", trail, "--",
                       build("full/sleeper", "-pthread"), *arguments, check=False,
                       env={"BACKTRAIL_CHECKPOINT_MS": "5"})
    assert info(trail)["threads"][0]["instructions"] == 0
    return trail, result.stderr


def test_a_thread_that_slept_through_the_window_goes_to_its_ends(build, tmp_path):
    trail, report = record_sleeper(build, tmp_path)
    assert "The thread did not run in the part that was kept." in report
    assert "No trace" not in report
    _, _, first, _, last, _, state = in_our_gdb(
        trail, "thread 1", "record goto begin", "output last_written", "record goto end",
        "output last_written", "thread 2", "info record")
    assert (first, last) == ("0", "85")
    assert '"record full insn-number-max" was reached.' in state


@pytest.mark.parametrize("arguments, wait", [([], "for thread 2 to end"),
                                             (["mutex"], "for a mutex")])
def test_a_thread_that_slept_through_the_window_is_known_to_wait(build, tmp_path, arguments, wait):
    trail, _ = record_sleeper(build, tmp_path, *arguments)
    assert re.search(f"Thread 1 waits .* {wait}", backtrail("explain", trail, check=False).stdout)

"""What a move says when it ends, and moves with large counts."""

import pytest

from support import debug
from transcript import frames

TO_DONE = ["start", "record btrace", "tbreak done", "continue"]


@pytest.mark.parametrize("count, named", [
    (1, "thread 2."),
    (3, "threads 2, 3, 4."),
    (12, "threads 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 2 more."),
])
def test_a_breakpoint_that_other_threads_reached(build, count, named):
    result = debug(build("many_visitors", "-pthread"), *TO_DONE, "break visit", "reverse-continue",
                   "thread 2", "reverse-continue", args=[count])
    assert "No more reverse-execution history" in result.stdout
    assert f'Breakpoint 3 was reached in {named}  Use "thread 2", then "rev' in result.stderr
    assert "hit Breakpoint 3, visit" in result.stdout


@pytest.mark.parametrize("commands", [["break visit", "disable 3"], ["break done"]])
def test_no_other_thread_is_named_without_cause(build, commands):
    result = debug(build("many_visitors", "-pthread"), *TO_DONE, *commands, "reverse-continue",
                   args=[2])
    assert "No more reverse-execution history" in result.stdout
    assert "was reached" not in result.stderr


@pytest.mark.parametrize("moves", [
    ["break bottom", "continue", "reverse-finish 20000"],
    ["continue", "break bottom", "reverse-continue", "finish 20000"],
], ids=["backward", "forward"])
def test_finishing_many_frames(build, moves):
    result = debug(build("deep"), "start", "set record btrace on-overflow drain", "record btrace",
                   *moves, "echo @@@\\n", "bt", args=[20002])
    stack = frames(result.stdout.split("@@@\n")[1])
    assert [frame.split()[0] for frame in stack] == ["descend"] * 3 + ["main"]

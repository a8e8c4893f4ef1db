"""Origins, writes and causes in memory that another process or the kernel can write."""

import re

import pytest

from full_recordings import needs_values, record_full
from support import backtrail, replay, run

pytestmark = needs_values

REASON = "another process or the kernel can write that memory"
TO_SAW = ["record goto begin", "break *saw", "continue"]


@pytest.fixture
def stale_words(build, tmp_path):
    return record_full(build("full/foreign/stale_words"), tmp_path)


def test_an_earlier_store_of_the_same_value_is_not_the_origin(stale_words):
    shown = replay(stale_words, *TO_SAW, "record origin $rdi", "continue",
                   "record origin $rdi").stdout
    assert re.search(rf"copied from (\w+)\nCannot follow \1 further: {REASON}", shown)
    assert re.search(r"computed by add from \$\w+ = 0x100 and \w+ = 0x7\n", shown)
    assert f"stops here: {REASON}" in backtrail("explain", stale_words).stdout


def test_writes_are_said_to_be_only_some(stale_words):
    result = replay(stale_words, *TO_SAW, "continue", "continue", "record writes $rdi+0",
                    "record last $rdi+0", check=False)
    assert "Those writes are not listed." in result.stdout
    assert result.stdout.endswith("\t<unavailable> -> 0x5\n")
    assert f"The last change is not known: {REASON}" in result.stderr


def test_no_system_call_is_credited_with_a_buffer(build, tmp_path):
    program, trail = build("full/foreign/aio"), tmp_path / "aio.trail"
    if run(program, cwd=tmp_path, check=False).returncode:
        pytest.skip("the kernel refuses AIO")
    backtrail("record", "--full", "-o", trail, "--", program, cwd=tmp_path)
    shown = replay(trail, *TO_SAW, "record origin $rdi", "record writes variable").stdout
    assert "<variable> further: an io_uring or AIO request may have written it" in shown
    assert "by an io_uring or AIO request" in shown and "system call" not in shown

"""Memory that others write: a replay has the values that the program printed."""

import re

import pytest

from full_recordings import assert_verified, in_our_gdb, needs_values, record_full, verify
from support import backtrail, replay

pytestmark = needs_values

SKIPPED = 77


@pytest.fixture
def record(build, tmp_path):
    """record(name, *args): the recording, and the values that the program printed."""

    def record_program(name, *args, interval_ms=1, options=(), **env):
        trail = tmp_path / "out.trail"
        result = backtrail("record", "--full", *options, "-o", trail, "--",
                           build(f"full/foreign/{name}"), *args,
                           env={"BACKTRAIL_CHECKPOINT_MS": str(interval_ms), **env},
                           cwd=tmp_path, check=False)
        if result.returncode == SKIPPED:
            pytest.skip(f"the kernel refuses {name}")
        assert result.returncode == 0, result.stderr
        for data in tmp_path.glob("data*"):
            data.unlink()
        return trail, [int(line, 16) for line in result.stdout.split()]

    return record_program


def assert_replays(trail, printed):
    assert_verified(trail)
    shown = replay(trail, "break saw", *["reverse-continue", "info registers rdi"] * len(printed))
    seen = [int(value, 16) for value in re.findall(r"^rdi +(\w+)", shown.stdout, re.M)]
    assert printed and seen[::-1] == printed


@pytest.mark.parametrize("name", ["anonymous", "memfd", "posix_shm", "segment", "shared_file",
                                  "changed_file", "calls", "instructions", "aio", "io_uring",
                                  "threads"])
def test_what_others_write_replays(record, name):
    assert_replays(*record(name))


@pytest.mark.parametrize("name", ["anonymous", "io_uring"])
def test_it_replays_where_pages_are_hashed(record, name):
    assert_replays(*record(name, BACKTRAIL_PAGE_TRACKER="hash"))


@pytest.mark.parametrize("rounds", [10, pytest.param(300, marks=pytest.mark.long)])
def test_a_signal_can_come_anywhere_in_an_access(record, rounds):
    assert_replays(*record("instructions", rounds, interval_ms=20))


def test_a_buffer_is_filled_after_its_page_was_copied_for_a_checkpoint(record):
    assert_replays(*record("io_uring", "large", options=["--last", 800_000]))


def test_a_ring_can_be_named_by_its_registered_index(record):
    assert_replays(*record("io_uring", "registered"))


@pytest.mark.parametrize("way", ["polled", "duplicated"])
def test_a_ring_that_cannot_be_followed_is_a_loss(record, way):
    trail, _ = record("io_uring", way)
    reasons = [loss["reason"] for loss in verify(trail)["lost"]]
    assert reasons and all("io_uring" in reason for reason in reasons)


@pytest.mark.parametrize("way", ["proc", "call"])
def test_a_process_writes_its_own_memory_from_outside(record, way):
    assert_replays(*record("remote_writes", way, interval_ms=60_000))


@pytest.mark.parametrize("way", ["proc", "call"])
def test_another_recorded_process_that_writes_it_causes_a_loss(build, tmp_path, way):
    backtrail("record", "-f", "--full", "-o", tmp_path, "--", build("full/foreign/remote_writes"),
              way, "child")
    reasons = {loss["reason"] for trail in tmp_path.glob("*.trail")
               for loss in verify(trail)["lost"]}
    assert len(reasons) == 1 and "wrote to the program's memory" in reasons.pop()


def test_only_bytes_that_were_accessed_are_shown(build, tmp_path):
    trail = record_full(build("full/foreign/partly_read"), tmp_path)
    at_end = ["output words[0]", "output words[1]", "output words[2]"]
    calls = ["output word_at(0)", "output word_at(2)"]
    read, written, untouched, _, hit, _, called, refused = in_our_gdb(
        trail, *at_end, "watch -l words[1]", "reverse-continue", "delete", *calls)
    assert [read.strip(), written.strip(), called.strip()] == ["11", "23", "11"]
    assert re.search("unavailable|Cannot access", untouched)
    assert "Old value = 23\nNew value = 22" in hit
    assert "SIGSEGV" in refused


def test_an_origin_ends_at_a_load_of_what_others_write(record):
    trail, _ = record("stored_again", interval_ms=60_000)
    shown = replay(trail, "break saw", "reverse-continue", "record origin $rdi").stdout
    assert "kernel can write that memory" in shown and "a constant" not in shown

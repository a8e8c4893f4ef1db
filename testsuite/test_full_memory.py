"""Mappings, mapped files and checkpoints of a full recording, with each way of finding writes."""

import platform
import resource

import pytest

from full_recordings import verify
from support import backtrail, need, run
from trail_reader import Values

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="values need x86-64")

# The loop in the programs' work() has at least this many instructions.
WORK = 500_000


@pytest.fixture(params=["auto", "hash"])
def tracker(request):
    return request.param


@pytest.fixture
def verified(build, tracker, tmp_path):
    """verified(name, *args): what `verify` says of a recording with many checkpoints."""

    def record_and_verify(name, *args, interval_ms=1, **options):
        trail = tmp_path / "out.trail"
        env = {"BACKTRAIL_PAGE_TRACKER": tracker, "BACKTRAIL_CHECKPOINT_MS": str(interval_ms)}
        backtrail("record", "--full", "-o", trail, "--", build(f"full/memory/{name}"), *args,
                  env=env, cwd=tmp_path, **options)
        for data in tmp_path.glob("data*"):
            data.unlink()
        return verify(trail)

    return record_and_verify


def assert_whole(report):
    assert report["lost"] == []
    assert report["verified"] == report["instructions"] > 0


@pytest.mark.parametrize("name", ["discards", "remaps", "heap_and_stack", "hidden_pages", "files",
                                  "own_userfaultfd", "churn"])
def test_memory_that_changes_with_no_store_replays(verified, name):
    assert_whole(verified(name))


def test_a_sparse_mapping_costs_only_its_pages(verified, tracker, tmp_path):
    # An old kernel lists every page, present or not.
    assert_whole(verified("sparse", 4 if tracker == "hash" else 4096))
    assert (tmp_path / "out.trail").stat().st_size < 4 << 20


def test_more_files_can_be_mapped_than_held_open(verified):
    def limit_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (190, 190))

    assert_whole(verified("many_files", interval_ms=100, preexec_fn=limit_descriptors))


@pytest.mark.parametrize("way", ["changed_file", "other_mapping", "shared_file", "segment", "child",
                                 "alias", "dropped", "aio"])
def test_memory_that_is_shared_for_a_while_replays(verified, way):
    assert_whole(verified("others_write", way))


@pytest.mark.parametrize("way, reason", [
    ("late_writer", "data was changed while it was mapped"),
    ("cloned", "shares all of the program's memory"),
])
def test_a_write_that_cannot_be_logged_is_a_loss_that_ends(verified, way, reason):
    report = verified("others_write", way)
    assert report["lost"]
    assert all(reason in loss["reason"] for loss in report["lost"]), report["lost"]
    assert report["instructions"] - report["verified"] < WORK
    assert report["verified"] > 2 * WORK


def test_the_programs_own_files_are_kept_whole(build, tmp_path):
    program, debug, library = (tmp_path / name for name in ("own", "own.debug", "libown.so"))
    built = build("full/memory/heap_and_stack")
    run(need("objcopy"), "--only-keep-debug", built, debug)
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", built, program)
    library.write_bytes(build("full/memory/sparse", "-shared", "-fPIC").read_bytes())
    trail = tmp_path / "out.trail"
    backtrail("record", "--full", "-o", trail, "--", "env", f"LD_PRELOAD={library}", program)

    values = Values(trail)
    whole = {file.path.decode(): values.whole_file(number)
             for number, file in values.files.items() if file.is_whole}
    for path in (program, debug, library):
        assert whole.pop(str(path)) == path.read_bytes()
    assert [path.rsplit("/")[-1] for path in whole] == ["env"]

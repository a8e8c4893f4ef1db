"""Recordings exported as perf.data, read back by stock perf and by us."""

import shutil

import pytest

from intel_support import (addresses, by_thread, gaps, needs_libipt, needs_x86, parts_between_gaps,
                           perf_script, pt_file, traced)
from intel_trace import PT
from support import backtrail, info, need, run

pytestmark = [needs_x86, needs_libipt]


def record(directory, *command):
    path = directory / "recording.trail"
    backtrail("record", "--all", "-o", path, "--", *command, check=False)
    return path


def export(trace, *options):
    path = trace.with_name("exported.data")
    backtrail("export", "--format", "perf", "-o", path, *options, trace)
    return path


def assert_round_trip(trace):
    truth = by_thread(trace)
    path = export(trace)
    assert all(truth.values())
    assert by_thread(path) == truth
    assert perf_script(path) == truth
    return path


def test_a_real_program(tmp_path):
    """It has the dynamic loader, the vDSO and the C library in it."""
    path = assert_round_trip(record(tmp_path, need("date"), "-u"))
    assert not gaps(path)
    assert not path.with_name(path.name + ".code").exists()
    report = run(need("perf"), "report", "-f", "-i", path, "--stdio", "--itrace=i100i", "-s", "dso")
    assert "libc.so" in report.stdout


def test_exec(tmp_path, build):
    assert_round_trip(record(tmp_path, need("env"), traced(build, "-DSIGNAL")[0].path))


@pytest.mark.parametrize("launcher", [[], ["env"]])
def test_the_program_is_not_taken_for_its_loader(tmp_path, launcher):
    trace = record(tmp_path, *launcher, need("true"))
    assert info(export(trace))["program"] == info(trace)["program"]


def test_threads_generated_code_and_a_loop_without_branches(tmp_path, build):
    path = assert_round_trip(record(tmp_path, build("hard_to_encode", "-pthread")))
    assert path.with_name(path.name + ".code").exists()


def test_a_program_that_is_gone(tmp_path, build):
    copy = shutil.copy(traced(build)[0].path, tmp_path / "gone")
    trace = record(tmp_path, copy)
    copy.unlink()
    assert_round_trip(trace)
    piped = backtrail("export", "--format", "perf", trace, text=False)
    assert b"export with -o" in piped.stderr


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_gaps_and_ranges(tmp_path, build, flags):
    program, truth = traced(build, *flags)
    trace = pt_file(program, PT(program).slice(truth, 0, 100).run(truth, 203).take()).save(tmp_path)
    assert parts_between_gaps(export(trace)) == [truth[:100], truth[203:]]
    assert list(perf_script(export(trace)).values()) == [truth[:100] + truth[203:]]
    for last in range(20, 45):
        path = export(trace, "--range", f"7,{last}")
        assert addresses(path) == truth[6:last]
        if last % 5 == 0:
            assert list(perf_script(path).values()) == [truth[6:last]]

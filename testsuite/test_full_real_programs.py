"""Runtimes, tools and a server give their native results under `--full`, and lose no values."""

import pytest

from bench.real_workloads import MAKERS, Absent, run_program
from full_recordings import assert_verified, needs_values
from support import BACKTRAIL, info

pytestmark = needs_values

QUICK = {"python"}
# Those that fork, and how many processes they have at least.
PROCESSES = {"node": 2, "java": 2, "go": 2, "git": 10, "redis": 2}
MODES = {"plain": [], "chaos": ["--chaos=1"], "v2": ["--cpu-level", "x86-64-v2"]}
CASES = [pytest.param(name, options, id=f"{name}-{mode}",
                      marks=[] if name in QUICK and not options else [pytest.mark.long])
         for name in MAKERS for mode, options in MODES.items()]


@pytest.mark.parametrize("name, options", CASES)
def test_native_results_and_all_values(name, options, tmp_path):
    try:
        program = MAKERS[name](tmp_path, 1)
    except Absent as reason:
        pytest.skip(str(reason))
    job = tmp_path / "job"
    native = run_program(program, [], tmp_path)
    recorded = run_program(program, [str(BACKTRAIL), "record", "--full", *options, "-f", "-o",
                                     str(job), "--"], tmp_path)
    assert native.output
    assert (recorded.status, recorded.output) == (native.status, native.output), recorded.errors

    trails = list(job.glob("*.trail"))
    assert len(trails) >= PROCESSES.get(name, 1)
    for trail in trails:
        assert_verified(trail)
        assert info(trail)["values"]["losses"] == []

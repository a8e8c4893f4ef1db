"""Random programs do the same translated as natively, wherever in the code cache they stop."""

import os
import platform

import pytest

from random_x86 import LAYOUTS, generate
from support import BUILD, need, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it translates x86-64")

MODES = {
    "quick": [],
    "hot-full": ["-t", "-f"],
    "hot-drained": ["-t", "-d"],
    "quick-full": ["-f"],
}
# Each layout once, with the modes in turn.
FEW = [(seed, list(MODES)[seed % len(MODES)]) for seed in range(len(LAYOUTS))]
MANY = range(len(FEW), len(FEW) + int(os.environ.get("BACKTRAIL_TRANSLATOR_SEEDS", "50")))
# Not all: some instructions are stepped, and some blocks are replaced before their turn comes.
LEAST_SHARE_STOPPED_AT = 0.7


def compare(directory, seed, mode):
    source, flags = generate(seed)
    program = directory / "random"
    program.with_suffix(".s").write_text(source)
    run(need("gcc"), "-o", program, program.with_suffix(".s"), *flags)
    result = run(BUILD / "tests" / "differential" / "driver", *MODES[mode], program)
    in_cache, in_program, executed = map(int, result.stdout.split())
    assert in_cache > executed and in_program >= executed * LEAST_SHARE_STOPPED_AT


@pytest.mark.parametrize("seed, mode", FEW)
def test_a_few_programs(tmp_path, seed, mode):
    compare(tmp_path, seed, mode)


@pytest.mark.long
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", MANY)
def test_many_programs(tmp_path, seed, mode):
    compare(tmp_path, seed, mode)

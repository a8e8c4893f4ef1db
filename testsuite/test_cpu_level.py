"""`record --full --cpu-level` keeps a program to the instructions of a lesser processor."""

import os
import re

import pytest

from full_recordings import assert_verified, needs_values
from support import BACKTRAIL, backtrail, info, need, replay, run

pytestmark = needs_values

V2 = "hwcap2=0 sse4.2 popcnt"
SEEN = {"x86-64-v2": V2, "x86-64-v3": f"{V2} avx2 bmi2 fma xcr0=7"}
# The levels as the GNU assembler names their parts. endbr64 is a no-op to an older processor, and
# glibc's `rep bsf` is what a newer one calls tzcnt.
V2_PARTS = "generic64+sse4.2+popcnt+cx16+ibt"
PARTS = {"x86-64-v2": V2_PARTS,
         "x86-64-v3": f"{V2_PARTS}+avx2+bmi+bmi2+f16c+fma+lzcnt+movbe+xsave"}
LOADER = "/lib64/ld-linux-x86-64.so.2"


@pytest.fixture
def features(build):
    return build("full/features", "-fno-builtin", "-lm")


def levels_of_loader(*recorder):
    return re.findall(r"(x86-64-v\d) \(supported", run(*recorder, need(LOADER), "--help").stdout)


@pytest.fixture(params=[pytest.param("x86-64-v2", marks=pytest.mark.long), "x86-64-v3"])
def level(request):
    if request.param not in levels_of_loader():
        pytest.skip(f"this processor is not of {request.param}")
    return request.param


def refused_by_assembler(trail, level, directory):
    """The instructions in the history that GNU as will not assemble for a processor of LEVEL."""
    last = info(trail)["threads"][0]["last"]
    history = replay(trail, f"record instruction-history /r 1,{last}").stdout
    codes = set(re.findall(r":\t((?:[0-9a-f]{2} ?)+)\t", history))
    assert len(codes) > 1000
    (directory / "code").write_bytes(bytes.fromhex("".join(codes)))
    listing = run(need("objdump"), "-D", "-b", "binary", "-m", "i386:x86-64", "--no-addresses",
                  "--no-show-raw-insn", directory / "code").stdout
    source = "".join(re.findall(r"^\t.*\n", listing, re.MULTILINE))
    source = source.replace("tzcnt", "rep bsf").replace("data16 ", "")
    errors = run(need("as"), f"-march={PARTS[level]}", "-o", os.devnull, input=source,
                 env={"LC_ALL": "C"}, check=False).stderr
    return set(re.findall(r"Error: (.*)", errors))


def test_nothing_beyond_the_level_runs(features, level, tmp_path):
    trail = tmp_path / "features.trail"
    result = backtrail("record", "--full", "--cpu-level", level, "-o", trail, "--", features)
    assert result.stdout == SEEN[level] + "\n"
    assert info(trail)["facts"]["cpu level"] == level
    assert refused_by_assembler(trail, level, tmp_path) == set()
    assert_verified(trail)


@pytest.mark.long
def test_without_a_level_the_assembler_does_refuse(features, level, tmp_path):
    if levels_of_loader()[0] == level:
        pytest.skip("this processor has no higher level")
    trail = tmp_path / "features.trail"
    result = backtrail("record", "--full", "-o", trail, "--", features)
    assert result.stdout == run(features).stdout
    assert refused_by_assembler(trail, level, tmp_path)


def test_the_loader_finds_that_level_and_no_higher(level, tmp_path):
    assert levels_of_loader(BACKTRAIL, "record", "--full", "--cpu-level", level, "-o",
                            tmp_path / "loader.trail", "--")[0] == level


def test_children_and_later_programs_have_the_level(features, level, tmp_path):
    result = backtrail("record", "--full", "--cpu-level", level, "-f", "-o", tmp_path / "job", "--",
                       features, "fork")
    assert result.stdout.splitlines() == [SEEN[level]] * 2
    for trail in (tmp_path / "job").glob("*.trail"):
        assert_verified(trail)


def test_a_child_that_is_not_followed_survives_what_its_parent_was_told(features, level, tmp_path):
    result = backtrail("record", "--full", "--cpu-level", level, "-o", tmp_path / "parent.trail",
                       "--", features, "fork")
    child, parent = result.stdout.splitlines()
    assert child.startswith(V2) and parent == SEEN[level]


@pytest.mark.parametrize("words, message", [
    (["--full", "--cpu-level", "x86-64-v3", "-p", os.getpid()], "has already chosen"),
    (["--cpu-level", "x86-64-v3", "true"], "--cpu-level needs --full"),
    (["--full", "--cpu-level", "v3", "true"], "is x86-64-v2 or x86-64-v3, not 'v3'"),
], ids=["attaching", "no values", "no such level"])
def test_refusals(words, message):
    result = backtrail("record", *words, check=False)
    assert result.returncode == 2 and message in result.stderr

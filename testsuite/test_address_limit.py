"""Under `ulimit -v`, a recorded program can map as much as it could alone."""

import json
import subprocess

import pytest

from support import SOURCES, backtrail, debug

pytestmark = pytest.mark.skipif(SOURCES[0].name != "soft", reason="only soft maps memory there")


@pytest.fixture
def command(build):
    return ["/bin/sh", "-c", 'ulimit -v 100000; exec "$@"', "sh",
            str(build("fill_address_space", "-static"))]


def native_output(command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def cut_short(trail):
    return json.loads(backtrail("info", "--json", trail).stdout).get("cut_short")


@pytest.mark.parametrize("options", [[], ["--full"]], ids=["flow", "values"])
def test_the_recording_gives_way(command, tmp_path, options):
    trail = tmp_path / "out.trail"
    result = backtrail("record", *options, "-o", trail, "--", *command, check=False)
    assert result.stdout == native_output(command), result.stderr
    assert cut_short(trail) == "out of memory"


def test_a_request_that_fails_anyway_does_not_end_the_recording(command, tmp_path):
    trail = tmp_path / "out.trail"
    result = backtrail("record", "-o", trail, "--", *command, "too-much")
    assert result.stdout == "0 pieces\n"
    assert not cut_short(trail)


def test_the_prompt_goes_on_by_stepping(command):
    result = debug(command[0], "starti", "record btrace soft", "continue", args=command[1:])
    assert native_output(command) in result.stdout
    assert "has no room beside the translator" in result.stdout + result.stderr

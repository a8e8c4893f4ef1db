"""Real calls and returns in the code cache. See also odd_returns in test_guest.py."""

import json
import os
import platform
import subprocess

import pytest

from support import BACKTRAIL, BUILD, TIMEOUT, debug, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are x86-64")


def test_superblocks_give_way_to_a_flat_profile_and_come_back(build, tmp_path):
    trail = tmp_path / "phases.trail"
    command = ["timeout", str(TIMEOUT), BACKTRAIL, "record", "--source", "soft", "-o", trail, "--",
               build("guest/flat_profile", "-O2")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                          env={**os.environ, "BACKTRAIL_LOG": "translate"}) as recorder:
        for awaited in ("] superblock 0x", "all superblocks are dropped", "] superblock 0x"):
            assert any(awaited in line for line in recorder.stderr), awaited
            recorder.stdin.write("\n")
            recorder.stdin.flush()
        recorder.communicate()
    assert recorder.returncode == 0
    counts = json.loads(run(BUILD / "tests" / "flow_check", trail).stdout)
    assert counts["instructions"] > 0
    assert (counts["gaps"], counts["impossible"], counts["unwinds"]) == (0, 0, 0)


def test_a_return_does_not_set_off_a_watchpoint_on_its_address(build):
    result = debug(build("calls"), "start", "record btrace soft", "break *leaf", "continue",
                   "delete", "watch $sp,8", "continue")
    assert "SIGTRAP" not in result.stdout
    assert "New value" in result.stdout and " in factorial " in result.stdout

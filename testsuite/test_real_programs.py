"""Real programs behave natively under the software tracer, and their histories hold together."""

import json
import os
import platform
import re
from pathlib import Path

import pytest

from stress_driver import PIE_BASE, record
from support import BUILD, PROGRAMS, TOP, Source, backtrail, need, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it translates x86-64")

REAL = PROGRAMS / "real"
TEXT = TOP / "README.md"
# Tests get a home directory of their own, where rustup would find no toolchain.
RUSTUP = {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))}
THREADED_PYTHON = """
import sys, threading
sums = {}
def work(n): sums[n] = sum(i * n for i in range(100000))
threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(sorted(sums.items()))
sys.exit(3)
"""

COMMANDS = [
    ["node", REAL / "hot.js"],
    ["perl", "-e", '$SIG{ALRM} = sub { print "rang\\n"; exit 3 }; fork or exit; wait; '
                   'print join(",", map { $_ ** 2 } 1..9), "\\n"; kill ALRM => $$; sleep 9'],
    ["/usr/bin/python3", "-c", THREADED_PYTHON],
    ["xz", "-T2", "--block-size=64KiB", "-1", "-c", "/bin/bash"],
    ["git", "diff", "--no-index", "--stat", "-p", TEXT, TOP / "configure.ac"],
    ["bash", "-c", 'trap "echo bye" EXIT; seq 99 | sort -r | (head -3; echo $(echo a)); exit 3'],
]
# Of the start of a program, which depends on neither time nor chance.
PREFIX_LENGTH = 10000
NO_CHANCE = {"PERL_HASH_SEED": "1", "PYTHONHASHSEED": "1"}
# These leave frames without returning through them, and the first two make up return addresses.
VIRTUAL_MACHINES = {"node", "java"}
UNWINDERS = {*VIRTUAL_MACHINES, "perl", "bash", "panics"}


@pytest.fixture
def assert_same_under_recording(tmp_path):
    def check(*command):
        trail = tmp_path / "whole.trail"
        native = run(*command, check=False, text=False)
        recorded = backtrail("record", "--source", "soft", "--all", "-o", trail, "--", *command,
                             check=False, text=False)
        assert native.stdout
        assert (recorded.returncode, recorded.stdout) == (native.returncode, native.stdout)

        flow = run(BUILD / "tests" / "flow_check", trail)
        counts = json.loads(flow.stdout)
        threads = json.loads(backtrail("info", "--json", trail).stdout)["threads"]
        assert {thread["first"] for thread in threads} == {1}
        assert counts["instructions"] == sum(thread["instructions"] for thread in threads) > 0
        assert (counts["gaps"], counts["impossible"]) == (0, 0), flow.stderr
        assert not counts["unwinds"] or Path(command[0]).name in UNWINDERS
        assert not counts["stray_returns"] or Path(command[0]).name in VIRTUAL_MACHINES

    return check


def outside_vdso(addresses):
    """It reads the clock again if the kernel has changed it meanwhile."""
    maps = run(need("setarch"), "-R", "cat", "/proc/self/maps").stdout
    start, end = (int(word, 16) for word in re.search(r"(\w+)-(\w+) .*\[vdso\]", maps).groups())
    return [address for address in addresses if not start <= int(address, 16) < end]


def entry_point(program):
    header = run(need("readelf"), "-h", program, env={"LC_ALL": "C"}).stdout
    address = int(re.search(r"Entry point address: +(\w+)", header)[1], 16)
    return address + (PIE_BASE if re.search(r"Type: +DYN", header) else 0)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_installed_programs(assert_same_under_recording, command):
    assert_same_under_recording(need(command[0]), *command[1:])


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_the_start_equals_an_independent_steppers(steptrace, tmp_path, command):
    command = [need(command[0]), *command[1:]]
    entry = entry_point(command[0])
    run(steptrace, "-f", f"{entry:x}", "-n", PREFIX_LENGTH, "-o", tmp_path / "truth", *command,
        env=NO_CHANCE)
    truth = (tmp_path / "truth").read_text().split()
    recording = record(Source("soft", NO_CHANCE), *command, start=None,
                       options=["-f", entry, "-p", PREFIX_LENGTH])
    ours = dict(recording.histories)[1]
    assert len(truth) == len(ours) == PREFIX_LENGTH
    ours, truth = outside_vdso(ours), outside_vdso(truth)
    common = min(len(ours), len(truth))
    assert common > PREFIX_LENGTH / 2 and ours[:common] == truth[:common]


def test_java(assert_same_under_recording, tmp_path):
    run(need("javac"), "-d", tmp_path, REAL / "Hot.java")
    assert_same_under_recording(need("java"), "-cp", tmp_path, "Hot")


def test_rust(assert_same_under_recording, tmp_path):
    if run(need("rustc"), "--version", env=RUSTUP, check=False).returncode:
        pytest.skip("rustc has no toolchain")
    run("rustc", "-O", "-o", tmp_path / "panics", REAL / "panics.rs", env=RUSTUP)
    assert_same_under_recording(tmp_path / "panics")


def test_a_static_program(assert_same_under_recording, build):
    assert_same_under_recording(build("guest/churn", "-static"), 100000)

"""Real programs give their native output and exit status under the software tracer."""

import os
import platform

import pytest

from support import PROGRAMS, TOP, backtrail, need, run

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


def assert_same_under_recording(*command):
    native = run(*command, check=False, text=False)
    recorded = backtrail("record", "--source", "soft", "--on-crash", "--", *command, check=False,
                         text=False)
    assert native.stdout
    assert (recorded.returncode, recorded.stdout) == (native.returncode, native.stdout)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_installed_programs(command):
    assert_same_under_recording(need(command[0]), *command[1:])


def test_java(tmp_path):
    run(need("javac"), "-d", tmp_path, REAL / "Hot.java")
    assert_same_under_recording(need("java"), "-cp", tmp_path, "Hot")


def test_rust(tmp_path):
    if run(need("rustc"), "--version", env=RUSTUP, check=False).returncode:
        pytest.skip("rustc has no toolchain")
    run("rustc", "-O", "-o", tmp_path / "panics", REAL / "panics.rs", env=RUSTUP)
    assert_same_under_recording(tmp_path / "panics")


def test_a_static_program(build):
    assert_same_under_recording(build("guest/churn", "-static"), 100000)

"""Running backtrail, and the tools that it is compared with."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parent.parent
PROGRAMS = TOP / "testsuite" / "programs"
TOOLS = TOP / "testsuite" / "tools"
SHARED = TOP.parent / "shared"
BACKTRAIL = Path(os.environ.get("BACKTRAIL", TOP / "build" / "backtrail")).resolve()
BUILD = BACKTRAIL.parent
IS_SANITIZED = BACKTRAIL.exists() and bool(re.search(rb"__[at]san_init", BACKTRAIL.read_bytes()))
TIMEOUT = int(os.environ.get("BACKTRAIL_TEST_TIMEOUT", "120"))


@dataclass(frozen=True)
class Source:
    """A live source of trace, and the environment that backtrail needs to use it here."""

    name: str
    env: dict = field(default_factory=dict)

    @property
    def record(self):
        """The command that starts recording."""
        return f"record btrace {self.name}"


def simulated(name, machine=""):
    """Hardware source NAME, on the MACHINE that simulation/preload.c describes."""
    return Source(name, {
        "LD_PRELOAD": str(BUILD / "testsuite" / "simulation" / ".libs" / "hardware.so"),
        "SIMULATED_HARDWARE": f"{name} {machine}",
    })


def built_with(macro):
    config = BUILD / "config.h"
    return config.exists() and f"#define {macro} 1" in config.read_text()


if platform.machine() == "x86_64":
    HARDWARE = [simulated("pt")] * built_with("HAVE_LIBIPT") + [simulated("bts")]
    SOURCES = [Source("soft"), Source("step"), *HARDWARE]
else:
    HARDWARE = [simulated("etm", "etr")] * built_with("HAVE_OPENCSD")
    SOURCES = [Source("step"), *HARDWARE]


def run(*command, env=None, check=True, **options):
    """Run a command to its end, capturing text. ENV adds to the environment."""
    options.setdefault("timeout", TIMEOUT)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    if options.setdefault("text", True):
        options.setdefault("errors", "backslashreplace")
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    words = [str(word) for word in command]
    result = subprocess.run(words, env={**os.environ, **(env or {})}, **options)
    if check and result.returncode != 0:
        pytest.fail(f"{words} ended with {result.returncode}:\n{result.stdout}\n{result.stderr}")
    return result


def start_job():
    """For preexec_fn: as a shell starts a job, whatever signals the test run inherited."""
    os.setpgrp()
    for stop in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(stop, signal.SIG_DFL)


def backtrail(*arguments, **options):
    return run(BACKTRAIL, *arguments, **options)


def info(trace, *options):
    return json.loads(backtrail("info", "--json", *options, trace).stdout)


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    return result


def batch(commands):
    """The options that make backtrail or GDB run COMMANDS and leave."""
    return ["-q", "-batch", *(word for command in commands for word in ("-ex", command))]


def debug(program, *commands, args=(), source=None, env=None, **options):
    """Run COMMANDS in `backtrail debug`. Unless check=False, all of them must succeed."""
    env = {**(source.env if source else {}), **(env or {})}
    return backtrail("debug", *batch(commands), program, *args, env=env, **options)


def replay(trace, *commands, **options):
    return backtrail("replay", *batch(commands), trace, **options)


def gdb(program, *commands, **options):
    """Run COMMANDS in stock GDB, with no start-up files and no network."""
    return run(need("gdb"), "-nx", "-iex", "set debuginfod enabled off", *batch(commands),
               program, **options)


def need(tool):
    """The path of an installed tool. Skips the test if there is none.

    $GDB and $LLDB choose those debuggers, as they do for backtrail.
    """
    chosen = os.environ.get(tool.upper()) if tool in ("gdb", "lldb") else None
    if chosen:
        return shutil.which(chosen) or pytest.fail(f"${tool.upper()} names no program")
    return shutil.which(tool) or pytest.skip(f"{tool} is not installed")


def shared(name):
    """The path of a third-party capture beside the tree. Skips the test if it is absent."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path

"""What the tests of Intel PT, BTS and perf.data share."""

import functools
import json
import platform

import pytest

from intel_trace import FLAGS, Program, single_step
from perf_data import PerfData
from support import BUILD, backtrail, info, need, run

CONFIG = BUILD / "config.h"
HAVE_LIBIPT = not CONFIG.exists() or "define HAVE_LIBIPT 1" in CONFIG.read_text()
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs x86 programs")
needs_libipt = pytest.mark.skipif(not HAVE_LIBIPT, reason="built without libipt")


@functools.lru_cache(maxsize=None)
def describe(path):
    return Program(path), single_step(path)


def traced(build, *flags):
    """programs/branches.c, and the addresses that it executes."""
    return describe(build("branches", *FLAGS, *flags))


def pt_file(program, trace, **options):
    """The least that holds TRACE."""
    data = PerfData.pt(**options)
    program.map(data)
    data.auxtrace(trace)
    return data


def numbers(text):
    return [int(word, 16) for word in text.split()]


def addresses(trace, *options, **run_options):
    return numbers(backtrail("export", "--format", "addresses", *options, trace,
                             **run_options).stdout)


def rows(trace, kind, *options):
    """The segments, gaps or events of all threads."""
    lines = backtrail("export", "--format", "jsonl", *options, trace).stdout.splitlines()
    return [row for row in map(json.loads, lines) if row["type"] == kind]


def gaps(trace, *options):
    return rows(trace, "gap", *options)


def parts_between_gaps(trace, *options):
    """The first thread's addresses, split at its gaps."""
    rest, found = addresses(trace, *options), []
    first = 1
    for gap in gaps(trace, "--thread", "1", *options):
        found.append(rest[:gap["first"] - first])
        rest, first = rest[gap["first"] - first:], gap["first"] + 1
    return found + [rest]


def by_thread(trace):
    return {thread["tid"]: addresses(trace, "--thread", thread["id"])
            for thread in info(trace)["threads"]}


def perf_script(trace, itrace="i1i"):
    """The addresses of each thread, as stock perf decodes them."""
    found = {}
    command = [need("perf"), "script", "-f", "-i", trace, f"--itrace={itrace}", "-F", "tid,ip"]
    for line in run(*command).stdout.splitlines():
        tid, address = line.split()
        found.setdefault(int(tid), []).append(int(address, 16))
    return found


def assert_only_what_ran(parts, truth):
    """Each of PARTS is a slice of TRUTH, later than the one before."""
    text = "".join(f"{address:x}," for address in truth)
    position = 0
    for part in parts:
        wanted = "".join(f"{address:x}," for address in part)
        position = text.index(wanted, position) + len(wanted)

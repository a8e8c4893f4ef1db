"""`backtrail explain`, where the cause lies at the very start of a long recording."""

import json
import subprocess
import time
from pathlib import Path

from full import PROGRAMS, compile_program
from measure import print_header, print_verdict

ROUNDS = 10_000
KINDS = {"global": "a null in a global", "heap": "a null in a heap block",
         "freed": "a use after free"}


def record_seconds(backtrail: Path, trail: Path, command: list[str]) -> float:
    """Up to the report of the crash: after that, `record` itself tries to explain it."""
    start = time.perf_counter()
    with subprocess.Popen([backtrail, "record", "--full", "-o", trail, "--", *command],
                          stderr=subprocess.PIPE) as process:
        assert process.stderr
        process.stderr.readline()
        seconds = time.perf_counter() - start
        process.stderr.read()
    return seconds


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    program, trail = compile_program(scratch, "late_crash", "-O1"), scratch / "crash.trail"
    source = (PROGRAMS / "late_crash.c").read_text().splitlines()

    print_header("explain, over the time to record", "measured", "target", "")
    for kind, description in KINDS.items():
        recording = record_seconds(backtrail, trail, [program, kind, str(100 if quick else ROUNDS)])
        start = time.perf_counter()
        report = json.loads(subprocess.check_output([backtrail, "explain", "--json", trail]))
        seconds = time.perf_counter() - start
        if kind not in source[(report["steps"][-1]["line"] or 1) - 1].partition("/*")[2]:
            raise SystemExit(f"The cause was not found: {report['summary']}")
        print_verdict(f"{description}, {recording:.1f} s before", seconds / recording, 1)

"""What `record -f --full` costs on runtimes, tools and a server, in CPU time."""

import shutil
from pathlib import Path

from measure import print_header, print_row
from real_workloads import MAKERS, Absent, Program, run_program

SCALE = 10


def seconds(backtrail: Path, scratch: Path, program: Program) -> tuple[float, float]:
    """Of a native run, and of a recorded one with backtrail's own."""
    job = scratch / "job"
    native = run_program(program, [], scratch)
    recorder = [str(backtrail), "record", "--full", "-f", "-o", str(job), "--"]
    recorded = run_program(program, recorder, scratch)
    if (recorded.status, recorded.output) != (native.status, native.output):
        raise SystemExit(f"{program.command[0]} gave another result when it was recorded.")
    shutil.rmtree(job)
    return native.cpu_seconds, recorded.cpu_seconds


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    print_header("program", "native CPU time", "--full, over native")
    for name, make in MAKERS.items():
        try:
            program = make(scratch, 1 if quick else SCALE)
        except Absent as reason:
            print_row(name, reason, "")
            continue
        native, recorded = seconds(backtrail, scratch, program)
        print_row(name, f"{native:.2f} s", f"{recorded / native:.1f}x")

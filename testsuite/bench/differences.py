"""`backtrail diff` of two long runs, against the time that it took to record one."""

from pathlib import Path

import workloads
from histories import record_all
from measure import measure, print_header, print_row, print_verdict

LENGTH = 10 ** 10
QUICK_LENGTH = 10 ** 8
# gzip is all its own code, and sqlite3 nearly all a library. Both are deterministic.
WORKLOADS = ("gzip", "sqlite3")
TRIAL_SIZE = 5
MOST_MIB = 512


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    trails = [scratch / "first.trail", scratch / "second.trail"]
    verdicts: list[tuple[str, float, float]] = []

    print_header("workload", "instructions", "recording, s", "diff, s", "diff, MiB")
    for name in WORKLOADS:
        command = workloads.workload(name, scratch, TRIAL_SIZE).command
        trial = record_all(backtrail, trails[0], command)
        size = 1 + TRIAL_SIZE * (QUICK_LENGTH if quick else LENGTH) // trial.instructions
        command = workloads.workload(name, scratch, size).command
        recording = min((record_all(backtrail, trail, command) for trail in trails),
                        key=lambda each: each.seconds)
        result = measure([str(backtrail), "diff", *map(str, trails)])
        print_row(name, f"{recording.instructions:.2e}", f"{recording.seconds:.2f}",
                  f"{result.seconds:.2f}", f"{result.peak_mib:.0f}")
        verdicts.append((f"{name}: diff over recording", result.seconds / recording.seconds, 1))
        verdicts.append((f"{name}: diff's memory, MiB", result.peak_mib, MOST_MIB))

    print_header("measure", "value", "target", "")
    for verdict in verdicts:
        print_verdict(*verdict)

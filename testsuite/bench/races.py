"""How many runs it takes for a race to go wrong: natively, with `--full`, and with `--chaos`."""

import signal
import subprocess
import time
from pathlib import Path
from typing import Callable

from measure import print_header, print_row, print_verdict
from workloads import tool

RACES = Path(__file__).resolve().parent.parent / "programs" / "races"
TARGET_RUNS = 50
# Each way of running a race stops after its runs or its seconds, whichever end first.
NATIVE_RUNS, NATIVE_SECONDS = 5000, 7
FULL_RUNS, FULL_SECONDS = 200, 7
CHAOS_RUNS, CHAOS_SECONDS = 100, 14


def failures(command: Callable[[int], list[str]], most: int, seconds: float) -> list[bool]:
    """For each run, whether it aborted. COMMAND takes the run's number."""
    deadline = time.monotonic() + seconds
    results: list[bool] = []
    while len(results) < most and time.monotonic() < deadline:
        status = subprocess.run(command(len(results) + 1), stderr=subprocess.DEVNULL).returncode
        if status not in (0, -signal.SIGABRT, 128 + signal.SIGABRT):
            raise SystemExit(f"{command(len(results) + 1)} ended with {status}.")
        results.append(status != 0)
    return results


def summary(results: list[bool]) -> str:
    if not any(results):
        return f"none in {len(results)}"
    return f"{len(results) / sum(results):.0f} ({sum(results)} in {len(results)})"


def longest_wait(results: list[bool]) -> int:
    """The most runs that it took from any one to the next failure."""
    return max(map(len, "".join("x" if failed else "-" for failed in results).split("x"))) + 1


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    share = 0.05 if quick else 1
    program = str(scratch / "race")
    record = [str(backtrail), "record", "--full", "-o", str(scratch / "race.trail")]
    waits = {}

    print_header("runs for each failure", "native", "--full", "--full --chaos")
    for source in sorted(RACES.glob("*.c")):
        subprocess.run([tool("gcc"), "-g", "-pthread", "-o", program, source], check=True)
        native = failures(lambda _: [program], NATIVE_RUNS, NATIVE_SECONDS * share)
        full = failures(lambda _: [*record, "--", program], FULL_RUNS, FULL_SECONDS * share)
        chaos = failures(lambda seed: [*record, f"--chaos={seed}", "--", program], CHAOS_RUNS,
                         CHAOS_SECONDS * share)
        print_row(source.stem, summary(native), summary(full), summary(chaos))
        waits[source.stem] = longest_wait(chaos) if any(chaos) else float("inf")

    print_header("the longest wait for a failure with --chaos, in runs", "measured", "target", "")
    for name, wait in waits.items():
        print_verdict(name, wait, TARGET_RUNS)

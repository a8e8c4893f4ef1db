"""The software tracer's speed, beside native runs, Valgrind, QEMU and GDB's `record full`."""

import math
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional, Sequence

import workloads
from measure import Measurement, measure, print_header, print_row, print_verdict
from workloads import Workload, tool

SHORTEST_SECONDS = 3.0
# A virtual machine's speed drifts, and the timed runs must stay long enough.
MARGIN = 1.3
OVERSHOOT = 1.1
ROUNDS = 3
START_ROUNDS = 15
SLOW_RUNNERS = ("valgrind", "qemu")

LOOP = """
int main(void)
{
    volatile int sum = 0;
    for (int i = 0; i < TURNS; i++)
        sum += i;
    return 0;
}
"""
GDB_TURNS = 20_000
NATIVE_TURNS = 1_000_000_000


@dataclass(frozen=True)
class Target:
    """For the six workloads' ratios to their native runs."""

    mean: float
    worst: Optional[float] = None

    def verdicts(self, name: str, ratios: Sequence[float]) -> list[tuple[str, float, float]]:
        mean = (f"{name}: geometric mean", statistics.geometric_mean(ratios), self.mean)
        return [mean, (f"{name}: the slowest", max(ratios), self.worst)] if self.worst else [mean]


RING_TARGET = Target(1.3, 1.8)


@dataclass(frozen=True)
class Result:
    """Medians over the rounds."""

    native_seconds: float
    ratios: dict[str, float]
    peaks: dict[str, float]


def runners(backtrail: Path) -> dict[str, list[str]]:
    return {
        "native": [],
        "backtrail": [str(backtrail), "record", "--source", "soft", "--on-crash", "--"],
        "valgrind": [tool("valgrind"), "-q", "--tool=none"],
        "qemu": [tool("qemu-x86_64")],
    }


def long_enough(make: Callable[[int], Workload], quick: bool) -> Workload:
    """The workload, grown until it takes at least three seconds on this machine."""
    if quick:
        return make(workloads.QUICK_SIZE)
    size = workloads.FULL_SIZE // 2
    while (seconds := measure(make(size).command).seconds) < SHORTEST_SECONDS * MARGIN:
        size = math.ceil(size * SHORTEST_SECONDS * MARGIN * OVERSHOOT / seconds)
    return make(size)


def compare(workload: Workload, prefixes: dict[str, list[str]], rounds: int,
            slow_rounds: int, output: Optional[Path] = None) -> Result:
    """Each ratio is to the native run of the same round. OUTPUT is removed after each run."""
    samples: dict[str, list[Measurement]] = {name: [] for name in prefixes}
    for turn in range(rounds):
        for name, prefix in prefixes.items():
            if name in SLOW_RUNNERS and turn >= slow_rounds:
                continue
            samples[name].append(measure(prefix + workload.command))
            if output:
                output.unlink(missing_ok=True)
            if samples[name][-1].output_hash != samples["native"][0].output_hash:
                raise SystemExit(f"{workload.name} gave other output under {name}.")

    native = samples["native"]
    return Result(
        statistics.median(sample.seconds for sample in native),
        {name: statistics.median(one.seconds / base.seconds for one, base in zip(runs, native))
         for name, runs in samples.items()},
        {name: max(sample.peak_mib for sample in runs) for name, runs in samples.items()})


def print_result(name: str, result: Result) -> Result:
    others = [runner for runner in result.ratios if runner != "native"]
    peaks = " / ".join(f"{peak:.0f}" if peak else "-" for peak in result.peaks.values())
    print_row(name, f"{result.native_seconds:.3g} s",
              *(f"{result.ratios[runner]:.2f}x" for runner in others), peaks)
    return result


def build_loop(scratch: Path, turns: int) -> str:
    source = workloads.write(scratch / "loop.c", LOOP)
    program = scratch / f"loop-{turns}"
    subprocess.run([tool("gcc"), "-g", f"-DTURNS={turns}", "-o", program, source], check=True)
    return str(program)


def print_record_full(scratch: Path, prefix: list[str], quick: bool) -> None:
    """Compares the time for a turn of one loop. GDB's own start-up is taken off."""
    def under_gdb(turns: int) -> float:
        commands = ["break main", "run", "set record full insn-number-max unlimited",
                    "record full", "until 7", "kill"]
        options = [word for command in commands for word in ("-ex", command)]
        return measure([tool("gdb"), "-nx", "-batch", *options, build_loop(scratch, turns)]).seconds

    turns, gdb_turns = (NATIVE_TURNS // 20, GDB_TURNS // 20) if quick else (NATIVE_TURNS, GDB_TURNS)
    program = build_loop(scratch, turns)
    native = measure([program]).seconds
    ours = measure([*prefix, program]).seconds / native
    theirs = (under_gdb(gdb_turns) - under_gdb(1)) / gdb_turns / (native / turns)
    print(f"\nA counting loop: backtrail {ours:.2f}x native, GDB's record full {theirs:,.0f}x.")


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    prefixes = runners(backtrail)
    rounds = 1 if quick else ROUNDS

    def timed(make: Callable[[int], Workload]) -> Result:
        workload = long_enough(make, quick)
        return print_result(workload.name, compare(workload, prefixes, rounds, 1))

    def maker(name: str) -> Callable[[int], Workload]:
        return lambda size: workloads.workload(name, scratch, size)

    print_header("workload", "native", "backtrail", "valgrind", "qemu", "peak MiB, in that order")
    six = [timed(maker(name)) for name in workloads.MAKERS]
    one_thread = timed(lambda size: workloads.xz_in_threads(scratch, 1, size))
    two_threads = timed(lambda size: workloads.xz_in_threads(scratch, 2, size))
    start = workloads.python_start()
    start_rounds = 1 if quick else START_ROUNDS
    started = print_result(start.name, compare(start, prefixes, start_rounds, start_rounds))

    def ours(result: Result) -> float:
        return result.ratios["backtrail"]

    def of_qemu(result: Result) -> float:
        return ours(result) / result.ratios["qemu"]

    print_header("figure", "measured", "target", "")
    for verdict in RING_TARGET.verdicts("the ring", [ours(result) for result in six]):
        print_verdict(*verdict)
    print_verdict("the largest share of qemu's time", max(map(of_qemu, six)), 0.6)
    print_verdict("two threads' ratio over one's", ours(two_threads) / ours(one_thread), 1.15)
    print_verdict("python3 -c pass, share of qemu's time", of_qemu(started), 0.5)
    print_record_full(scratch, prefixes["backtrail"], quick)

"""Programs that are hard on the tracer, on two cores and on one, and at ten times the size."""

import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional, Sequence

from measure import Measurement, measure, print_header, print_row, print_verdict
from memory import build

GROWTH = 10
QUICK_DIVISOR = 50
# Ratios within one run vary by this much.
MOST_GROWTH = 1.15
MOST_ROUNDS = 5
# No further round is begun after this long.
ROUNDS_SECONDS = 4
STACK_BYTES_PER_FRAME = 64
LEAST_STACK_BYTES = 8 << 20

# Makes what it needs in a scratch directory, and returns the command for a size.
Maker = Callable[[Path, int], list[str]]


@dataclass(frozen=True)
class Cliff:
    name: str
    unit: str
    make: Maker
    size: int
    # The most that it may take at SIZE: a ratio to native, or with IS_MEMORY the recorder's MiB.
    target: float
    is_memory: bool = False
    # Ten times SIZE would not run natively, so growth is measured from a tenth of it.
    is_largest: bool = False
    # For `backtrail record`.
    options: Sequence[str] = ("--on-crash",)


def program(kind: str) -> Maker:
    def make(scratch: Path, size: int) -> list[str]:
        return [build("cliffs", scratch / "cliffs", "-pthread"), kind, str(size)]
    return make


def dlopen(scratch: Path, size: int) -> list[str]:
    library = build("many_libraries", scratch / "plugin.so", "-DLIBRARY", "-shared", "-fPIC")
    return [*program("dlopen")(scratch, size), library]


def recursion(scratch: Path, size: int) -> list[str]:
    stack = LEAST_STACK_BYTES + size * STACK_BYTES_PER_FRAME
    return ["prlimit", f"--stack={stack}", *program("recursion")(scratch, size)]


CLIFFS = [
    Cliff("mappings", "mappings of data", program("mappings"), 20_000, 2),
    Cliff("churn", "threads in turn", program("churn"), 2_000, 6),
    Cliff("live", "live threads", program("live"), 4_000, 10, is_largest=True),
    Cliff("busy", "busy threads", program("busy"), 500, 512, is_memory=True, is_largest=True),
    Cliff("raise", "signals", program("raise"), 20_000, 20),
    Cliff("timer", "turns at 10 kHz", program("timer"), 50_000_000, 2),
    Cliff("dlopen", "loads of a library", dlopen, 1_000, 6),
    # The cost is in following the calls, which is done only for a trace that is saved.
    Cliff("recursion", "frames", recursion, 1_000_000, 5, options=("-o", "recursion.trail")),
]


@dataclass(frozen=True)
class Result:
    """Medians over the rounds."""

    native_seconds: float
    ratio: float
    peak_mib: float


def compare(name: str, command: list[str], confine: list[str], record: list[str], scratch: Path,
            most_rounds: int) -> Result:
    """Each ratio is to the native run of the same round."""
    rounds: list[tuple[Measurement, Measurement]] = []
    while len(rounds) < most_rounds and sum(ours.seconds for _, ours in rounds) < ROUNDS_SECONDS:
        native = measure([*confine, *command], scratch)
        ours = measure([*confine, *record, *command], scratch)
        if ours.output_hash != native.output_hash:
            raise SystemExit(f"{name} gave other output under backtrail.")
        rounds.append((native, ours))
    return Result(statistics.median(native.seconds for native, _ in rounds),
                  statistics.median(ours.seconds / native.seconds for native, ours in rounds),
                  statistics.median(ours.own_peak_mib for _, ours in rounds))


def confinements() -> dict[str, list[str]]:
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    return {"two cores": ["taskset", "-c", ",".join(cores[-2:])],
            "one core": ["taskset", "-c", cores[-1]]}


def choose(cliffs: Sequence[Cliff], row: Optional[str]) -> list[Cliff]:
    chosen = [cliff for cliff in cliffs if row in (None, cliff.name)]
    if not chosen:
        raise SystemExit(f"The rows are {', '.join(cliff.name for cliff in cliffs)}.")
    return chosen


def run_cliffs(cliffs: Sequence[Cliff], backtrail: Path, scratch: Path, quick: bool) -> None:
    verdicts: list[tuple[str, float, float]] = []

    print_header("row", "size", "on", "native", "ratio", "the recorder's peak, MiB")
    for cliff in cliffs:
        record = [str(backtrail), "record", "--source", "soft", *cliff.options, "--"]
        size = max(GROWTH, cliff.size // QUICK_DIVISOR) if quick else cliff.size
        small, large = (size // GROWTH, size) if cliff.is_largest else (size, size * GROWTH)
        commands = {each: cliff.make(scratch, each) for each in (small, large)}
        for cores, confine in confinements().items():
            results = {}
            for each, command in commands.items():
                result = compare(cliff.name, command, confine, record, scratch,
                                 1 if quick else MOST_ROUNDS)
                print_row(cliff.name, f"{each:,} {cliff.unit}", cores,
                          f"{result.native_seconds:.3g} s", f"{result.ratio:.2f}x",
                          f"{result.peak_mib:.0f}" if result.peak_mib else "-")
                results[each] = result
            name = f"{cliff.name}, {cores}"
            if cliff.is_memory:
                verdicts.append((f"{name}: MiB", results[size].peak_mib, cliff.target))
            else:
                verdicts.append((name, results[size].ratio, cliff.target))
            verdicts.append((f"{name}: the larger size's ratio over the smaller's",
                             results[large].ratio / results[small].ratio, MOST_GROWTH))

    print_header("figure", "measured", "target", "")
    for verdict in verdicts:
        print_verdict(*verdict)


def run(backtrail: Path, scratch: Path, quick: bool, row: Optional[str] = None) -> None:
    run_cliffs(choose(CLIFFS, row), backtrail, scratch, quick)

"""What each way of recording costs on the six workloads, in one table and a few minutes."""

from pathlib import Path
from typing import Optional

import workloads
from measure import ONE_CORE, print_header, print_row, print_verdict
from tracer import RING_TARGET, Target, compare, long_enough

ALL_TARGET = Target(1.8, 3)
FULL_TARGET = Target(2.2, 3.5)
ONE_CORE_TARGET = Target(2.5)


def ways(backtrail: Path, trail: Path) -> dict[str, tuple[list[str], Target]]:
    def record(*options: str) -> list[str]:
        return [str(backtrail), "record", "--source", "soft", *options, "-o", str(trail), "--"]

    return {
        "ring": (record("--on-crash"), RING_TARGET),
        "--all": (record("--all"), ALL_TARGET),
        "--full": (record("--full"), FULL_TARGET),
        "--all, one core": ([*ONE_CORE, *record("--all")], ONE_CORE_TARGET),
        "--full, one core": ([*ONE_CORE, *record("--full")], ONE_CORE_TARGET),
    }


def run(backtrail: Path, scratch: Path, quick: bool, row: Optional[str] = None,
        rounds: int = 1) -> None:
    if row and row not in workloads.MAKERS:
        raise SystemExit(f"The rows are {', '.join(workloads.MAKERS)}.")
    trail = scratch / "overhead.trail"
    chosen = ways(backtrail, trail)
    prefixes: dict[str, list[str]] = {"native": []}
    prefixes.update((way, prefix) for way, (prefix, _) in chosen.items())
    results = []

    print_header("workload", "native", *chosen)
    for name in [row] if row else workloads.MAKERS:
        workload = long_enough(lambda size: workloads.workload(name, scratch, size), quick)
        result = compare(workload, prefixes, rounds, rounds, trail)
        print_row(name, f"{result.native_seconds:.3g} s",
                  *(f"{result.ratios[way]:.2f}x" for way in chosen))
        results.append(result)

    print_header("figure", "measured", "target", "")
    for way, (_, target) in chosen.items():
        for verdict in target.verdicts(way, [result.ratios[way] for result in results]):
            print_verdict(*verdict)

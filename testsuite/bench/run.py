"""Runs the benchmarks. Each is a module here with a function run(backtrail, scratch, quick).

Where that function also takes a parameter `row`, NAME:ROW runs one row alone. Where it takes
`rounds`, --rounds sets how many runs each median is of.
"""

import argparse
import importlib
import inspect
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def benchmarks() -> list[str]:
    names = [path.stem for path in HERE.glob("*.py") if "\ndef run(" in path.read_text()]
    return sorted(names, key=lambda name: (name != "tracer", name))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure backtrail against its targets.")
    parser.add_argument("--backtrail", type=Path, required=True, help="the program to measure")
    parser.add_argument("--quick", action="store_true",
                        help="tiny workloads, to try the benchmark itself")
    parser.add_argument("--rounds", type=int, metavar="N",
                        help="take the median of N runs, in the sections that have a choice")
    parser.add_argument("names", nargs="*", metavar="NAME[:ROW]",
                        help=f"any of {', '.join(benchmarks())}; the default is all")
    arguments = parser.parse_args()

    chosen = []
    for word in arguments.names or benchmarks():
        name, _, row = word.partition(":")
        if name not in benchmarks():
            parser.error(f"there is no benchmark called {name}")
        run = importlib.import_module(name).run
        parameters = inspect.signature(run).parameters
        if row and "row" not in parameters:
            parser.error(f"{name} can only be run whole")
        given = {"row": row, "rounds": arguments.rounds}
        chosen.append((name, run, {key: value for key, value in given.items()
                                   if value and key in parameters}))
    for name, run, options in chosen:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="backtrail-bench-") as scratch:
            run(arguments.backtrail.resolve(), Path(scratch), arguments.quick, **options)


if __name__ == "__main__":
    main()

"""Runs the benchmarks. Each is a module here with a function run(backtrail, scratch, quick).

Where that function also takes a parameter `row`, NAME:ROW runs one row alone.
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
    parser.add_argument("names", nargs="*", metavar="NAME[:ROW]",
                        help=f"any of {', '.join(benchmarks())}; the default is all")
    arguments = parser.parse_args()

    chosen = []
    for word in arguments.names or benchmarks():
        name, _, row = word.partition(":")
        if name not in benchmarks():
            parser.error(f"there is no benchmark called {name}")
        run = importlib.import_module(name).run
        if row and "row" not in inspect.signature(run).parameters:
            parser.error(f"{name} can only be run whole")
        chosen.append((name, run, {"row": row} if row else {}))
    for name, run, options in chosen:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="backtrail-bench-") as scratch:
            run(arguments.backtrail.resolve(), Path(scratch), arguments.quick, **options)


if __name__ == "__main__":
    main()

"""Runs the benchmarks. Each is a module here with a function run(backtrail, scratch, quick)."""

import argparse
import importlib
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
    parser.add_argument("names", nargs="*", metavar="NAME",
                        help=f"any of {', '.join(benchmarks())}; the default is all")
    arguments = parser.parse_args()

    for name in arguments.names:
        if name not in benchmarks():
            parser.error(f"there is no benchmark called {name}")
    for name in arguments.names or benchmarks():
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="backtrail-bench-") as scratch:
            importlib.import_module(name).run(arguments.backtrail.resolve(), Path(scratch),
                                              arguments.quick)


if __name__ == "__main__":
    main()

"""Programs that never stop making threads or code: the recorder's memory must level off."""

import subprocess
from pathlib import Path

from measure import measure, print_header, print_row, print_verdict

PROGRAMS = Path(__file__).resolve().parent.parent / "programs"
MODES: dict[str, list[str]] = {
    "--last 1000": ["--last", "1000"], "the ring": [], "--all": ["--all"],
}
GROWTH = 10
QUICK_DIVISOR = 10
MOST_RATIO = 1.5


def build(name: str, output: Path, *flags: str) -> str:
    subprocess.run(["gcc", "-O1", "-o", output, PROGRAMS / f"{name}.c", *flags], check=True)
    return str(output)


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    threads = build("many_threads", scratch / "threads", "-pthread")
    code = build("endless_code", scratch / "code")
    library = build("many_libraries", scratch / "plugin.so", "-DLIBRARY", "-shared", "-fPIC")
    # What is counted, how many at first, the command around that number, and the modes.
    workloads: list[tuple[str, int, list[str], list[str], list[str]]] = [
        ("threads", 3000, [threads, "in-turn"], [], list(MODES)),
        ("generated functions", 20000, [code, "generate"], [], ["--last 1000"]),
        ("libraries", 500, [code, "load"], [library], ["--last 1000"]),
    ]
    ratios = {}

    print_header("workload", "keeping", "count", "MiB", "count", "MiB")
    for name, count, before, after, modes in workloads:
        few = count // QUICK_DIVISOR if quick else count
        for mode in modes:
            small, large = (
                measure([str(backtrail), "record", "--source", "soft", *MODES[mode], "-o",
                         "out.trail", "--", *before, str(each), *after], scratch).own_peak_mib
                for each in (few, few * GROWTH))
            print_row(name, mode, few, f"{small:.0f}", few * GROWTH, f"{large:.0f}")
            # A run may be over before its memory is first looked at.
            if name == "threads" and mode != "--all" and small:
                ratios[f"memory for {GROWTH} times the threads, {mode}"] = large / small

    print_header("measure", "ratio", "target", "")
    for name, ratio in ratios.items():
        print_verdict(name, ratio, MOST_RATIO)

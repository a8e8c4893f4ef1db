"""Jobs of many short processes under `record -f --on-crash`, against native."""

import os
import shutil
import statistics
import subprocess
from pathlib import Path

from measure import measure, print_header, print_row, print_verdict

TOP = Path(__file__).resolve().parents[2]
PYTHON = ["/usr/bin/python3", "-c", "pass"]
# One round of the script. None of these is built into the shell.
COMMANDS = ["/bin/true", "cat /dev/null", "basename /usr/lib", "ls /", "sed -n 1p /etc/passwd"]
GROWTH = 10
MOST_FOR_SCRIPT = 10
MOST_FOR_PYTHON = 3
MOST_FOR_BUILD = 3
MOST_FOR_MEMORY = 1.2


def script(count: int) -> list[str]:
    rounds = count // len(COMMANDS)
    body = "; ".join(COMMANDS)
    return ["/bin/sh", "-c", f"i=0; while [ $i -lt {rounds} ]; do {body}; i=$((i + 1)); done"]


def copy_sources(to: Path) -> None:
    """Without what an earlier build has left, which would make configure refuse."""
    built = ("build", ".git", "config.status", "config.h", "*.o", "*.lo", "*.a", "*.la", ".libs")
    shutil.copytree(TOP, to, symlinks=True, ignore=shutil.ignore_patterns(*built))


def build(sources: Path, quick: bool) -> list[str]:
    """Each run starts in an empty directory. A compiler cache would leave nothing to measure."""
    work = f"{sources}/configure --help" if quick else f"{sources}/configure && make -j2"
    return ["env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", "CCACHE_DISABLE=1", "/bin/sh", "-c",
            f"rm -rf objects && mkdir objects && cd objects && {work}"]


class Runner:
    def __init__(self, backtrail: Path, scratch: Path) -> None:
        self.scratch = scratch
        self.cache = scratch / "cache"
        self.record = ["env", f"XDG_CACHE_HOME={self.cache}", str(backtrail), "record", "-f",
                       "--on-crash", "--source", "soft", "-o", "failures", "--"]

    def seconds(self, command: list[str]) -> float:
        return measure(command, self.scratch).seconds

    def compare(self, name: str, command: list[str], repeats: int, is_cold: bool = False) -> float:
        """Prints a row of medians, and returns their ratio."""
        native, recorded = [], []
        for _ in range(repeats):
            if is_cold:
                shutil.rmtree(self.cache, ignore_errors=True)
            native.append(self.seconds(["env", *command]))
            recorded.append(self.seconds([*self.record, *command]))
        without, within = statistics.median(native), statistics.median(recorded)
        print_row(name, f"{without:.3f}", f"{within:.3f}", f"{within / without:.1f}")
        return within / without

    def warm(self, command: list[str]) -> None:
        self.seconds([*self.record, *command])

    def peak_mib(self, command: list[str]) -> float:
        return measure([*self.record, *command], self.scratch).own_peak_mib


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    runner = Runner(backtrail, scratch)
    count = 20 if quick else 1000
    short_repeats = 3 if quick else 21
    sources = scratch / "sources"
    verdicts: list[tuple[str, float, float]] = []

    print_header("job", "native, s", "recorded, s", "ratio")
    name = f"a shell script of {count:,} short commands"
    runner.warm(script(2 * len(COMMANDS)))
    verdicts.append((name, runner.compare(name, script(count), 1 if quick else 3), MOST_FOR_SCRIPT))

    runner.compare("python3 -c pass, cold", PYTHON, short_repeats, is_cold=True)
    name = "python3 -c pass, warm"
    verdicts.append((name, runner.compare(name, PYTHON, short_repeats), MOST_FOR_PYTHON))

    copy_sources(sources)
    if not os.access(sources / "configure", os.X_OK):
        subprocess.run(["autoreconf", "--install"], cwd=sources, check=True, capture_output=True)
    # The build warms the cache as it goes: it runs each of its programs many times.
    name = "./configure --help" if quick else "./configure && make -j2"
    verdicts.append((name, runner.compare(name, build(sources, quick), 1), MOST_FOR_BUILD))

    few, many = runner.peak_mib(script(count)), runner.peak_mib(script(count * GROWTH))
    print_header("processes", "the recorder's peak, MiB")
    print_row(f"{count:,}", f"{few:.1f}")
    print_row(f"{count * GROWTH:,}", f"{many:.1f}")
    # A run may be over before its memory is first looked at.
    if few:
        verdicts.append((f"memory for {GROWTH} times the processes", many / few, MOST_FOR_MEMORY))

    print_header("measure", "ratio", "target", "")
    for verdict in verdicts:
        print_verdict(*verdict)

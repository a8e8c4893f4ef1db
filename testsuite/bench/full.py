"""`record --full`: its cost, and that of replaying, beside the targets for past values."""

import json
import re
import shutil
import signal
import statistics
import subprocess
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

import workloads
from measure import ONE_CORE, measure, print_header, print_row, print_verdict
from overhead import FULL_TARGET, ONE_CORE_TARGET
from tracer import long_enough
from workloads import MEGABYTE, Workload, tool

PROGRAMS = Path(__file__).resolve().parent.parent / "programs" / "full"
ROUNDS = 3
LOOPS = [("read", 5_000_000, 3), ("clock", 30_000_000, 4), ("mutex", 50_000, 3)]
LONG_SECONDS = 60
SIZE_PER_SECOND = 5e6
WORKING_SETS = 20
STEPS = 100

# One line of GDB's Python, for the seconds that a command takes.
TIMED = ("python import time; start = time.time(); gdb.execute({!r}, to_string=True); "
         "print('took', time.time() - start)")


@dataclass(frozen=True)
class Cost:
    """Medians over the rounds."""

    native_seconds: float
    all_ratio: float
    full_ratio: float
    confined_ratio: float
    all_peak: float
    full_peak: float
    program_peak: float
    extra_bytes: int
    allowed_bytes: float
    verify_ratio: float


def record(backtrail: Path, mode: str, trail: Path, command: Sequence[str]) -> list[str]:
    """The command. Freeing an earlier TRAIL is no part of its time."""
    trail.unlink(missing_ok=True)
    return [str(backtrail), "record", mode, "-o", str(trail), "--", *command]


def verify_seconds(backtrail: Path, trail: Path) -> float:
    """On one core. measure() ends the benchmark if anything is lost."""
    return measure([*ONE_CORE, str(backtrail), "verify", str(trail)]).seconds


def compressed_memory(command: Sequence[str], seconds: float) -> tuple[int, float]:
    """Of a native run that takes SECONDS: all of it, and what it touches in a fifth of that."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        proc = Path(f"/proc/{process.pid}")
        time.sleep(seconds * 0.4)
        (proc / "clear_refs").write_text("1")
        time.sleep(seconds * 0.2)
        process.send_signal(signal.SIGSTOP)
        sizes = dict(re.findall(r"(\w+): +(\d+) kB", (proc / "smaps_rollup").read_text()))
        size = 0
        with open(proc / "mem", "rb") as memory:
            for start, end in re.findall(r"(\w+)-(\w+) rw", (proc / "maps").read_text()):
                memory.seek(int(start, 16))
                size += len(zlib.compress(memory.read(int(end, 16) - int(start, 16)), 1))
        process.kill()
    return size, size * int(sizes["Referenced"]) / int(sizes["Rss"])


def cost_of(backtrail: Path, scratch: Path, workload: Workload, rounds: int) -> Cost:
    plain, full = scratch / "all.trail", scratch / "full.trail"
    runs = [(measure(workload.command),
             measure(record(backtrail, "--all", plain, workload.command)),
             measure([*ONE_CORE, *record(backtrail, "--full", full, workload.command)]),
             measure(record(backtrail, "--full", full, workload.command))) for _ in range(rounds)]
    if any(len({one.output_hash for one in run}) > 1 for run in runs):
        raise SystemExit(f"{workload.name} gave other output when it was recorded.")
    native, everything, _, values = runs[-1]
    memory, working_set = compressed_memory(workload.command, min(run[0].seconds for run in runs))
    info = json.loads(subprocess.check_output([backtrail, "info", "--json", full]))
    # On the six workloads, the events are all but entirely what the program read.
    what_it_read = info["values"]["bytes"]["events"] if workload.name in workloads.MAKERS else 0
    all_ratio, confined_ratio, full_ratio = (
        statistics.median(run[column].seconds / run[0].seconds for run in runs)
        for column in range(1, len(runs[0])))
    return Cost(statistics.median(run[0].seconds for run in runs),
                all_ratio, full_ratio, confined_ratio,
                everything.own_peak_mib, values.own_peak_mib, native.peak_mib,
                sum(info["values"]["bytes"].values()) - what_it_read,
                memory + max(SIZE_PER_SECOND * values.seconds, WORKING_SETS * working_set),
                verify_seconds(backtrail, full) / values.seconds)


def print_cost(name: str, cost: Cost) -> Cost:
    print_row(name, f"{cost.native_seconds:.3g} s", f"{cost.all_ratio:.2f}x",
              f"{cost.full_ratio:.2f}x", f"{cost.confined_ratio:.2f}x", f"{cost.verify_ratio:.2f}",
              f"{cost.extra_bytes / MEGABYTE:.1f} / {cost.allowed_bytes / MEGABYTE:.0f}",
              f"{cost.program_peak:.0f} / {cost.all_peak:.0f} / {cost.full_peak:.0f}")
    return cost


def compile_program(scratch: Path, name: str, *flags: str) -> str:
    program = scratch / name
    subprocess.run([tool("gcc"), "-g", "-pthread", *flags, "-o", program, PROGRAMS / f"{name}.c"],
                   check=True)
    return str(program)


def in_gdb(backtrail: Path, trail: Path, *commands: str) -> list[float]:
    """The seconds that each of COMMANDS takes."""
    script = trail.with_suffix(".gdb")
    script.write_text("".join(TIMED.format(command) + "\n" for command in commands))
    result = subprocess.run([backtrail, "gdb", "-q", "-batch", "-nx", "-x", script, "--", trail],
                            check=True, text=True, capture_output=True)
    return [float(seconds) for seconds in re.findall(r"^took (.*)", result.stdout, re.MULTILINE)]


def print_long_recording(backtrail: Path, scratch: Path, quick: bool) -> None:
    program, trail = compile_program(scratch, "long_job", "-O1"), scratch / "long.trail"
    duration = str(1 if quick else LONG_SECONDS)
    seconds = measure(record(backtrail, "--full", trail, [program, duration])).seconds
    info = json.loads(subprocess.check_output([backtrail, "info", "--json", trail]))
    instructions = info["threads"][0]["instructions"]

    start = time.perf_counter()
    in_gdb(backtrail, trail, "print job.rounds")
    opening = time.perf_counter() - start
    steps = in_gdb(backtrail, trail, "break finish_job", "reverse-continue",
                   *["reverse-next"] * STEPS)
    moves = [f"record goto {instructions * tenth // 10}" for tenth in (1, 9, 3, 7, 5)]
    times = in_gdb(backtrail, trail, *(word for move in moves for word in (move, "print job")))
    verifying = verify_seconds(backtrail, trail)

    def watch(variable: str) -> float:
        return in_gdb(backtrail, trail, f"watch -l {variable}", "reverse-continue")[1]

    print(f"\nA recording of {seconds:.0f} s: {instructions:.2g} instructions, "
          f"{trail.stat().st_size / MEGABYTE:.0f} MiB.")
    print_header("figure", "measured", "target", "")
    print_verdict("verify on one core, over the time to record", verifying / seconds, 1)
    print_verdict("opening in GDB and printing, s", opening, 2)
    print_verdict("the first move back, with one reverse-next, s", sum(steps[1:3]), 2)
    print_verdict("the median reverse-next, ms", statistics.median(steps[3:]) * 1000, 50)
    print_verdict("the slowest of five record gotos, with a print, s",
                  max(move + show for move, show in zip(times[::2], times[1::2])),
                  round(max(2, seconds / 20), 1))
    print_verdict("a watchpoint back to the start, over the time to record",
                  watch("quiet.written_once") / seconds, 0.25)
    print_verdict("the same on a busy page, over the time to verify",
                  watch("job.written_once") / verifying, 1)


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    if not shutil.which("gdb"):
        raise SystemExit("This benchmark needs gdb.")
    rounds = 1 if quick else ROUNDS

    def timed(workload: Workload) -> Cost:
        return print_cost(workload.name, cost_of(backtrail, scratch, workload, rounds))

    def grown(name: str) -> Workload:
        return long_enough(lambda size: workloads.workload(name, scratch, size), quick)

    print_header("workload", "native", "--all", "--full", "--full on one core",
                 "verify over --full", "MiB more on disk / allowed",
                 "peak MiB: program / --all / --full")
    six = [timed(grown(name)) for name in workloads.MAKERS]
    loops = compile_program(scratch, "loops", "-O2")
    costs = [timed(Workload(f"{kind} loop", [loops, kind, str(turns // (20 if quick else 1))]))
             for kind, turns, _ in LOOPS]

    full = statistics.geometric_mean(cost.full_ratio for cost in six)
    print_header("figure", "measured", "target", "")
    for verdict in (*FULL_TARGET.verdicts("--full", [cost.full_ratio for cost in six]),
                    *ONE_CORE_TARGET.verdicts("--full, one core",
                                              [cost.confined_ratio for cost in six])):
        print_verdict(*verdict)
    print_verdict("--full's geometric mean over --all's",
                  full / statistics.geometric_mean(cost.all_ratio for cost in six), 1.2)
    for (kind, _, most), cost in zip(LOOPS, costs):
        print_verdict(f"the {kind} loop", cost.full_ratio, most)
    print_verdict("the largest size, over what is allowed",
                  max(cost.extra_bytes / cost.allowed_bytes for cost in six), 1)
    print_verdict("the largest peak, over that of --all and half the program's",
                  max(cost.full_peak / (cost.all_peak + cost.program_peak / 2) for cost in six), 1)
    print_long_recording(backtrail, scratch, quick)

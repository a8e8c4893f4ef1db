"""Long histories: the cost of keeping everything, its size, and how fast it is to search."""

import json
import math
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

import workloads
from measure import ONE_CORE, measure, print_header, print_row, print_verdict
from overhead import ALL_TARGET, ONE_CORE_TARGET
from tracer import ROUNDS, long_enough

LENGTHS = (10 ** 8, 10 ** 9, 10 ** 10)
QUICK_LENGTHS = (10 ** 7, 10 ** 8)
GROWING_WORKLOAD = "lua5.4"
# It runs once, as the program starts.
EARLY_FUNCTION = "luaL_newstate"
# A round is a few million instructions, so that any of the lengths can be met closely.
GROWING_JOB = """
local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
local total = 0
for round = 1, ROUNDS do
  local items = {}
  for i = 1, 1000 do items[i] = (i * i * 7919 + round * i) % 10007 end
  table.sort(items, function(a, b) return a < b end)
  total = total + fib(18) + #table.concat(items, ",", 1, 200)
end
print(total)
"""
TRIAL_ROUNDS = 20
READY = "Active record target"


@dataclass(frozen=True)
class Recording:
    seconds: float
    peak_mib: float
    peak_with_program_mib: float
    output_hash: str
    instructions: int
    memory_bytes: int
    file_bytes: int


def record_all(backtrail: Path, trail: Path, command: Sequence[str],
               confine: Sequence[str] = ()) -> Recording:
    trail.unlink(missing_ok=True)
    result = measure([*confine, str(backtrail), "record", "--source", "soft", "--all",
                      "-o", str(trail), "--", *command])
    info = json.loads(subprocess.check_output([backtrail, "info", "--json", trail]))
    if any(thread["gaps"] or thread["dropped"] for thread in info["threads"]):
        raise SystemExit(f"The recording of {command[0]} is not whole.")
    return Recording(result.seconds, result.own_peak_mib, result.peak_mib, result.output_hash,
                     sum(thread["instructions"] for thread in info["threads"]),
                     sum(thread["bytes"] for thread in info["threads"]), trail.stat().st_size)


def batch(*commands: str) -> list[str]:
    return ["-q", "-batch", *(word for command in commands for word in ("-ex", command))]


def replay_seconds(backtrail: Path, trail: Path, *commands: str) -> float:
    """Of a whole process: it opens the file, runs COMMANDS and exits."""
    command = [str(backtrail), "replay", *batch(*commands), str(trail)]
    return statistics.median(measure(command).seconds for _ in range(ROUNDS))


def drained_seconds(backtrail: Path, command: Sequence[str]) -> tuple[float, float]:
    """How long recording takes at the prompt, and then the first call history."""
    steps = ["set record btrace on-overflow drain", "starti", "record btrace soft", "info record",
             "continue", "show record btrace on-overflow", "record function-call-history /c",
             "info record"]
    times = []
    with subprocess.Popen([str(backtrail), "debug", *batch(*steps), *command], text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout
        for line in process.stdout:
            if line.startswith(READY) or "drain" in line:
                times.append(time.perf_counter())
    if process.returncode != 0 or len(times) != 3:
        raise SystemExit("The session at the prompt failed.")
    return times[1] - times[0], times[2] - times[1]


def six_workloads(backtrail: Path, scratch: Path, quick: bool) -> list[tuple[str, float, float]]:
    trail = scratch / "workload.trail"
    ratios = []
    confined_ratios = []
    recordings = []

    print_header("workload", "native s", "record --all", "on one core", "instructions",
                 "memory B/insn", "disk B/insn", "peak MiB", "with the program")
    for name in workloads.MAKERS:
        command = long_enough(lambda size: workloads.workload(name, scratch, size), quick).command
        runs = [(measure(command), record_all(backtrail, trail, command),
                 record_all(backtrail, trail, command, ONE_CORE))
                for _ in range(1 if quick else ROUNDS)]
        if any(not native.output_hash == free.output_hash == confined.output_hash
               for native, free, confined in runs):
            raise SystemExit(f"{name} gives other output when it is recorded.")
        ratios.append(statistics.median(free.seconds / native.seconds for native, free, _ in runs))
        confined_ratios.append(statistics.median(confined.seconds / native.seconds
                                                 for native, _, confined in runs))
        last = runs[-1][1]
        recordings.append(last)
        print_row(name, f"{statistics.median(native.seconds for native, _, _ in runs):.2f}",
                  f"{ratios[-1]:.2f}x", f"{confined_ratios[-1]:.2f}x", f"{last.instructions:.2e}",
                  f"{last.memory_bytes / last.instructions:.4f}",
                  f"{last.file_bytes / last.instructions:.4f}", f"{last.peak_mib:.0f}",
                  f"{last.peak_with_program_mib:.0f}")
    trail.unlink()

    instructions = sum(recording.instructions for recording in recordings)
    return [
        *ALL_TARGET.verdicts("record --all", ratios),
        *ONE_CORE_TARGET.verdicts("record --all, one core", confined_ratios),
        ("bytes an instruction in memory",
         sum(recording.memory_bytes for recording in recordings) / instructions, 0.1),
        ("bytes an instruction on disk",
         sum(recording.file_bytes for recording in recordings) / instructions, 0.1),
        ("recorder's peak MiB, six workloads",
         max(recording.peak_mib for recording in recordings), 256),
    ]


def summaries(backtrail: Path, trail: Path) -> tuple[float, float, float]:
    """Seconds for the summary, plain and with skips, and for a page of the readable view."""
    readable = ("set print short-names on", "skip system", "skip -rfu ^lua_")
    return (replay_seconds(backtrail, trail, "record summary"),
            replay_seconds(backtrail, trail, *readable, "record summary"),
            replay_seconds(backtrail, trail, *readable, "record function-call-history /clnod4"))


def growth(backtrail: Path, scratch: Path, quick: bool) -> list[tuple[str, float, float]]:
    trail = scratch / "growth.trail"
    rows = []

    def command_of(rounds: int) -> list[str]:
        job = GROWING_JOB.replace("ROUNDS", str(rounds))
        return [workloads.tool(GROWING_WORKLOAD), workloads.write(scratch / "growth.lua", job)]

    per_round = record_all(backtrail, trail, command_of(TRIAL_ROUNDS)).instructions / TRIAL_ROUNDS
    print_header(f"{GROWING_WORKLOAD} instructions", "record --all s", "disk B/insn", "peak MiB",
                 "open + page s", "open + goto s", "reverse-continue s", "drained s",
                 "first call history s", "summary s", "with skips s", "readable page s")
    for length in QUICK_LENGTHS if quick else LENGTHS:
        command = command_of(math.ceil(length / per_round))
        recording = record_all(backtrail, trail, command)
        middle = recording.instructions // 2
        page = replay_seconds(backtrail, trail, f"record instruction-history {middle}",
                              "record function-call-history /cli")
        goto = replay_seconds(backtrail, trail, f"record goto {middle}")
        stay = replay_seconds(backtrail, trail, f"break {EARLY_FUNCTION}")
        search = max(replay_seconds(backtrail, trail, f"break {EARLY_FUNCTION}",
                                    "reverse-continue") - stay, 0)
        summary, skipping, readable = summaries(backtrail, trail)
        drained, listing = drained_seconds(backtrail, command)
        print_row(f"{recording.instructions:.2e}", f"{recording.seconds:.2f}",
                  f"{recording.file_bytes / recording.instructions:.4f}",
                  f"{recording.peak_mib:.0f}", f"{page:.3f}", f"{goto:.3f}", f"{search:.3f}",
                  f"{drained:.2f}", f"{listing:.4f}", f"{summary:.2f}", f"{skipping:.2f}",
                  f"{readable:.2f}")
        rows.append((listing / drained, max(page, goto), search / recording.seconds,
                     recording.peak_mib, max(summary, skipping)))
    trail.unlink()

    listing, opening, search, peak, summary = (max(column) for column in zip(*rows))
    return [
        ("first call history / recording time", listing, 1),
        ("seconds to open and show a page", opening, 0.1),
        ("reverse-continue to the start / recording time", search, 0.1),
        ("recorder's peak MiB, as the run grows", peak, 256),
        ("seconds for record summary", summary, 1),
    ]


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    verdicts = six_workloads(backtrail, scratch, quick) + growth(backtrail, scratch, quick)
    print_header("figure", "measured", "target", "verdict")
    for verdict in verdicts:
        print_verdict(*verdict)

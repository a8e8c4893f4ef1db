"""From a perf.data of Intel PT to a history, against a bare libipt loop and perf script.

The trace is that of a real program: recorded in software, and exported.
"""

import json
import struct
import subprocess
import time
from pathlib import Path
from typing import Sequence

from measure import print_header, print_row
from workloads import tool, workload

INSTRUCTIONS = 10**8
QUICK_INSTRUCTIONS = 10**6
REPEATS = 5
MMAP2, AUXTRACE = 10, 71


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run([str(word) for word in command], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def peak_mib(*command: object) -> float:
    """By GNU time, since a child of Python starts with Python's size."""
    result = subprocess.run([tool("time"), "-f", "%M", *map(str, command)], text=True, check=True,
                            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return int(result.stderr.split()[-1]) / 1024


def own_vdso(scratch: Path) -> Path:
    line = next(line for line in Path("/proc/self/maps").read_text().splitlines() if "vdso" in line)
    start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        (scratch / "vdso").write_bytes(memory.read(end - start))
    return scratch / "vdso"


def unpack(path: Path, scratch: Path) -> list[object]:
    """The arguments of bare_libipt for the perf.data at PATH."""
    data = path.read_bytes()
    position, size = struct.unpack_from("<QQ", data, 40)
    end = position + size
    trace = bytearray()
    sections: list[object] = []
    while position < end:
        kind, _, size = struct.unpack_from("<IHH", data, position)
        if kind == MMAP2:
            address, length, offset = struct.unpack_from("<QQQ", data, position + 16)
            name = data[position + 72:position + size].split(b"\0")[0].decode()
            sections += [own_vdso(scratch) if name == "[vdso]" else name, offset, length, address]
        if kind == AUXTRACE:
            length, = struct.unpack_from("<Q", data, position + 8)
            trace += data[position + size:position + size + length]
            size += length
        position += size
    (scratch / "trace.pt").write_bytes(trace)
    return [scratch / "trace.pt", *sections]


def export(backtrail: Path, recording: Path, count: int) -> Path:
    path = recording.with_name(f"{recording.stem}-{count}.data")
    output(backtrail, "export", "--format", "perf", "--thread", 1, "--range", f"1,{count}",
           "-o", path, recording)
    thread, = json.loads(output(backtrail, "info", "--json", path))["threads"]
    if (thread["instructions"], thread["gaps"]) != (count, 0):
        raise SystemExit(f"{path} does not hold {count} instructions: {thread}")
    return path


def record(backtrail: Path, name: str, scratch: Path) -> Path:
    path = scratch / f"{name}.trail"
    seconds(backtrail, "record", "--all", "-o", path, "--", *workload(name, scratch, 5).command)
    return path


def print_speedup(name: str, value: float, least: float) -> None:
    print_row(name, f"{value:.2f}", f"at least {least}", "met" if value >= least else "MISSED")


def best_of(commands: Sequence[Sequence[object]], repeats: int) -> list[float]:
    """In turns, so that a busy moment does not fall on one of them alone."""
    rounds = [[seconds(*command) for command in commands] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds)]


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    count = QUICK_INSTRUCTIONS if quick else INSTRUCTIONS
    bare = scratch / "bare_libipt"
    output(tool("gcc"), "-O2", "-o", bare, Path(__file__).with_name("bare_libipt.c"), "-lipt")

    results = {}
    print_header(f"{count:,} instructions of", "PT, MiB", "backtrail info, s", "bare libipt, s",
                 "perf script, s", "backtrail peak, MiB", "peak for a tenth, MiB")
    for name in ("gzip", "lua5.4"):
        recording = record(backtrail, name, scratch)
        path = export(backtrail, recording, count)
        bare_command = [bare, *unpack(path, scratch)]
        if int(output(*bare_command)) != count:
            raise SystemExit(f"libipt does not find {count} instructions in {path}")
        ours, libipt = best_of([[backtrail, "info", path], bare_command], 1 if quick else REPEATS)
        perf = seconds(tool("perf"), "script", "-f", "-i", path, "--itrace=i1i", "-F", "ip")
        peaks = [peak_mib(backtrail, "info", each)
                 for each in (path, export(backtrail, recording, count // 10))]
        print_row(name, f"{path.stat().st_size / (1 << 20):.1f}", f"{ours:.3f}", f"{libipt:.3f}",
                  f"{perf:.1f}", *(f"{peak:.0f}" for peak in peaks))
        results[name] = (libipt / ours, perf / ours)

    print_header("times as fast as", "measured", "target", "")
    for name, (against_libipt, against_perf) in results.items():
        print_speedup(f"a bare one-thread libipt loop ({name})", against_libipt, 2.5)
        print_speedup(f"perf script --itrace=i1i ({name})", against_perf, 30)

"""From a perf.data of Intel PT to a history, against a bare libipt loop and perf script.

The trace is that of a real program: recorded in software, and exported.
"""

import json
import os
import pty
import re
import struct
import subprocess
import time
from pathlib import Path
from typing import Iterator, Sequence

from measure import print_header, print_row
from workloads import tool, workload

INSTRUCTIONS = 10**8
QUICK_INSTRUCTIONS = 10**6
REPEATS = 5
MMAP2, AUXTRACE = 10, 71
LONG_SIZE = 1 << 30
QUICK_LONG_SIZE = 40 << 20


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


def records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and the bytes of each record of a perf.data. An AUXTRACE includes its trace."""
    position, size = struct.unpack_from("<QQ", data, 40)
    end = position + size
    while position < end:
        kind, _, size = struct.unpack_from("<IHH", data, position)
        if kind == AUXTRACE:
            size += struct.unpack_from("<Q", data, position + 8)[0]
        yield kind, data[position:position + size]
        position += size


def unpack(path: Path, scratch: Path) -> list[object]:
    """The arguments of bare_libipt for the perf.data at PATH."""
    trace = bytearray()
    sections: list[object] = []
    for kind, record in records(path.read_bytes()):
        if kind == MMAP2:
            address, length, offset = struct.unpack_from("<QQQ", record, 16)
            name = record[72:].split(b"\0")[0].decode()
            sections += [own_vdso(scratch) if name == "[vdso]" else name, offset, length, address]
        if kind == AUXTRACE:
            trace += record[struct.unpack_from("<H", record, 6)[0]:]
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


def lengthen(path: Path, size: int) -> Path:
    """A perf.data with the trace of PATH over and over, for SIZE bytes."""
    data = path.read_bytes()
    start, length = struct.unpack_from("<QQ", data, 40)
    buffers = [bytearray(record) for kind, record in records(data) if kind == AUXTRACE]
    ring_offset = sum(struct.unpack_from("<Q", buffer, 8)[0] for buffer in buffers)
    long_path = path.with_name("long.data")
    with open(long_path, "wb") as file:
        file.write(data[:start + length])
        while ring_offset < size:
            for buffer in buffers:
                struct.pack_into("<Q", buffer, 16, ring_offset)
                ring_offset += struct.unpack_from("<Q", buffer, 8)[0]
                file.write(buffer)
        added = file.tell() - start - length
        features = bytearray(data[start + length:])
        for index in range(int.from_bytes(data[72:104], "little").bit_count()):
            offset, = struct.unpack_from("<Q", features, 16 * index)
            struct.pack_into("<Q", features, 16 * index, offset + added)
        file.write(features)
        file.seek(48)
        file.write(struct.pack("<Q", length + added))
    return long_path


def read_until(terminal: int, text: str) -> str:
    shown = b""
    while text.encode() not in shown:
        shown += os.read(terminal, 1 << 16)
    return shown.decode()


def listed_addresses(text: str) -> list[str]:
    return re.findall(r"^\d+\s+(0x\w+)", text, re.MULTILINE)


def time_on_terminal(backtrail: Path, path: Path) -> tuple[float, float]:
    """Seconds until `replay` has shown the last page, and until it has decoded everything."""
    terminal, other_end = pty.openpty()
    start = time.perf_counter()
    with subprocess.Popen([backtrail, "replay", path], stdin=other_end, stdout=other_end,
                          stderr=other_end, env={"TERM": "dumb"}):
        os.close(other_end)
        early = listed_addresses(read_until(terminal, "Decoding all of the trace"))
        page = time.perf_counter() - start
        read_until(terminal, "(backtrail) ")
        whole = time.perf_counter() - start
        os.write(terminal, b"record instruction-history\n")
        late = listed_addresses(read_until(terminal, "(backtrail) "))
        os.write(terminal, b"quit\n")
    os.close(terminal)
    if not early or early != late:
        raise SystemExit(f"the early page of {path} has {early}, and the true one {late}")
    return page, whole


def run_long(backtrail: Path, short_path: Path, quick: bool) -> None:
    path = lengthen(short_path, QUICK_LONG_SIZE if quick else LONG_SIZE)
    page, whole = time_on_terminal(backtrail, path)
    newest = seconds(backtrail, "replay", "-batch", "-ex", "record instruction-history",
                     "--newest", "1M", path)
    print_header("PT, MiB", "last page on a terminal, s", "with --newest 1M, s", "all of it, s")
    print_row(path.stat().st_size >> 20, f"{page:.3f}", f"{newest:.3f}", f"{whole:.1f}")
    path.unlink()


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
    run_long(backtrail, path, quick)

    print_header("times as fast as", "measured", "target", "")
    for name, (against_libipt, against_perf) in results.items():
        print_speedup(f"a bare one-thread libipt loop ({name})", against_libipt, 2.5)
        print_speedup(f"perf script --itrace=i1i ({name})", against_perf, 30)

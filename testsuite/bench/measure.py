"""Timing a command, and printing tables."""

import hashlib
import os
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence

SAMPLE_SECONDS = 0.1
KIB_PER_MIB = 1024
# Put before a command, this confines it and its children.
ONE_CORE = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mib: float
    output_hash: str
    own_peak_mib: float


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Record the highest resident size, in KiB, of PID and each of its descendants."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return
    for line in status.splitlines():
        if line.startswith("VmHWM:"):
            peaks[pid] = int(line.split()[1])
    for child in children:
        note_peaks(int(child), peaks)


def measure(command: Sequence[str], directory: Optional[Path] = None) -> Measurement:
    """Wall time from start to exit. Memory is summed over processes, shared pages and all."""
    peaks: dict[int, int] = {}
    finished = threading.Event()

    def sample(pid: int) -> None:
        while not finished.wait(SAMPLE_SECONDS):
            note_peaks(pid, peaks)

    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors,
                                   cwd=directory)
        threading.Thread(target=sample, args=(process.pid,), daemon=True).start()
        status = process.wait()
        seconds = time.perf_counter() - start
        finished.set()
        if status != 0:
            errors.seek(0)
            raise SystemExit(f"{command[0]} ended with {status}:\n{errors.read().decode()}")
        output.seek(0)
        digest = hashlib.sha256(output.read()).hexdigest()
    return Measurement(seconds, sum(peaks.values()) / KIB_PER_MIB, digest,
                       peaks.get(process.pid, 0) / KIB_PER_MIB)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_verdict(name: str, value: float, most: float) -> None:
    print_row(name, f"{value:.2f}", f"at most {most}", "met" if value <= most else "MISSED")

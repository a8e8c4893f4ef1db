"""From a CoreSight snapshot to its history, beside OpenCSD's own tool."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from measure import print_header, print_row

CAPTURE = Path(__file__).resolve().parents[3] / "shared" / "traces" / "etm4-juno-cc1"
BUFFER = "cstrace.bin"
LEAST_SPEED_UP = 10
COPIES = 64
MIB = 1 << 20


def timed(command: list[str], directory: Path) -> tuple[float, float]:
    """Wall time in seconds, and peak memory in MiB: exact even for a short run."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=directory)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} ended with wait status {status}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def count_instructions(backtrail: Path, snapshot: Path) -> int:
    output = subprocess.check_output([str(backtrail), "info", "--json", str(snapshot)])
    return sum(thread["instructions"] for thread in json.loads(output)["threads"])


def repeated(scratch: Path, copies: int) -> Path:
    """The capture with its buffer COPIES times over, and a barrier between them."""
    snapshot = scratch / "long"
    snapshot.mkdir()
    for path in CAPTURE.iterdir():
        shutil.copyfile(path, snapshot / path.name)
    piece = (CAPTURE / BUFFER).read_bytes() + b"\xff\xff\xff\x7f" * 4
    with open(snapshot / BUFFER, "wb") as buffer:
        for _ in range(copies):
            buffer.write(piece)
    return snapshot


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    if not CAPTURE.exists() or not shutil.which("trc_pkt_lister"):
        print(f"Skipped: this needs trc_pkt_lister and {CAPTURE}.")
        return

    rounds = 1 if quick else 3
    print_header("CoreSight input", "trace MiB", "instructions", "seconds", "peak MiB")
    times = []
    for snapshot in (CAPTURE, repeated(scratch, 2 if quick else COPIES)):
        seconds, peak = min(timed([str(backtrail), "info", str(snapshot)], scratch)
                            for _ in range(rounds))
        times.append(seconds)
        print_row(CAPTURE.name + ("" if snapshot == CAPTURE else ", repeated"),
                  round((snapshot / BUFFER).stat().st_size / MIB),
                  f"{count_instructions(backtrail, snapshot):,}", f"{seconds:.2f}", f"{peak:.0f}")

    # The tool also writes its listing to a file. Here that file costs it nothing.
    (scratch / "trc_pkt_lister.ppl").symlink_to(os.devnull)
    lister = ["trc_pkt_lister", "-ss_dir", str(CAPTURE), "-decode", "-decode_only", "-logstdout"]
    seconds, _ = min(timed(lister, scratch) for _ in range(rounds))
    speed_up = seconds / times[0]
    print_header("figure", "measured", "target", "verdict")
    print_row(f"times as fast as trc_pkt_lister ({seconds:.2f} s)", f"{speed_up:.1f}",
              f"at least {LEAST_SPEED_UP}", "met" if speed_up >= LEAST_SPEED_UP else "MISSED")
